"""Crop growth stages from NDVI patches and RGB photos.

Each command of `classify` is a function here. Only training needs PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
