"""Rasters and tiles."""
