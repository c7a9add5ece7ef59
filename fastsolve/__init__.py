"""Fast, certified sparse estimation and Monte Carlo error probabilities."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "estimators"]  # that one needs an extra
