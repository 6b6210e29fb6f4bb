"""The forward information."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from pydantic import NonNegativeFloat, PositiveInt

from suffice.actions import action_features
from suffice.data.windows import Window
from suffice.encoders.layers import Linear
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective
from suffice.objectives.estimators import closeness, info_nce
from suffice.spaces import Actions, Discrete, Spec

_CANDIDATES = 8


class Predictor(nn.Module):
    """z + MLP(z, a) + W_a z, where each W_a starts at zero. `action` may have no columns."""

    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, z: Array, action: Array) -> Array:
        change = MLP(self.hidden, z.shape[-1])(jnp.concatenate([z, action], -1))
        weights = jnp.concatenate([action, jnp.ones_like(z[..., :1])], -1)
        products = (weights[..., :, None] * z[..., None, :]).reshape(*z.shape[:-1], -1)
        return z + change + Linear(z.shape[-1], use_bias=False, kernel_init=nn.initializers.zeros)(products)


class Forward(Objective):
    """Maximise J_fwd = I(Z_{t+1}; Z_t, A_t), by InfoNCE (Rakelly et al. 2021).

    Its maximisers are sufficient for every reward on next states, given data that covers the world. InfoNCE
    can saturate on positions alone, so the same score also has to pick the action that was taken. That
    term is a part of J_fwd by the chain rule, and is not added to the reported bound.
    """

    hidden: tuple[PositiveInt, ...] = (128,)
    action_contrast: NonNegativeFloat = 1.0
    """The weight of picking the action."""

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"predict": Predictor(self.hidden)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        now, later, mask = z[:, 0], z[:, 1], window.mask[:, 0]
        actions = _candidates(window.action_space, window.actions[:, 0])
        predictions = heads["predict"](jnp.broadcast_to(now, (len(actions), *now.shape)), actions)
        loss, metrics = info_nce(closeness(predictions[0], later), mask)
        action_scores = -0.5 * ((predictions - later[None]) ** 2).sum(-1)
        action_loss = masked_mean(-nn.log_softmax(action_scores, axis=0)[0], mask)
        return loss + self.action_contrast * action_loss, metrics


def _candidates(space: Actions, taken: Array) -> Array:
    """[candidates, batch, size], the taken action first: then every other, or some from the batch."""
    if isinstance(space, Discrete) and space.count <= _CANDIDATES:
        return action_features(space, (taken[None] + jnp.arange(space.count)[:, None]) % space.count)
    return action_features(space, jnp.stack([jnp.roll(taken, shift, 0) for shift in range(_CANDIDATES)]))
