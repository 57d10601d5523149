"""Rasters, tables and outlines, ours and other programs'."""
