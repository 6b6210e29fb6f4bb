from .collection import collect as collect
from .episodes import Episodes as Episodes
from .stored import load as load
from .summary import inspect as inspect
from .windows import Window as Window
from .windows import WindowSampler as WindowSampler
