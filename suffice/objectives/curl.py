"""Contrast between augmented views."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import NonNegativeFloat, NonNegativeInt

from suffice.data.windows import Window
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective
from suffice.objectives.estimators import info_nce
from suffice.spaces import Spec


class Curl(Objective):
    """InfoNCE between two views of one observation, with the score z W sg(z') (CURL, Laskin et al. 2020).

    It knows nothing of dynamics, so it keeps whatever tells observations apart, distractors first.
    """

    uses_target = True
    shift: NonNegativeInt = 4
    """A view of an image is moved by up to this many pixels each way."""
    noise: NonNegativeFloat = 0.2
    """A view of anything else gets Gaussian noise of this many standard deviations."""

    @property
    def window(self) -> int:
        return 0

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"bilinear": nn.Dense(latent, use_bias=False)}

    def augment(self, frames: Array, window: Window, key: Array) -> Array:
        if window.scaling["observations"]:
            spread = jnp.broadcast_to(1 / window.scaling["observations"]["gain"], frames.shape)
            return frames + self.noise * spread * jax.random.normal(key, frames.shape)

        def moved(stack: Array, offsets: Array) -> Array:
            rows, columns = (
                jnp.arange(size) + offset for size, offset in zip(stack.shape[1:3], offsets, strict=True)
            )
            return stack.take(rows.clip(0), 1, mode="clip").take(columns.clip(0), 2, mode="clip")

        return jax.vmap(moved)(frames, jax.random.randint(key, (len(frames), 2), -self.shift, self.shift + 1))

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        return info_nce(heads["bilinear"](z[:, 0]) @ target[:, 0].T, window.real[:, 0])
