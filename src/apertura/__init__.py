"""Apertura measures the blur of a satellite or aerial camera from its images, and undoes it."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, since PyTorch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
