"""A flight's plan, and one capture through the stages."""
