"""The multi-step inverse model."""

import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.data.windows import Window
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective
from suffice.objectives.estimators import action_surprise
from suffice.spaces import Spec


class MultiStepInverse(Objective):
    """Minimise the mean over j = 1..k of -log p(a_t | z_t, z_{t+j}, j) (AC-State, Lamb et al. 2022).

    It aims at the controllable state, so it drops by design whatever the agent cannot move.
    """

    k: PositiveInt = 3
    hidden: tuple[PositiveInt, ...] = (128,)

    @property
    def window(self) -> int:
        return self.k

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"inverse": MLP(self.hidden, spec.actions.parameters)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        now, later = jnp.repeat(z[:, :1], self.k, 1), z[:, 1 : self.k + 1]
        lags = jnp.tile(jnp.eye(self.k), (len(z), 1, 1))
        outputs = heads["inverse"](jnp.concatenate([now, later - now, lags], -1))
        action = window.action_features[:, :1]
        return masked_mean(
            action_surprise(window.action_space, outputs, action), window.mask[:, : self.k]
        ), {}
