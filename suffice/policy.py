"""What a world says at each step, and the Policy contract that answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array

from suffice.actions import from_unit, no_action
from suffice.errors import SufficeError
from suffice.spaces import Actions, Discrete, Spec


class TimeStep(NamedTuple):
    """Observation t, with the reward and the ending caused by action t - 1 (zero and False at a reset)."""

    observation: Array
    reward: Array
    terminated: Array
    truncated: Array
    labels: dict[str, Array]
    visible: dict[str, Array]
    """Whether each label can be seen now. A label that is left out always can."""

    @classmethod
    def first(cls, observation: Array) -> TimeStep:
        """With no labels."""
        return cls(observation, jnp.float32(0), jnp.array(False), jnp.array(False), {}, {})

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


@runtime_checkable
class Policy(Protocol):
    """A pytree that acts in one instance of a world, with any memory in its carry."""

    def start(self) -> Any: ...

    def act(self, carry: Any, timestep: TimeStep, key: Array) -> tuple[Any, Array]: ...

    def check(self, spec: Spec) -> None:
        """Raise `SufficeError` if this policy cannot act in such a world."""


@dataclass(frozen=True)
class _Fixed:
    """A policy with no weights, which fits any world that has its actions."""

    actions: Actions

    def check(self, spec: Spec) -> None:
        check_actions(self.actions, spec)


@jax.tree_util.register_static
class RandomPolicy(_Fixed):
    """Uniform actions."""

    def start(self) -> tuple[()]:
        return ()

    def act(self, carry: tuple[()], timestep: TimeStep, key: Array) -> tuple[tuple[()], Array]:
        if isinstance(self.actions, Discrete):
            return carry, jax.random.randint(key, (), 0, self.actions.count)
        return carry, from_unit(self.actions, jax.random.uniform(key, (self.actions.size,), minval=-1))


@jax.tree_util.register_static
@dataclass(frozen=True)
class HeldActions(_Fixed):
    """Holds a uniform action, and draws another with chance `redraw` at each step. It travels further."""

    redraw: float

    def start(self) -> tuple[Array, Array]:
        return no_action(self.actions), jnp.array(True)

    def act(self, carry: tuple[Array, Array], timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        (held, is_first), (action_key, chance_key) = carry, jax.random.split(key)
        _, fresh = RandomPolicy(self.actions).act((), timestep, action_key)
        action = jnp.where(is_first | jax.random.bernoulli(chance_key, self.redraw), fresh, held)
        return (action, jnp.array(False)), action


@jax.tree_util.register_static
@dataclass(frozen=True)
class Rule(_Fixed):
    """A hand-written policy: `choose(memory, observation, key)` gives the next memory and the action."""

    choose: Callable[[Array, Array, Array], tuple[Array, Array]]
    memory: float | tuple[float, ...] = 0.0

    def start(self) -> Array:
        return jnp.array(self.memory, jnp.float32)

    def act(self, carry: Array, timestep: TimeStep, key: Array) -> tuple[Array, Array]:
        return self.choose(carry, timestep.observation, key)


def check_interface(own: Spec, spec: Spec) -> None:
    own.observations.require(spec.observations, "policy")
    check_actions(own.actions, spec)


def plans(policy: Any) -> bool:
    """Whether each action takes a search. Instances then gain nothing side by side, and run one by one."""
    return getattr(policy, "plans", False)


def check_actions(actions: Actions, spec: Spec) -> None:
    if actions != spec.actions:
        raise SufficeError(
            f"The policy takes {actions}, but this world has {spec.actions}. Use the world it was made for."
        )
