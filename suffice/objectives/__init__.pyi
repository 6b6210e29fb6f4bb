from .base import Objective as Objective
from .base import Sum as Sum
from .forward import Forward as Forward
from .inverse import Inverse as Inverse
from .representations import train as train
from .state import State as State
from .trainer import Training as Training
