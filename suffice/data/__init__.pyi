from .collection import collect as collect
from .episodes import Episodes as Episodes
from .loading import load as load
from .reading import Reading as Reading
from .summary import inspect as inspect
from .windows import Window as Window
from .windows import WindowSampler as WindowSampler
