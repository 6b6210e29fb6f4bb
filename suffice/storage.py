"""Stored things: written whole or not at all, with a versioned manifest, and read without unpickling."""

import json
import os
import re
import shutil
import socket
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import safetensors.numpy
from safetensors import SafetensorError

from suffice.errors import SufficeError

FORMAT_VERSION = 1
MANIFEST, WEIGHTS = "suffice.json", "weights.safetensors"
DRAFT = ".partial-"


def claim(path: Path, kind: str, force: bool) -> None:
    """Refuse a destination that holds anything. `force` admits a file, or a stored thing of the same kind."""
    home = path if _is_empty_folder(path) else nearest_existing(path.resolve().parent)
    if not (home.is_dir() and os.access(home, os.W_OK)):
        raise SufficeError(f"Cannot write {path}: {home} is not a writable folder. Choose another path.")
    if path.exists() and not _is_empty_folder(path):
        if path.is_dir() and kind_at(path) != kind:
            raise SufficeError(f"{path} is not a stored {kind}, so it is left alone. Choose another path.")
        if not force:
            raise SufficeError(f"{path} already exists. Choose another path, or replace it with --force.")
        if path.is_dir():
            with reading(path, kind) as manifest:
                others = {part.name for part in path.iterdir()} - {MANIFEST, *manifest["parts"]}
            if others:
                raise SufficeError(
                    f"Replacing {path} would also delete {', '.join(sorted(others))} inside it. "
                    "Move that out, or choose another path."
                )


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.resolve().parents) if each.exists())


def kind_at(folder: Path) -> str | None:
    try:
        return str(json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["kind"])
    except OSError, ValueError, KeyError, TypeError:
        return None


@contextmanager
def new_folder(path: Path, kind: str, force: bool = False) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `path` only if the block finishes."""
    claim(path, kind, force)
    path = path.resolve()
    # An empty folder may be a shell's current one or a mount point, so it is filled and not replaced.
    fill = _is_empty_folder(path)
    with _scratch(path if fill else path.parent) as scratch:
        draft = scratch / "new"
        draft.mkdir()
        yield draft
        for part in draft.rglob("*"):
            _flush(part)
        claim(path, kind, force and not fill)
        if fill:
            for part in sorted(draft.iterdir(), key=lambda part: part.name == MANIFEST):
                part.rename(path / part.name)
            return
        if path.exists():
            path.rename(scratch / "old")
        draft.rename(path)


@contextmanager
def new_file(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write, which replaces `path` only if the block finishes.

    What can be made again need not be `durable` against a power cut, which takes time.
    """
    with _scratch(path.parent) as scratch:
        yield scratch / "new"
        if durable:
            _flush(scratch / "new")
        (scratch / "new").replace(path)


def write_text(path: Path, text: str) -> None:
    with new_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace those that differ, each whole. This is for many small files that can be made again."""
    with _scratch(folder) as scratch:
        for path, content in ((folder / name, content) for name, content in files.items()):
            if not (path.is_file() and path.read_bytes() == content):
                path.parent.mkdir(parents=True, exist_ok=True)
                (scratch / "new").write_bytes(content)
                (scratch / "new").replace(path)


def slug(text: str, longest: int = 40) -> str:
    """A user's name as a part of a file's, which no shell or file system minds."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:longest].rstrip("-")


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("suffice", "jax", "flax", "optax", "numpy")}


def write_manifest(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Call this last: it lists the parts beside it."""
    parts = sorted(part.name for part in folder.iterdir())
    manifest = {
        "kind": kind,
        "format": FORMAT_VERSION,
        "versions": library_versions(),
        "parts": parts,
        **content,
    }
    write_text(folder / MANIFEST, json.dumps(manifest, indent=1))


@contextmanager
def reading(folder: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield a stored thing's manifest. Missing or damaged parts met in the block get one clear error."""
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "the path does not exist"
        raise SufficeError(f"No {kind} at {folder}: {cause}. Give the folder that was written with --out.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["kind"] != kind:
            hint = f" Give {folder / kind}." if (folder / kind).is_dir() else ""
            raise SufficeError(f"{folder} holds a stored {manifest['kind']}, not the {kind} needed.{hint}")
        if manifest["format"] > FORMAT_VERSION:
            raise SufficeError(f"{folder} is in format {manifest['format']}. Upgrade suffice to read it.")
        yield manifest
    except (FileNotFoundError, EOFError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise SufficeError(f"The {kind} at {folder} is damaged ({error}). Copy or make it again.") from error


def write_arrays(path: Path, tree: Mapping[str, Any]) -> None:
    """Store nested dicts of arrays as safetensors."""
    path.write_bytes(safetensors.numpy.save(dict(_flatten(tree, ""))))


def read_arrays(path: Path) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for address, array in safetensors.numpy.load(path.read_bytes()).items():
        *parents, name = address.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = array
    return tree


def read_array(path: Path, what: str) -> np.ndarray:
    """A user's .npy, memory-mapped."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise SufficeError(f"Cannot read {what} from {path} ({error}). Save it with numpy.save.") from None


@contextmanager
def opened_archive(path: str | os.PathLike[str], what: str) -> Iterator[np.lib.npyio.NpzFile]:
    """A user's .npz."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise SufficeError(f"Cannot read {what} from {path} ({error}). Save it with numpy.savez.") from None


def _flatten(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, np.array(value, order="C")


def _flush(path: Path) -> None:
    """Or a power cut could leave a finished name on empty files. A network disk reports being full here."""
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(part.name.startswith(DRAFT) for part in path.iterdir())


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder. It names its writer, so that the next can clear up after a kill."""
    prefix = f"{DRAFT}{socket.gethostname()}-"
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(f"{prefix}*"):
        writer = left.name.removeprefix(prefix).partition("-")[0]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=parent) as scratch:
        yield Path(scratch)
