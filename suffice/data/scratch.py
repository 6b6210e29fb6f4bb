"""Room on disk for arrays that outgrow memory."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from suffice import storage
from suffice.errors import SufficeError

BYTES_IN_MEMORY = 2**27


def folder() -> Path:
    """Not /tmp where there is a choice, since that is often kept in memory."""
    usual = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    return Path(os.environ.get("TMPDIR") or usual)


def require_room(size: int, out: Path | None = None) -> None:
    if size <= BYTES_IN_MEMORY:
        return
    place = storage.nearest_existing(out or folder())
    if size > (free := shutil.disk_usage(place).free):
        raise SufficeError(
            f"Its size is {size / 1e9:,.1f} GB unpacked, and {place} has room for {free / 1e9:,.1f}. "
            f"Point {'--out' if out else 'TMPDIR'} at a larger disk."
        )


def spool(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate. A large result is mapped from a file with no name, which goes when the array does."""
    remaining, first, size = iter(chunks), [], 0
    for chunk in remaining:
        first.append(chunk)
        if (size := size + chunk.nbytes) > BYTES_IN_MEMORY:
            break
    else:
        return np.concatenate(first)
    with tempfile.TemporaryFile(dir=folder()) as file:
        file.writelines(np.ascontiguousarray(chunk).data for chunk in chain(first, remaining))
        file.flush()
        return np.asarray(np.memmap(file, first[0].dtype, "r")).reshape(-1, *first[0].shape[1:])
