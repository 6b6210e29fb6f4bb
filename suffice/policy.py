"""What a world says at each step, and the Policy contract that answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array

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
    def first(cls, observation: Array) -> "TimeStep":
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


@jax.tree_util.register_static
@dataclass(frozen=True)
class RandomPolicy:
    """Uniform actions."""

    actions: Actions

    def start(self) -> tuple[()]:
        return ()

    def act(self, carry: tuple[()], timestep: TimeStep, key: Array) -> tuple[tuple[()], Array]:
        if isinstance(self.actions, Discrete):
            return carry, jax.random.randint(key, (), 0, self.actions.count)
        return carry, from_unit(self.actions, jax.random.uniform(key, (self.actions.size,), minval=-1))

    def check(self, spec: Spec) -> None:
        check_actions(self.actions, spec)


@jax.tree_util.register_static
@dataclass(frozen=True)
class HeldActions:
    """Holds a uniform action, and draws another with chance `redraw` at each step. It travels further."""

    actions: Actions
    redraw: float

    def start(self) -> tuple[Array, Array]:
        return no_action(self.actions), jnp.array(True)

    def act(self, carry: tuple[Array, Array], timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        (held, is_first), (action_key, chance_key) = carry, jax.random.split(key)
        _, fresh = RandomPolicy(self.actions).act((), timestep, action_key)
        action = jnp.where(is_first | jax.random.bernoulli(chance_key, self.redraw), fresh, held)
        return (action, jnp.array(False)), action

    def check(self, spec: Spec) -> None:
        check_actions(self.actions, spec)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Rule:
    """A hand-written policy: `choose(memory, observation, key)` gives the next memory and the action."""

    actions: Actions
    choose: Callable[[Array, Array, Array], tuple[Array, Array]]
    memory: float | tuple[float, ...] = 0.0

    def start(self) -> Array:
        return jnp.array(self.memory, jnp.float32)

    def act(self, carry: Array, timestep: TimeStep, key: Array) -> tuple[Array, Array]:
        return self.choose(carry, timestep.observation, key)

    def check(self, spec: Spec) -> None:
        check_actions(self.actions, spec)


def plans(policy: Any) -> bool:
    """Whether each action takes a search. Instances then gain nothing side by side, and run one by one."""
    return getattr(policy, "plans", False)


def check_actions(actions: Actions, spec: Spec) -> None:
    if actions != spec.actions:
        raise SufficeError(
            f"The policy takes {actions}, but this world has {spec.actions}. Use the world it was made for."
        )


def no_action(actions: Actions) -> Array:
    """Stands for the action before the first observation. Its features are all zero."""
    return jnp.int32(-1) if isinstance(actions, Discrete) else from_unit(actions, jnp.zeros(actions.size))


def action_features(actions: Actions, action: Array) -> Array:
    """Actions as networks read them, [..., size]: one-hot, or scaled to [-1, 1].

    A discrete action in floats is one-hot already. That is how a gradient passes through it.
    """
    if isinstance(actions, Discrete):
        return action if jnp.issubdtype(action.dtype, jnp.floating) else jax.nn.one_hot(action, actions.count)
    low, high = (jnp.broadcast_to(jnp.array(corner), action.shape) for corner in (actions.low, actions.high))
    return 2 * (action - low) / (high - low) - 1


def actions_before(actions: Actions, taken: Array) -> Array:
    """From [batch, steps, ...], the features of the action before each observation: zero for the first."""
    return jnp.pad(action_features(actions, taken), ((0, 0), (1, 0), (0, 0)))


def from_unit(actions: Actions, action: Array) -> Array:
    """One continuous action from [-1, 1] into the world's units. A discrete action is unchanged."""
    if isinstance(actions, Discrete):
        return action
    low, high = jnp.array(actions.low), jnp.array(actions.high)
    return low + (action + 1) / 2 * (high - low)
