"""A trained state-space model, and the representations that can be read out of it."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flax import struct
from jax import Array

from suffice.data.episodes import Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.inferred import Inferred, Inferrer, infer_features
from suffice.encoders.model import Model
from suffice.encoders.neural import NeuralEncoder, Record
from suffice.encoders.particles import ParticleBelief
from suffice.errors import SufficeError, expect, unknown
from suffice.results import Results
from suffice.spaces import Observations, Spec

DEFAULT = "distilled"
READ_OUTS = (DEFAULT, "particles", "latent", "recurrent")


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace:
    inferrer: Inferrer
    distilled: NeuralEncoder
    record: Record

    @property
    def model(self) -> Model:
        return self.inferrer.model

    @property
    def reader(self) -> NeuralEncoder:
        """The network under the posterior, with the record of their training."""
        return self.inferrer.reader.replace(record=self.record)

    @property
    def default(self) -> ReadOut:
        return ReadOut(self.model.spec, self.distilled, self, DEFAULT)

    def read_out(self, kind: str) -> ReadOut | Smoothed:
        spec = self.model.spec
        if kind not in READ_OUTS:
            raise unknown("read-out", kind, READ_OUTS)
        if kind == DEFAULT:
            return self.default
        if kind == "particles":
            return ReadOut(spec, ParticleBelief(spec, self.model), self, kind)
        if self.inferrer.posterior.future == 0:
            return ReadOut(spec, Inferred(spec, self.inferrer, kind == "recurrent"), self, kind)
        return Smoothed(self, kind)


class _OfStateSpace:
    source: StateSpace
    kind: str

    @property
    def name(self) -> str:
        return self.source.record.name + ("" if self.kind == DEFAULT else f"-{self.kind}")

    @property
    def log(self) -> Results:
        return Results(tuple(replace(row, representation=self.name) for row in self.source.record.log.rows))

    @property
    def model(self) -> Model:
        return self.source.model

    def read_out(self, kind: str) -> ReadOut | Smoothed:
        """Another representation from the same model: "distilled", "particles", "latent" or "recurrent"."""
        return self.source.read_out(kind)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}: {self.model})"


@dataclass(frozen=True, repr=False)
class Smoothed(_OfStateSpace):
    """The states of a posterior that sees the future. It is no Encoder: probes take it, and agents do not."""

    source: StateSpace
    kind: str

    def encode(self, data: Episodes) -> np.ndarray:
        self.source.inferrer.reader.check(data.spec)
        return infer_features(self.source.inferrer, data, self.kind == "recurrent")

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        from suffice.encoders.stored import save_encoder

        save_encoder(self, path, force=force)


class ReadOut(_OfStateSpace, Encoder):
    """A causal encoder, with the state-space model that it came from."""

    inner: Encoder
    source: StateSpace = struct.field(pytree_node=False)
    kind: str = struct.field(pytree_node=False)

    __repr__ = _OfStateSpace.__repr__

    @property
    def features(self) -> Observations:
        return self.inner.features

    def start(self) -> Any:
        return self.inner.start()

    def step(
        self, carry: Any, observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[Any, Array]:
        return self.inner.step(carry, observation, action, reward, key)

    def bare(self) -> Encoder:
        return self.inner

    def check(self, spec: Spec) -> None:
        self.source.inferrer.reader.check(spec)


def source_of(encoder: Any) -> StateSpace:
    if isinstance(encoder, Encoder) and not isinstance(encoder, ReadOut):
        raise SufficeError(
            f"The {encoder.name} encoder has no state-space model. Train a filter or a smoother."
        )
    expect(encoder, ReadOut | Smoothed, "an encoder trained under filter or smoother")
    return encoder.source


def require_causal(encoder: object) -> None:
    if isinstance(encoder, Smoothed):
        raise SufficeError(
            f"{encoder.name} sees future observations, so no agent can act on it. Use a causal encoder of "
            f"the same model: the read-out {DEFAULT} (the default) or particles."
        )
