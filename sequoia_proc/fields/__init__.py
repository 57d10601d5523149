"""What maps say about plots."""
