"""Multispectral drone frames to calibrated vegetation indices.

Each command of `sequoia-proc` is a function here. Names load on first use, so that importing
the package, and with it `--help`, is quick.
"""

import lazy_loader

from sequoia_proc.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
