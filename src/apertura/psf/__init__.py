"""Estimators of the PSF, for images that come with no optics."""
