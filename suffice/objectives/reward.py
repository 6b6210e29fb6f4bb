"""Reward prediction."""

import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.data.windows import Window
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective
from suffice.spaces import Spec


class Reward(Objective):
    """Minimise the squared error of the standardised reward, read from (z_t, a_t, z_{t+1}).

    It keeps what matters at the moment of payment, and need not keep it any earlier.
    """

    needs_rewards = True
    hidden: tuple[PositiveInt, ...] = (128,)

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"reward": MLP(self.hidden, 1)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        action = window.action_features[:, 0]
        predicted = heads["reward"](jnp.concatenate([z[:, 0], action, z[:, 1]], -1))[:, 0]
        return masked_mean((predicted - window.standard_rewards[:, 0]) ** 2, window.mask[:, 0]), {}
