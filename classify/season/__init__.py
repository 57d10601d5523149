"""Stages through a season."""
