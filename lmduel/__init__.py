"""Settle which language model is better on a given text.

`__init__.pyi` lists the public names. Each is imported when first used, so that `lmduel --help`
loads no numerical library.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
