"""The two references that learn nothing: the observation itself, and the true state."""

import jax
import jax.numpy as jnp
from jax import Array

from suffice.encoders.base import Encoder
from suffice.errors import SufficeError
from suffice.spaces import Observations, Spec


class Raw(Encoder):
    """The observation, flattened. Pixels stay uint8."""

    @property
    def features(self) -> Observations:
        return Observations(shape=(self.spec.observations.size,), dtype=self.spec.observations.dtype)

    def step(
        self, carry: tuple[()], observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[tuple[()], Array]:
        return carry, observation.ravel()


class Truth(Encoder):
    """The labels, visible or not, with categories one-hot. It is handed them in place of the observation."""

    @property
    def features(self) -> Observations:
        return Observations(shape=(sum(label.size for label in self.spec.labels),))

    def step(
        self, carry: tuple[()], observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[tuple[()], Array]:
        return carry, self.encoded(observation)

    def encoded(self, labels: Array) -> Array:
        parts = [
            jax.nn.one_hot(value.astype(jnp.int32), label.classes) if label.classes else value[None]
            for label, value in zip(self.spec.labels, labels, strict=True)
        ]
        return jnp.concatenate(parts)

    def check(self, spec: Spec) -> None:
        spec.require_labels("The truth reference")
        if spec.labels != self.spec.labels:
            mine, theirs = ([label.name for label in each.labels] for each in (self.spec, spec))
            raise SufficeError(f"This truth reference reads the labels {mine}, but here they are {theirs}.")


PLAIN: dict[str, type[Encoder]] = {"raw": Raw, "truth": Truth}
