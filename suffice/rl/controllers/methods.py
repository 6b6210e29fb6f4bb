"""The one interface of the four gradients."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from jax import Array

from suffice.encoders.controllers import Controller
from suffice.fitting import Params
from suffice.rl.controllers.task import Task
from suffice.settings import Settings


class Estimate(NamedTuple):
    """In the criterion's own units."""

    value: float
    gradient: Params
    """Shaped as the controller's `params`."""


Estimator = Callable[[Controller], Estimate]
"""It carries on from its last call: a solver from its last solution, and a simulation from where it was."""


class Method(Settings):
    name: ClassVar[str]
    needs_tables: ClassVar[bool]
    expected: ClassVar[bool] = False
    """Whether its controllers keep a distribution over nodes."""

    def check(self, task: Task, nodes: int) -> None:
        """Raise `SufficeError` if this method cannot do the task."""

    @abstractmethod
    def estimator(self, task: Task, key: Array) -> AbstractContextManager[Estimator]: ...
