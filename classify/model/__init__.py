"""A saved model, and its answers."""
