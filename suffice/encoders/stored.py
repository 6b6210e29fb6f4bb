"""Encoders on disk: a manifest, and weights as safetensors."""

import os
from pathlib import Path
from typing import Any

from suffice import registry, storage
from suffice.encoders.base import Encoder
from suffice.encoders.belief import BELIEF, Belief
from suffice.encoders.controllers import Memory, restored_controller, stored_controller
from suffice.encoders.foreign import ForeignEncoder, as_encoder
from suffice.encoders.inferred import Inferrer
from suffice.encoders.model import Model
from suffice.encoders.neural import NeuralEncoder, Record
from suffice.encoders.own_module import stored_network
from suffice.encoders.plain import PLAIN
from suffice.encoders.posterior import Posterior
from suffice.encoders.read_outs import ReadOut, Smoothed, StateSpace
from suffice.errors import SufficeError
from suffice.results import Results, Row
from suffice.settings import parse_call
from suffice.spaces import Spec

Stored = tuple[dict[str, Any], dict[str, Any]]
"""A part of the manifest, and the weights that go with it."""
_SHAPE = ("latent", "frames", "memory", "clock", "noisy")


def save_encoder(encoder: Encoder | Smoothed, path: str | os.PathLike[str], *, force: bool = False) -> None:
    if isinstance(encoder, ReadOut | Smoothed):
        spec, (manifest, weights) = encoder.model.spec, _state_space(encoder.source)
        manifest |= {"type": "state-space", "read_out": encoder.kind}
    elif isinstance(encoder, NeuralEncoder):
        record = encoder.record or Record(encoder.name, {}, {}, Results(()))
        spec, (manifest, weights) = encoder.spec, _neural(encoder.replace(record=record))
    elif isinstance(encoder, ForeignEncoder):
        encoder.require_registered()
        spec, manifest, weights = encoder.spec, {"name": encoder.name, "type": "foreign"}, {}
    elif isinstance(encoder, Memory):
        spec, (manifest, weights) = encoder.spec, stored_controller(encoder.controller)
        manifest |= {"name": encoder.name, "type": "controller"}
    elif isinstance(encoder, Belief):
        spec, manifest, weights = encoder.spec, {"name": BELIEF, "type": BELIEF}, encoder.tables
    elif type(encoder) in PLAIN.values():
        spec, manifest, weights = encoder.spec, {"name": encoder.name, "type": encoder.name}, {}
    else:
        raise SufficeError(f"A {type(encoder).__name__} has no stored form. Save its weights yourself.")
    with storage.new_folder(Path(path), "encoder", force) as folder:
        if weights:
            storage.write_arrays(folder / storage.WEIGHTS, weights)
        storage.write_manifest(folder, "encoder", {**manifest, "spec": spec.model_dump()})


def load_encoder(
    path: str | os.PathLike[str], read_out: str | None = None, *, network: Any = None
) -> Encoder | Smoothed:
    """Open a stored encoder. For a state-space model, `read_out` picks another than the one saved.

    `network` is your own network or Flax module, where it is not registered.
    """
    folder = Path(path)
    with storage.reading(folder, "encoder") as manifest:
        spec = Spec(**manifest["spec"])
        if read_out and manifest["type"] != "state-space":
            raise SufficeError(
                f"Only a filter or a smoother has read-outs, and {folder} holds {manifest['name']}."
            )
        if manifest["type"] in PLAIN:
            return PLAIN[manifest["type"]](spec)
        if manifest["type"] == "foreign":
            registry.factory("encoder", parse_call(manifest["name"])[0])
            return as_encoder(manifest["name"], spec)
        weights = storage.read_arrays(folder / storage.WEIGHTS)
        if manifest["type"] == "controller":
            return Memory(spec, restored_controller(manifest, weights))
        if manifest["type"] == BELIEF:
            return Belief(spec, weights)
        if manifest["type"] == "neural":
            return _load_neural(spec, manifest, weights, network)
        return _load_state_space(spec, manifest, weights, network).read_out(read_out or manifest["read_out"])


def _neural(encoder: NeuralEncoder) -> Stored:
    manifest = {
        "type": "neural",
        "network": registry.describe(encoder.network),
        **{name: getattr(encoder, name) for name in _SHAPE},
    }
    weights = {"params": encoder.params, "scaling": encoder.scaling or {}}
    if record := encoder.record:
        manifest |= {"name": record.name, "origin": record.origin, "log": record.log.to_json()["rows"]}
        weights["heads"] = record.heads
    return manifest, weights


def _load_neural(spec: Spec, manifest: dict[str, Any], weights: dict[str, Any], given: Any) -> NeuralEncoder:
    network, shape = stored_network(manifest["network"], given), {name: manifest[name] for name in _SHAPE}
    encoder = NeuralEncoder(spec, weights["params"], weights.get("scaling"), network, **shape)
    if "log" not in manifest:
        return encoder
    log = Results(tuple(Row(**row) for row in manifest["log"]))
    return encoder.replace(record=Record(manifest["name"], manifest["origin"], weights.get("heads", {}), log))


def _state_space(source: StateSpace) -> Stored:
    """The reader, with the record of its training, and beside it the other three parts."""
    posterior, model = source.inferrer.posterior, source.model
    manifest, weights = _neural(source.reader)
    manifest["distilled"], weights["distilled"] = _neural(source.distilled)
    manifest["model"] = {"size": model.size, "hidden": model.hidden, "levels": model.levels}
    manifest["posterior"] = {
        "future": posterior.future,
        "rewards": posterior.rewards,
        "memory": posterior.memory,
    }
    return manifest, weights | {"model": model.params, "posterior": posterior.params}


def _load_state_space(
    spec: Spec, manifest: dict[str, Any], weights: dict[str, Any], given: Any
) -> StateSpace:
    reader, shape = _load_neural(spec, manifest, weights, given), manifest["model"]
    model = Model(
        weights["model"], spec, shape["size"], tuple(shape["hidden"]), tuple(map(tuple, shape["levels"]))
    )
    inferrer = Inferrer(reader.bare(), Posterior(weights["posterior"], **manifest["posterior"]), model)
    assert reader.record
    return StateSpace(
        inferrer, _load_neural(spec, manifest["distilled"], weights["distilled"], given), reader.record
    )
