"""Finding files, and grouping bands into captures and captures into flights."""
