"""Datasets on disk: one `.npy` for each array, and a manifest."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from suffice import storage
from suffice.data.episodes import ARRAYS, Episodes
from suffice.spaces import Spec


def write(parts: Iterable[Episodes], path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Store the parts as one dataset, holding only one of them in memory at a time."""
    with writing(Path(path), force) as (append, describe):
        for part in parts:
            for name in ARRAYS:
                append(name, getattr(part, name))
        describe(part.spec, part.origin)


@contextmanager
def writing(
    path: Path, force: bool
) -> Iterator[tuple[Callable[[str, np.ndarray], None], Callable[[Spec, dict[str, Any]], None]]]:
    """Yield a function that appends rows to a named array, and one to call last with the spec and origin."""
    with storage.new_folder(path, "dataset", force) as folder, ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in ARRAYS}
        counts = dict.fromkeys(ARRAYS, 0)

        def append(name: str, rows: np.ndarray) -> None:
            counts[name] = _append(files[name], rows, counts[name])

        def describe(spec: Spec, origin: dict[str, Any]) -> None:
            storage.write_manifest(folder, "dataset", {"spec": spec.model_dump(), "origin": origin})

        yield append, describe


def load(path: str | os.PathLike[str]) -> Episodes:
    """Open a stored dataset. Its arrays are memory-mapped, read-only."""
    folder = Path(path)
    with storage.reading(folder, "dataset") as manifest:
        arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ARRAYS}
        return Episodes(Spec(**manifest["spec"]), **arrays, origin=manifest["origin"])


def _append(file: BinaryIO, rows: np.ndarray, count: int) -> int:
    """NumPy pads a header so that the first axis can grow without moving the data."""
    rows, count = np.ascontiguousarray(rows), count + len(rows)
    file.seek(0)
    npy.write_array_header_1_0(
        file, {**npy.header_data_from_array_1_0(rows), "shape": (count, *rows.shape[1:])}
    )
    file.seek(0, os.SEEK_END)
    file.write(rows.data)
    return count
