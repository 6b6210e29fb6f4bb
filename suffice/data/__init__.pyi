from .episodes import Episodes as Episodes
from .reading import Reading as Reading
from .windows import Window as Window
from .windows import WindowSampler as WindowSampler
