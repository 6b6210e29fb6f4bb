"""A posterior's own states as a representation: an encoder if it is causal, and a smoother if it is not."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice.data.episodes import Episodes
from suffice.data.windows import Window, in_order
from suffice.encoders.base import Encoder
from suffice.encoders.model import Model, Steps
from suffice.encoders.neural import NeuralEncoder
from suffice.encoders.posterior import Inference, Posterior
from suffice.spaces import Observations


class Inferrer(struct.PyTreeNode):
    """All that the ELBO trains: a causal reader of observations, the posterior above it, and the model."""

    reader: NeuralEncoder
    posterior: Posterior
    model: Model

    def infer(self, window: Window, key: Array | None) -> tuple[Array, Inference]:
        """The readings and the posterior's path through whole episodes: a draw, or with no key its means."""
        readings = self.reader.sequences(window, jax.random.key(0))[0]
        shape = (*readings.shape[:2], self.model.size)
        noise = jnp.zeros(shape) if key is None else jax.random.normal(key, shape)
        infer = jax.vmap(lambda *episode: self.posterior.infer(self.model, *episode))
        return readings, infer(readings, Steps.of(window), noise)


class Inferred(Encoder):
    """A filter's latent (its mean, fed back, and its sd), with both recurrent states if `recurrent`."""

    inferrer: Inferrer
    recurrent: bool = struct.field(pytree_node=False)

    @property
    def features(self) -> Observations:
        own = self.inferrer
        return Observations(
            shape=(2 * own.model.size + self.recurrent * (own.reader.latent + own.posterior.memory),)
        )

    def start(self) -> tuple[Any, Inference, Array]:
        own, blank = self.inferrer, jnp.zeros(self.inferrer.model.size)
        return (
            own.reader.start(),
            Inference(blank, blank, blank, jnp.zeros(own.posterior.memory)),
            jnp.int32(0),
        )

    def step(
        self,
        carry: tuple[Any, Inference, Array],
        observation: Array,
        action: Array,
        reward: Array,
        key: Array,
    ) -> tuple[tuple[Any, Inference, Array], Array]:
        own, (reader_carry, before, time) = self.inferrer, carry
        reader_carry, reading = own.reader.step(reader_carry, observation, action, reward, key)
        now = Steps.one(self.spec.actions, observation, action, reward, time)
        readings, steps, noise = jax.tree.map(lambda x: x[None], (reading, now, jnp.zeros(own.model.size)))
        after = jax.tree.map(lambda x: x[0], own.posterior.infer(own.model, readings, steps, noise, before))
        return (reader_carry, after, time + 1), _features(reading, after, self.recurrent)


def infer_features(
    inferrer: Inferrer, data: Episodes, recurrent: bool, key: Array | None = None
) -> np.ndarray:
    """The features of `Inferred` for a whole dataset, from a posterior that may see the future.

    With a key, the latent is a draw and not the mean.
    """
    parts = []
    for index, (window, real) in enumerate(in_order(data, np.arange(len(data)), inferrer.reader.frames - 1)):
        own = None if key is None else jax.random.fold_in(key, index)
        parts.append(np.asarray(_whole(inferrer, window, recurrent, own))[real])
    return np.concatenate(parts)


def _features(readings: Array, inference: Inference, recurrent: bool) -> Array:
    return jnp.concatenate(
        [inference.z, inference.sd, *([readings, inference.memory] if recurrent else [])], -1
    )


@jax.jit(static_argnames="recurrent")
def _whole(inferrer: Inferrer, window: Window, recurrent: bool, key: Array | None) -> Array:
    return _features(*inferrer.infer(window, key), recurrent)
