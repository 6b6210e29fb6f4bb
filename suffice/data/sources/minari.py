"""Minari's folders, read directly: its own reader may import the code that a dataset names."""

import json
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from suffice.data.reading import Reading
from suffice.data.sources.base import Source, decoding
from suffice.errors import SufficeError
from suffice.observations import Member

_METADATA, _MAIN = "metadata.json", "main_data.hdf5"


def root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def is_dataset(folder: Path) -> bool:
    """Whether this is a dataset's data/ folder."""
    return (folder / _MAIN).is_file() or ((folder / _METADATA).is_file() and not any(folder.glob("*.npz")))


def locate(path: Path) -> Path | None:
    """The data/ folder, given it, its parent, its HDF5 file or the dataset's id."""
    place = path if path.exists() else root() / path
    folders = (place.parent,) if place.name == _MAIN else (place / "data", place)
    return next(filter(is_dataset, folders), None)


def read(folder: Path, reading: Reading, files: ExitStack) -> Source:
    with decoding(f"Its {_METADATA}"):
        file = folder / _METADATA
        metadata = dict(json.loads(file.read_bytes())) if file.exists() else {}
        spaces: dict[str, dict[str, Any]] = {}
        for key, name in (("observations", "observation_space"), ("actions", "action_space")):
            spaces |= _leaves(json.loads(metadata[name]), key) if metadata.get(name) else {}
        members = {key: member for key, space in spaces.items() if (member := _member(space))}
        box = spaces.get("actions", {})
        corners = [np.ravel(box[end]).astype(float).tolist() for end in ("low", "high") if end in box]
        declared = int(metadata.get("total_episodes", 0))
    if metadata.get("data_format", "hdf5") == "hdf5":
        from suffice.data.sources import hdf5

        stored = hdf5.read(folder / _MAIN, reading, files).arrays
        arrays = {re.sub(r"/_index_(?=\d)", "/", key): array for key, array in stored.items()}
    else:
        try:
            from suffice.data.sources import arrow
        except ImportError:
            raise SufficeError("Arrow and Parquet need pyarrow: pip install pyarrow") from None
        arrays = arrow.arrays(folder, members)
    if (found := len({key.partition("/")[0] for key in arrays})) < declared:
        raise SufficeError(
            f"It is truncated: {_METADATA} lists {declared:,} episodes, and it has {found:,}. Copy it again."
        )
    name = str(metadata.get("dataset_id") or folder.resolve().parent.name)
    return Source(name, arrays, members, (corners[0], corners[1]) if corners else None)


def _leaves(space: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    if "subspaces" not in space:
        return {key: space}
    inner = space["subspaces"]
    branches = inner.items() if isinstance(inner, dict) else enumerate(inner)
    return {path: leaf for name, own in branches for path, leaf in _leaves(own, f"{key}/{name}").items()}


def _member(space: dict[str, Any]) -> Member | None:
    match space["type"]:
        case "Box":
            low, high = float(np.min(space["low"])), float(np.max(space["high"]))
            return Member(tuple(space["shape"]), np.dtype(space["dtype"]), low, high)
        case "Discrete":
            return Member((), np.dtype(int), low=int(space.get("start", 0)), classes=int(space["n"]))
        case "MultiDiscrete":
            return Member(np.shape(space["nvec"]), np.dtype(int))
        case "MultiBinary":
            return Member(tuple(np.ravel(space["n"]).tolist()), np.dtype(np.int8), 0, 1)
    return None
