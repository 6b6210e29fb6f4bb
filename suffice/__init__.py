"""Does a representation keep enough of the state to act on, and if not, what did it lose?"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
