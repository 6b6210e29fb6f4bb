"""A learned model as a world, through which gradients pass."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from suffice.actions import action_features
from suffice.encoders.model import Model
from suffice.policy import TimeStep
from suffice.spaces import Spec


class Imagined(struct.PyTreeNode):
    """Observations are draws. Rewards are expectations, times the chance that the episode has not yet ended.

    So no episode ends before the horizon, and the chance of ending has a gradient too.
    """

    model: Model

    @property
    def spec(self) -> Spec:
        return self.model.spec.changed(labels=())

    def reset(self, key: Array) -> tuple[tuple[Array, Array], TimeStep]:
        before = jnp.zeros(self.model.size), jnp.zeros(self.spec.actions.size)
        z, timestep = self._draw(*before, True, key)
        return (z, jnp.float32(1)), timestep

    def step(
        self, state: tuple[Array, Array], action: Array, key: Array
    ) -> tuple[tuple[Array, Array], TimeStep]:
        (z, alive), features = state, action_features(self.spec.actions, action)
        z, timestep = self._draw(z, features, False, key)
        reward, ending = self.model.outcome(z, features).expected()
        return (z, alive * (1 - ending)), timestep._replace(reward=alive * reward)

    def _draw(self, z: Array, action: Array, is_first: bool, key: Array) -> tuple[Array, TimeStep]:
        latent_key, observation_key = jax.random.split(key)
        z, never = self.model.advance(z, action, is_first, latent_key), jnp.array(False)
        seen = self.model.observe(z, observation_key)
        if self.model.observed.pixels and not self.spec.observations.is_image:
            seen *= 255  # Networks take an image in [0, 1], and other bytes as they come.
        return z, TimeStep(seen, jnp.float32(0), never, never, {}, {})
