"""The variational autoencoder."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveFloat, PositiveInt

from suffice.data.windows import Window
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective
from suffice.spaces import Spec

_DARK = -4.0
"""The logit that every pixel starts at."""


class _Pixels(nn.Module):
    """The `patches` network in reverse."""

    shape: tuple[int, ...]
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, z: Array) -> Array:
        height, width, channels = self.shape
        rows, columns = -(-height // 16), -(-width // 16)
        x = MLP(self.hidden, rows * columns * 32)(z).reshape(-1, 32)
        for parts, features in ((4, 32), (4, 16), (16, channels)):
            x = nn.Dense(parts * features)(nn.leaky_relu(x, 0.1)).reshape(-1, features)
        x = x.reshape(len(z), rows, columns, 2, 2, 2, 2, 4, 4 * channels).transpose(0, 1, 3, 5, 7, 2, 4, 6, 8)
        return x.reshape(len(z), 16 * rows, 16 * columns, channels)[:, :height, :width] + _DARK


class VAE(Objective):
    """Minimise -log p(x | z) (Kingma and Welling 2014). The trainer's bottleneck is the ELBO's other term.

    Pixels are Bernoulli: under squared error the decoder settles on the background and never finds a small
    object. Anything else is a standardised vector, with unit variance.
    """

    weight: PositiveFloat = 0.1
    """The bottleneck over this is the usual beta: by default 0.1."""
    hidden: tuple[PositiveInt, ...] = (128,)

    @property
    def window(self) -> int:
        return 0

    def heads(self, spec: Spec, latent: int) -> Heads:
        seen = spec.observations
        return {"decode": _Pixels(seen.shape, self.hidden) if seen.is_image else MLP(self.hidden, seen.size)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        true = window.standard_observations[:, 0]
        outputs = heads["decode"](z[:, 0]).reshape(true.shape)
        if window.observations.dtype == jnp.uint8:
            # Written out, since log1p is several times slower than log on a CPU.
            surprise = (
                jnp.maximum(outputs, 0)
                - outputs * true
                + jnp.log(1 + jnp.exp(-jnp.abs(outputs).clip(max=20)))
            )
        else:
            surprise = 0.5 * (outputs - true) ** 2
        # As a product the sum is vectorised, which halves the time of a step.
        return self.weight * (surprise.reshape(len(z), -1) @ jnp.ones(true[0].size)).mean(), {}
