"""Crop growth stages from NDVI patches and RGB photos."""
