"""The finished images that a command reads."""
