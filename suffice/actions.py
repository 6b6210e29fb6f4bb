"""Actions as worlds take them, and as networks read them."""

import jax
import jax.numpy as jnp
from jax import Array

from suffice.spaces import Actions, Discrete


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
