from .base import Env as Env
from .base import World as World
from .catcher import Catcher as Catcher
from .pendulum import Pendulum as Pendulum
from .window import play as play
