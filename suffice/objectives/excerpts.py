"""How an objective on short windows trains a recurrent encoder, which has to read whole episodes."""

import jax
import jax.numpy as jnp
from jax import Array

from suffice.data.windows import Window


def excerpts(
    z: Array, target: Array, window: Window, key: Array, steps: int, count: int
) -> tuple[Array, Array, Window]:
    """`count` windows of `steps` steps, each starting at a uniformly chosen real step of these episodes."""
    length = window.mask.shape[1]
    places = jax.random.choice(key, window.mask.size, (count, 1), p=window.mask.ravel().astype(jnp.float32))
    episode, start = jnp.divmod(places, length)
    time = start + jnp.arange(steps + 1)[None]
    rows, taken = (episode, jnp.minimum(time, length)), (episode, jnp.minimum(time[:, :-1], length - 1))
    mask = window.mask[taken] & (time[:, :-1] < length)
    earlier = episode, start + jnp.arange(window.history.shape[1])[None]
    short = window.replace(
        history=jnp.concatenate([window.history, window.observations], 1)[earlier],
        observations=window.observations[rows],
        actions=window.actions[taken],
        rewards=window.rewards[taken],
        terminated=window.terminated[taken] & mask,
        mask=mask,
    )
    return z[rows], target[rows], short
