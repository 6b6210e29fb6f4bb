"""Containers. Each gives its arrays by key, and knows nothing of episodes."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from suffice.data.reading import Reading
from suffice.data.sources import memory, minari
from suffice.data.sources.base import Source
from suffice.errors import SufficeError

_READERS = {
    **dict.fromkeys((".hdf5", ".h5", ".hdf"), "hdf5"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    ".npz": "npz",
}


def locate(path: Path) -> Path:
    """The file or folder that a path, or a Minari id, stands for."""
    if found := minari.locate(path):
        return found
    if not path.exists():
        raise SufficeError(
            f"No dataset at {path}: the path does not exist, nor is it a Minari id under {minari.root()}."
        )
    return path


def opened(given: Any, reading: Reading, files: ExitStack) -> Source:
    """Its arrays can be read until `files` closes."""
    if not isinstance(given, Path):
        return Source("arrays", memory.arrays(given))
    if minari.is_dataset(given):
        return minari.read(given, reading, files)
    reader = "npz" if given.is_dir() and any(given.glob("*.npz")) else _READERS.get(given.suffix.lower())
    if not reader:
        raise SufficeError(
            "It is not a stored dataset (it has no suffice.json), a Minari dataset, a folder of .npz files, "
            f"or a file ending in {', '.join(_READERS)}. Pickles are never opened: pass their arrays to "
            "suffice.load, or save them with numpy.savez."
        )
    if not given.stat().st_size and given.is_file():
        raise SufficeError("The file is empty. Copy or make it again.")
    source: Source = import_module(f"{__name__}.{reader}").read(given, reading, files)
    return source
