"""The Objective contract, and weighted sums of objectives."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import jax
from jax import Array
from pydantic import Field

from suffice import registry
from suffice.data.windows import Window
from suffice.fitting import Metrics
from suffice.settings import Settings, parse_sum
from suffice.spaces import Spec

Heads = Mapping[str, Any]
"""Flax modules by name. A loss receives them bound to their weights, ready to call."""


class Objective(Settings):
    """A frozen record of settings, with heads and a loss. It owns no optimiser, loop or logging."""

    uses_target: ClassVar[bool] = False
    """Whether `target` should come from a moving average of the encoder."""
    reads_episodes: ClassVar[bool] = False
    """Whether the loss takes a recurrent encoder's whole episodes, and not short windows drawn from them."""

    @property
    def window(self) -> int:
        """How many consecutive steps the loss reads."""
        return 1

    @abstractmethod
    def heads(self, spec: Spec, latent: int) -> Heads: ...

    @abstractmethod
    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        """A scalar to minimise, and named figures to log.

        `z` is [batch, steps + 1, latent], with at least `self.window` steps. `target` has the same shape and
        carries no gradient. `progress` runs from 0 to 1 over training.
        """

    @property
    def name(self) -> str:
        return registry.spelled(self)

    def as_sum(self) -> "Sum":
        return Sum(terms=((1, self),))

    def __add__(self, other: "Objective") -> "Sum":
        return Sum(terms=self.as_sum().terms + other.as_sum().terms)

    def __radd__(self, zero: int) -> "Sum":
        """Lets the built-in `sum` start."""
        return self.as_sum() if zero == 0 else NotImplemented

    def __mul__(self, weight: float) -> "Sum":
        return Sum(terms=tuple((weight * own, term) for own, term in self.as_sum().terms))

    __rmul__ = __mul__


class Sum(Objective):
    """`Forward() + 0.5 * Inverse(k=3)`. Each term has its own heads, and logs as term/figure."""

    terms: tuple[tuple[float, Annotated[Objective, registry.DESCRIBED]], ...] = Field(min_length=1)

    @property
    def window(self) -> int:
        return max(term.window for _, term in self.terms)

    @property
    def name(self) -> str:
        return " + ".join(("" if weight == 1 else f"{weight:g}*") + term.name for weight, term in self.terms)

    def as_sum(self) -> "Sum":
        return self

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {str(index): term.heads(spec, latent) for index, (_, term) in enumerate(self.terms)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        weighted = []
        metrics: Metrics = {}
        for index, (weight, term) in enumerate(self.terms):
            value, own = term.loss(
                heads[str(index)], z, target, window, jax.random.fold_in(key, index), progress
            )
            name = f"{term.name} #{index + 1}" if f"{term.name}/loss" in metrics else term.name
            metrics |= {f"{name}/{figure}": number for figure, number in {**own, "loss": value}.items()}
            weighted.append(weight * value)
        return jax.numpy.stack(weighted).sum(), metrics


def parse_objective(text: str) -> Sum:
    """Read `forward + 0.5*inverse(k=3)`."""
    parts = (weight * registry.build("objective", call) for weight, call in parse_sum(text))
    return Sum(terms=tuple(term for part in parts for term in part.terms))
