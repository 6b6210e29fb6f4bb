"""NumPy archives, and folders that hold one for each episode. Nothing is unpickled."""

import math
import operator
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, lru_cache, partial
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from suffice.data import scratch
from suffice.data.columns import BYTES_AT_ONCE, Column, Lazy
from suffice.data.reading import Reading
from suffice.data.sources.base import Arrays, Source, Unreadable, decoding

_ARRAYS_KEPT = 4


def read(path: Path, reading: Reading, files: ExitStack) -> Source:
    archives = {f"{own.stem}/": own for own in path.glob("[!.]*.npz")} if path.is_dir() else {"": path}
    arrays: Arrays = {}
    recent = lru_cache(_ARRAYS_KEPT)(operator.call)
    for prefix, own in archives.items():
        with decoding(f"The archive {own.name}"), zipfile.ZipFile(own) as archive:
            for member in archive.infolist():
                if member.filename.endswith(".npy"):
                    arrays[prefix + member.filename.removesuffix(".npy")] = _column(
                        own, archive, member, recent
                    )
    return Source(path.stem, arrays)


def _column(
    path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo, recent: Callable[..., np.ndarray]
) -> Column | Unreadable:
    with archive.open(member) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        try:
            shape, fortran, dtype = header(file)
        except TokenError as error:
            raise ValueError(f"the header of {member.filename}") from error
        start = file.tell()
    if dtype.hasobject:
        return Unreadable(
            "is an object array, which only unpickling could read, and that can run code. Save plain arrays "
            "end to end with their lengths, or pass a list of episodes to suffice.load"
        )
    size = math.prod(shape) * dtype.itemsize
    if size != member.file_size - start or min(shape, default=0) < 0:
        return Unreadable(
            f"declares a size of {size:,} bytes, {list(shape)}, but holds {member.file_size - start:,}. "
            "The file is truncated or damaged: copy or make it again"
        )

    def unpack() -> np.ndarray:
        scratch.require_room(size)
        with decoding(f"The array {member.filename}"), zipfile.ZipFile(path) as own, own.open(member) as file:
            chunks = iter(lambda: file.read(BYTES_AT_ONCE), b"")
            unpacked = scratch.spool(np.frombuffer(chunk, np.uint8) for chunk in chunks)
            return unpacked[start:].view(dtype).reshape(shape, order="F" if fortran else "C")

    # Only what is mapped from disk stays for good: a folder's small arrays could add up to more than memory.
    whole = cache(unpack) if size > scratch.BYTES_IN_MEMORY else partial(recent, unpack)
    return Lazy(shape, dtype, lambda index: np.asarray(whole()[index]))
