"""The Env contract."""

from abc import abstractmethod
from collections.abc import Iterable, Set
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from suffice.policy import Policy, RandomPolicy, TimeStep
from suffice.settings import Settings
from suffice.spaces import Spec

HAND_WRITTEN = "hand-written"


@runtime_checkable
class Env(Protocol):
    """One instance of a world, as a pytree with pure methods and no auto-reset. Callers `vmap`."""

    @property
    def spec(self) -> Spec: ...

    def reset(self, key: Array) -> tuple[Any, TimeStep]: ...

    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, TimeStep]: ...


@runtime_checkable
class Playable(Env, Protocol):
    """A world that `suffice play` can show."""

    def picture(self, state: Any) -> Array:
        """uint8 [height, width, 3]."""

    def keyboard(self, keys: Set[str]) -> Array:
        """The action for the keys that are down, of "left", "right", "up", "down" and "space"."""


class World(Settings):
    """Base for an Env that its settings define fully. Subclasses are pytrees with no leaves."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        jax.tree_util.register_static(cls)

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @abstractmethod
    def reset(self, key: Array) -> tuple[Any, TimeStep]: ...

    @abstractmethod
    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, TimeStep]: ...

    def timestep(self, observation: Array, reward: ArrayLike, labels: Iterable[Array]) -> TimeStep:
        """A step that ends nothing, with every label visible. `labels` are in the order of the spec."""
        named = {label.name: value for label, value in zip(self.spec.labels, labels, strict=True)}
        return TimeStep(observation, jnp.float32(reward), jnp.array(False), jnp.array(False), named, {})


def exploration_of(env: Any) -> Policy:
    """The policy whose data covers a world: its `exploration` if it has one, else uniform actions."""
    return getattr(env, "exploration", RandomPolicy(env.spec.actions))


def yardsticks_of(env: Any) -> dict[str, Policy]:
    """A world's `yardsticks`: named policies that see only observations, and put returns in proportion."""
    return getattr(env, "yardsticks", {})


def stack_labels(spec: Spec, timestep: TimeStep, xp: Any = jnp) -> tuple[Array, Array]:
    """One timestep's labels (float32) and their visibility, each [labels] in the order of the spec."""
    names = [label.name for label in spec.labels]
    values = xp.array([timestep.labels[name] for name in names], jnp.float32)
    return values, xp.array([timestep.visible.get(name, True) for name in names], bool)
