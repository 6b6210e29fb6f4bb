"""Handing a dataset's observations to outside code, and taking its features back."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from suffice import storage
from suffice.data.episodes import SPLITS, Episodes
from suffice.errors import SufficeError

_KEYS = ("episode", "t")


def export(
    data: Episodes, out: str | os.PathLike[str] | None = None, *, force: bool = False
) -> dict[str, np.ndarray]:
    """Arrays with a row for each observation. With `out`, also write a `.npz`, or a folder of `.npy`.

    They are `observations`, `episode`, `t`, `split`, and the `actions` and `rewards` that follow, which are
    zero where `last` is true. Train on the rows whose split is "train", and never on "test".
    """
    episode, t = data.episode_of_row, data.time_of_row
    arrays = {
        "observations": data.observations,
        "episode": episode,
        "t": t,
        "split": np.array(SPLITS)[data.split][episode],
        "last": t == data.lengths[episode],
    }
    for name in ("actions", "rewards"):
        arrays[name] = np.insert(getattr(data, name), data.first_step + data.lengths, 0, axis=0)
    if out is not None and Path(out).suffix == ".npz":
        storage.claim(Path(out), "export", force)
        with storage.new_file(Path(out)) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
    elif out is not None:
        with storage.new_folder(Path(out), "export", force) as folder:
            for name, array in arrays.items():
                np.save(folder / name, array)
            storage.write_manifest(folder, "export", {"origin": data.origin})
    return arrays


def read_features(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    """A `.npy`; or a `.npz` or a `.csv` that may hold `episode` and `t` beside the features."""
    if path.suffix.lower() == ".npz":
        with storage.opened_archive(path, "features") as archive:
            return dict(archive)
    if path.suffix.lower() != ".csv":
        return storage.read_array(path, "features")
    import pandas as pd

    try:
        return {str(name): own.to_numpy() for name, own in pd.read_csv(path).items()}
    except (OSError, ValueError) as error:
        raise SufficeError(f"Cannot read features from {path} ({error}).") from None


def features_for(given: Any, data: Episodes) -> np.ndarray:
    """[observations, features] in the dataset's order, from an array in that order or a keyed mapping."""
    named = dict(given.items()) if hasattr(given, "items") else {"features": given}
    keyed = [name in named for name in _KEYS]
    if any(keyed) != all(keyed):
        raise SufficeError("Keyed features need both episode and t, as `suffice export` writes them.")
    features = _numbers(named)
    if all(keyed):
        return _ordered(features, np.ravel(named["episode"]), np.ravel(named["t"]), data)
    if len(features) != len(data.observations):
        raise SufficeError(_count_fault(len(features), data))
    return features


def _numbers(named: Mapping[str, Any]) -> np.ndarray:
    """`features`; or else all but the keys, the split, and the index that pandas saves."""
    others = [
        name for name in named if name not in (*_KEYS, "split") and not str(name).startswith("Unnamed: ")
    ]
    parts = [np.asarray(named[name]) for name in (["features"] if "features" in named else others)]
    if not parts or (len(parts) > 1 and any(own.shape != parts[0].shape[:1] for own in parts)):
        raise SufficeError(f"Which of {', '.join(map(str, named))} are the features? Name them `features`.")
    for own in parts:
        if own.dtype.kind not in "biuf" or own.ndim == 0 or own.size == 0:
            raise SufficeError(f"Features must be an array of numbers; got {own.dtype} {list(own.shape)}.")
    return parts[0].reshape(len(parts[0]), -1) if len(parts) == 1 else np.column_stack(parts)


def _ordered(features: np.ndarray, episode: np.ndarray, t: np.ndarray, data: Episodes) -> np.ndarray:
    for name, own in zip(_KEYS, (episode, t), strict=True):
        if len(own) != len(features) or own.dtype.kind not in "iuf" or (own % 1 != 0).any():
            raise SufficeError(f"{name} must hold a whole number for each of the {len(features)} rows.")
    episode, t = episode.astype(np.int64), t.astype(np.int64)
    lengths = np.append(data.lengths, -1)[np.where((episode >= 0) & (episode < len(data)), episode, -1)]
    for row in np.flatnonzero((t < 0) | (t > lengths))[:1]:
        raise SufficeError(f"The dataset has no episode {episode[row]}, t {t[row]}. Both count from 0.")
    rows = data.first_row[episode] + t
    counts = np.bincount(rows, minlength=len(data.observations))
    for row in np.flatnonzero(counts != 1)[:1]:
        place = f"Episode {data.episode_of_row[row]}, t {data.time_of_row[row]}"
        fault = "repeats" if counts[row] else "is missing"
        raise SufficeError(f"{place} {fault}. {_count_fault(len(features), data)}")
    return features[np.argsort(rows)]


def _count_fault(rows: int, data: Episodes) -> str:
    return (
        f"There are {rows} rows of features for {len(data.observations)} observations. Give one for each "
        "row that `suffice export` writes, each episode's final observation included."
    )
