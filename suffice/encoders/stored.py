"""Encoders on disk: a manifest, and weights as safetensors."""

import os
from pathlib import Path
from typing import Any

from suffice import registry, storage
from suffice.encoders.base import Encoder
from suffice.encoders.neural import NeuralEncoder, Record
from suffice.encoders.plain import PLAIN
from suffice.errors import SufficeError
from suffice.results import Results, Row
from suffice.spaces import Spec


def save_encoder(encoder: Encoder, path: str | os.PathLike[str], *, force: bool = False) -> None:
    manifest: dict[str, Any] = {"name": encoder.name, "spec": encoder.spec.model_dump()}
    with storage.new_folder(Path(path), "encoder", force) as folder:
        if isinstance(encoder, NeuralEncoder):
            record = encoder.record or Record(encoder.name, {}, {}, Results(()))
            weights = {"params": encoder.params, "scaling": encoder.scaling or {}, "heads": record.heads}
            storage.write_arrays(folder / storage.WEIGHTS, weights)
            manifest |= {
                "type": "neural",
                "network": registry.describe_for_loading("network", encoder.network),
                "latent": encoder.latent,
                "frames": encoder.frames,
                "noisy": encoder.noisy,
                "origin": record.origin,
                "log": record.log.to_json()["rows"],
            }
        elif type(encoder) in PLAIN.values():
            manifest["type"] = encoder.name
        else:
            raise SufficeError(f"A {type(encoder).__name__} has no stored form. Save its weights yourself.")
        storage.write_manifest(folder, "encoder", manifest)


def load_encoder(path: str | os.PathLike[str]) -> Encoder:
    folder = Path(path)
    with storage.reading(folder, "encoder") as manifest:
        spec = Spec(**manifest["spec"])
        if manifest["type"] != "neural":
            return PLAIN[manifest["type"]](spec)
        weights = storage.read_arrays(folder / storage.WEIGHTS)
        log = Results(tuple(Row(**row) for row in manifest["log"]))
        return NeuralEncoder(
            spec,
            params=weights["params"],
            scaling=weights.get("scaling"),
            network=registry.build("network", manifest["network"]),
            latent=manifest["latent"],
            frames=manifest["frames"],
            noisy=manifest["noisy"],
            record=Record(manifest["name"], manifest["origin"], weights.get("heads", {}), log),
        )
