"""Lens models, band registration and the one warp that applies both."""
