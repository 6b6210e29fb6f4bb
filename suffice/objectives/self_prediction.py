"""Latent self-prediction."""

import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.data.windows import Window
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective
from suffice.objectives.forward import Predictor
from suffice.spaces import Spec


class SelfPrediction(Objective):
    """Minimise |g(z_t, a_t) - sg(z_{t+1})|², rolled out for k steps (SPR, Schwarzer et al. 2021).

    The target is a moving average of the encoder, standardised over the batch, since a constant would win
    otherwise. Nothing rewards variety, so it can settle on the few things that are easiest to predict.
    """

    uses_target = True
    k: PositiveInt = 1
    hidden: tuple[PositiveInt, ...] = (128,)

    @property
    def window(self) -> int:
        return self.k

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"predict": Predictor(self.hidden)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        first = target[:, :1]
        goals = (target - first.mean(0, keepdims=True)) / (first.std(0, keepdims=True) + 1e-6)
        predicted, errors = z[:, 0], []
        for step in range(self.k):
            predicted = heads["predict"](predicted, window.action_features[:, step])
            errors.append(0.5 * ((predicted - goals[:, step + 1]) ** 2).sum(-1))
        return masked_mean(jnp.stack(errors, 1), window.mask[:, : self.k]), {}
