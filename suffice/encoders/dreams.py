"""Datasets drawn from a model, with its latents as their labels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.data.episodes import Episodes
from suffice.data.windows import Window, in_order
from suffice.encoders.model import Model, Steps
from suffice.spaces import Label

_ROWS, _BYTES = 2**19, 2**28


def dream(model: Model, data: Episodes, seed: int) -> Episodes:
    """New observations under the actions, rewards and lengths of the dataset's training episodes."""
    train = np.flatnonzero(data.episodes_in("train"))
    rows = min(_ROWS, _BYTES // data.spec.observations.nbytes, 16 * len(data.observations))
    episodes = np.resize(train, max(int(rows / (data.lengths[train].mean() + 1)), 10))
    key, parts = seeds.key(seed, "dreams"), []
    for index, (window, real) in enumerate(in_order(data, episodes)):
        observations, latents = jax.device_get(_draw(model, window, jax.random.fold_in(key, index)))
        taken = real[:, 1:]
        parts.append((observations[real], latents[real], window.actions[taken], window.rewards[taken]))
    observations, latents, actions, rewards = map(np.concatenate, zip(*parts, strict=True))
    spec = data.spec.changed(labels=tuple(Label(name=f"latent_{index}") for index in range(model.size)))
    lengths, terminated = data.lengths[episodes], data.terminated[episodes]
    return Episodes(
        spec, observations, latents, np.ones(latents.shape, bool), actions, rewards, lengths, terminated
    )


@jax.jit
def _draw(model: Model, window: Window, key: Array) -> tuple[Array, Array]:
    def episode(steps: Steps, key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, len(steps.time) + 1)
        latents = model.roll(jnp.zeros(model.size), steps, keys[0])
        return jax.vmap(model.observe)(latents, keys[1:]), latents

    observations, latents = jax.vmap(episode)(Steps.of(window), jax.random.split(key, len(window.mask)))
    if window.observations.dtype == jnp.uint8:
        observations = jnp.round(255 * observations).astype(jnp.uint8)
    return observations, latents
