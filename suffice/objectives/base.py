"""The Objective contract, and weighted sums of objectives."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from suffice import registry
from suffice.data.windows import Window
from suffice.errors import SufficeError
from suffice.fitting import Metrics, Params, jit_for_one_call
from suffice.settings import Settings, parse_sum
from suffice.spaces import Spec

Heads = Mapping[str, Any]
"""Flax modules by name. A loss receives them bound to their weights, ready to call."""
Views = Sequence[tuple[Array, Array]]
"""z and its target, for each term of a sum."""


class Objective(Settings):
    """A frozen record of settings, with heads and a loss. It owns no optimiser, loop or logging."""

    uses_target: ClassVar[bool] = False
    """Whether `target` should come from a moving average of the encoder."""
    reads_episodes: ClassVar[bool] = False
    """Whether the loss takes a recurrent encoder's whole episodes, and not short windows drawn from them."""
    needs_rewards: ClassVar[bool] = False
    """Whether to refuse data whose rewards never vary."""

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

    def augment(self, frames: Array, window: Window, key: Array) -> Array:
        """A random view of frames [batch, time, ...]. With it, `z` and `target` encode one each."""
        return frames

    @property
    def augments(self) -> bool:
        return type(self).augment is not Objective.augment

    @property
    def name(self) -> str:
        return registry.spelled(self)

    def as_sum(self) -> Sum:
        return Sum(terms=((1, self),))

    def __add__(self, other: Objective) -> Sum:
        return Sum(terms=self.as_sum().terms + other.as_sum().terms)

    def __radd__(self, zero: int) -> Sum:
        """Lets the built-in `sum` start."""
        return self.as_sum() if zero == 0 else NotImplemented

    def __mul__(self, weight: float) -> Sum:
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

    def as_sum(self) -> Sum:
        return self

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {str(index): term.heads(spec, latent) for index, (_, term) in enumerate(self.terms)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        return self.total(heads, [(z, target)] * len(self.terms), window, key, progress)

    def total(
        self, heads: Heads, views: Views, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        weighted = []
        metrics: Metrics = {}
        for index, (weight, term) in enumerate(self.terms):
            result = term.loss(
                heads[str(index)], *views[index], window, jax.random.fold_in(key, index), progress
            )
            value, own = _scalars(term, result)
            name = f"{term.name} #{index + 1}" if f"{term.name}/loss" in metrics else term.name
            metrics |= {f"{name}/{figure}": number for figure, number in {**own, "loss": value}.items()}
            weighted.append(weight * value)
        return jnp.stack(weighted).sum(), metrics


def _scalars(term: Objective, result: Any) -> tuple[Array, Metrics]:
    match result:
        case (value, Mapping() as own) if all(jnp.ndim(each) == 0 for each in (value, *own.values())):
            return value, dict(own)
    raise SufficeError(
        f"The loss of {term.name} must return a scalar, and a dict of scalars that may be empty."
    )


class BoundHeads(nn.Module):
    """A sum, with its heads as submodules."""

    objective: Sum
    spec: Spec
    latent: int

    def setup(self) -> None:
        self.term = self.objective.heads(self.spec, self.latent)

    def __call__(self, *arguments: Any) -> tuple[Array, Metrics]:
        return self.objective.total(self.term, *arguments)

    @nn.nowrap
    @jit_for_one_call(static_argnums=0)
    def initial(self, window: Window, key: Array) -> Params:
        z = jnp.zeros((*window.observations.shape[:2], self.latent))
        views = [(z, z)] * len(self.objective.terms)
        return self.init(key, views, window, key, jnp.float32(0)).get("params", {})


def head_name(term: int, head: str) -> str:
    """The key of a head's weights in a `Record`."""
    return f"term_{term}_{head}"


def parse_objective(text: str) -> Sum:
    """Read `forward + 0.5*inverse(k=3)`."""
    parts = (weight * registry.build("objective", call) for weight, call in parse_sum(text))
    return Sum(terms=tuple(term for part in parts for term in part.terms))
