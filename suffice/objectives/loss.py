"""The whole loss of a step: an objective on one encoding of a window, plus the bottleneck."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from suffice.data.windows import Window
from suffice.encoders.neural import (
    NeuralEncoder,
    information_cost,
)
from suffice.fitting import Metrics, Params, masked_mean
from suffice.objectives.base import BoundHeads, Objective

_RAMP = (0.2, 0.6)


@dataclass(frozen=True)
class StepLoss:
    heads: BoundHeads
    frozen: frozenset[str]

    def __call__(
        self,
        params: Params,
        average: Params,
        given: tuple[NeuralEncoder, Params, Array],
        window: Window,
        key: Array,
        done: Array,
    ) -> tuple[Array, Metrics]:
        encoder, held, price = given
        params = {
            part: jax.lax.stop_gradient(own) if part in self.frozen else own for part, own in params.items()
        }
        noise_key, target_key, loss_key = jax.random.split(key, 3)
        online = encoder.replace(params=params["encoder"])
        slow = encoder.replace(params=average["encoder"]) if average else online
        z, mean, log_sd = online.sequences(window, noise_key)
        plain = z, slow.sequences(window, target_key)[0] if average else z
        views = [
            (_viewed(term, online, window, noise_key), _viewed(term, slow, window, target_key))
            if term.augments
            else plain
            for _, term in self.heads.objective.terms
        ]
        views = [(own, jax.lax.stop_gradient(target)) for own, target in views]
        result: Any = self.heads.apply({"params": params["heads"] | held}, views, window, loss_key, done)
        loss, metrics = result
        # A term with a latent of its own counts that one's active dimensions.
        own = [metrics.pop(name) for name in list(metrics) if name.endswith("/active_dimensions")]
        metrics["active_dimensions"] = (
            own[0] if own else _active_dimensions(mean, log_sd, window.real, encoder.noisy)
        )
        if encoder.noisy:
            metrics["bottleneck_kl"] = masked_mean(information_cost(mean, log_sd), window.real)
            loss += (
                price * jnp.interp(done, jnp.array(_RAMP), jnp.array([0.0, 1.0])) * metrics["bottleneck_kl"]
            )
        return loss, metrics


def _viewed(term: Objective, encoder: NeuralEncoder, window: Window, key: Array) -> Array:
    view_key, noise_key = jax.random.split(key)
    frames = term.augment(jnp.concatenate([window.history, window.observations], 1), window, view_key)
    history, observations = jnp.split(frames, [window.history.shape[1]], 1)
    return encoder.sequences(window.replace(history=history, observations=observations), noise_key)[0]


def _active_dimensions(means: Array, log_sd: Array, real: Array, noisy: bool) -> Array:
    """The collapse check: how many dimensions move with the input by more than a third of their noise."""
    floor = jnp.exp(log_sd[0, 0]) / 3 if noisy else 1e-4 * jnp.abs(means).mean((0, 1))
    return (means.std((0, 1), where=real[..., None]) > floor).sum().astype(jnp.float32)
