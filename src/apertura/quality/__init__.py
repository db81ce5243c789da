"""Measures of image quality: similarity to a truth, and the MTF of edges."""
