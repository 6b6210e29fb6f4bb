"""Gradients from a known model: shares' (∇r + discount ∇P values), on the joint chain.

Both methods take the average reward as that of a chain which restarts with a tiny chance at every step. That
has a gradient whatever the controller's recurrent classes are.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np
from jax import Array
from pydantic import Field, NonNegativeInt

from suffice.encoders.controllers import Controller, Tables
from suffice.rl.controllers.chains import Resolvent, in_units
from suffice.rl.controllers.joint import Joint
from suffice.rl.controllers.methods import Estimate, Estimator, Method
from suffice.rl.controllers.task import Task

_MOST_TERMS, _FEWEST_TERMS = 5000, 20


class Solution(NamedTuple):
    """For each state of the joint chain, its share of the time and its value."""

    shares: np.ndarray
    values: np.ndarray


class Modelled(Method):
    needs_tables = True
    restart: float = Field(default=1e-9, ge=1e-12, le=0.1)
    """For the average reward: the chance of restarting. Times the mixing time, it is the relative error."""

    @abstractmethod
    def solve(self, chain: Joint, discount: float, last: Solution | None, call: int) -> Solution:
        """`last` is where the previous call ended, and `call` counts from 1."""

    @contextmanager
    def estimator(self, task: Task, key: Array) -> Iterator[Estimator]:
        discount, last = 1 - self.restart if task.discount == 1 else task.discount, None
        unit, calls = in_units(1, task.discount), count(1)

        def estimate(controller: Controller) -> Estimate:
            nonlocal last
            assert isinstance(controller, Tables)
            chain = Joint(task.situations, controller)
            shares, values = last = self.solve(chain, discount, last, next(calls))
            return Estimate(unit * shares @ chain.rewards, chain.gradient(unit * shares, discount * values))

        yield estimate


class Exact(Modelled):
    """Two linear solves."""

    name = "exact"

    def solve(self, chain: Joint, discount: float, last: Solution | None, call: int) -> Solution:
        resolvent, (shares, values) = Resolvent(chain, discount), last or (None, None)
        return Solution(resolvent.visits(chain.start, shares), resolvent.values(values))


class GAMP(Modelled):
    """The shares by the power method, and the values by the series Σ Pⁿ r. No matrix is built."""

    name = "gamp"
    terms: NonNegativeInt | None = None
    """The most terms that one gradient adds to the series: by default 5,000 / n for the nth, and at least 20.

    The first gradients can be tiny, and need the precision. Later ones carry on from a good guess.
    """
    tolerance: float = Field(default=1e-6, ge=0)
    """Each iteration stops once a step changes this little: of the total share, or of the rewards' range."""
    laziness: float = Field(default=0.2, ge=0, lt=1)
    """The chance of standing still. It keeps both limits, and lets a periodic chain reach them."""

    def solve(self, chain: Joint, discount: float, last: Solution | None, call: int) -> Solution:
        shares, values = last or (chain.start, chain.rewards)
        pace, restarts, span = 1 - self.laziness, (1 - discount) * chain.start, np.ptp(chain.rewards)
        most = max(_MOST_TERMS // call, _FEWEST_TERMS)
        for _ in range(most):
            change = restarts + discount * chain.advance(shares) - shares
            shares = shares + pace * change
            if np.abs(change).sum() <= self.tolerance:
                break
        for _ in range(most if self.terms is None else self.terms):
            change = chain.rewards + discount * chain.expect(values) - values
            values = values + pace * change
            if np.ptp(change) <= self.tolerance * span:
                break
        return Solution(shares, values - shares @ values)
