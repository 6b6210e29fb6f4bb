"""Digests of the code and the files that results depend on."""

import hashlib
import importlib.metadata
import importlib.util
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import suffice
from suffice import progress, storage
from suffice.errors import SufficeError

Stamps = dict[str, list[Any]]
"""The hash of each file and then its `stamp`, by its path."""
_SETTLED_NANOSECONDS, _LARGE_BYTES = 2 * 10**9, 2**28


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def code_digest() -> str:
    """Of suffice's own source, and the versions of the libraries that compute."""
    sources = hashlib.sha256()
    for file in sorted(Path(suffice.__file__).parent.rglob("*.py")):
        sources.update(file.read_bytes())
    versions = [importlib.metadata.version(name) for name in ("jaxlib", "scipy", "gymnasium")]
    return digest([sources.hexdigest(), storage.library_versions(), versions])


def stamp(file: Path) -> list[int]:
    own = file.stat()
    return [own.st_size, own.st_mtime_ns]


def hashed(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


class Content(NamedTuple):
    digest: str
    stamps: Stamps


class Files:
    """Hashes files, and remembers those that have not changed, since a dataset can take minutes."""

    def __init__(self, known: dict[str, str]) -> None:
        self.known, self.seen = known, dict[str, str]()

    def content(self, paths: Sequence[Path]) -> Content:
        """Of files, and of all that folders hold. Where they lie makes no difference."""
        files = [(path, file) for path in paths for file in _files_in(path)]
        before = [stamp(file) for _, file in files]
        hashes = [self._hash(file) for _, file in files]
        names = [str(file.relative_to(path)) for path, file in files]
        stamps = {
            str(file): [own, *times] for (_, file), own, times in zip(files, hashes, before, strict=True)
        }
        return Content(digest([names, hashes]), stamps)

    def _hash(self, file: Path) -> str:
        # No program can put back ctime, as `cp -p` and `rsync` do mtime.
        own = file.stat()
        key = f"{file} {own.st_ino} {own.st_size} {own.st_mtime_ns} {own.st_ctime_ns}"
        settled = time.time_ns() - own.st_ctime_ns > _SETTLED_NANOSECONDS
        if not (found := self.seen.get(key) or self.known.get(key)):
            if own.st_size > _LARGE_BYTES:
                progress.console.print(f"Reading {file}, to know when it changes.")
            found = hashed(file)
        # A file written within the clock's last tick could change again and keep its times.
        self.seen |= {key: found} if settled else {}
        return found


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise SufficeError(f"The study needs {path}, which does not exist.")
    return sorted(file for part in path.iterdir() for file in _files_in(part)) if path.is_dir() else [path]
