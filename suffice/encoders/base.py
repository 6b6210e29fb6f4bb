"""The Encoder contract."""

import os
from abc import abstractmethod
from typing import Any

from flax import struct
from jax import Array

from suffice.results import Results
from suffice.spaces import Observations, Spec


class Encoder(struct.PyTreeNode):
    """Frozen and causal: z at time t depends only on what happened up to t. Subclasses are pytrees."""

    spec: Spec = struct.field(pytree_node=False)
    """Of the world or the dataset that it was made for."""

    @property
    @abstractmethod
    def features(self) -> Observations:
        """The shape and type of z, a vector."""

    def start(self) -> Any:
        """The carry before an episode's first observation."""
        return ()

    @abstractmethod
    def step(
        self, carry: Any, observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[Any, Array]:
        """The next carry and z, given the action and the reward that led to `observation`."""

    @property
    def name(self) -> str:
        """What results call this representation."""
        return type(self).__name__.lower()

    @property
    def log(self) -> Results:
        """Figures from its training, if it had any."""
        return Results(())

    def mean(self) -> Encoder | None:
        """The same encoder without its sampling noise, if it has any."""
        return None

    def bare(self) -> Encoder:
        """Without its record of training, so that encoders of one shape share their compiled code."""
        return self

    def check(self, spec: Spec) -> None:
        """Raise `SufficeError` unless this encoder can read such a world or dataset."""
        self.spec.observations.require(spec.observations, "encoder")

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        from suffice.encoders.stored import save_encoder

        save_encoder(self, path, force=force)
