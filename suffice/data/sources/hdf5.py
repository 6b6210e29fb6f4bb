"""HDF5 files. Nothing outside the file is ever read."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from suffice.data.columns import BYTES_AT_ONCE, Column, Lazy, joined, nbytes
from suffice.data.reading import Reading
from suffice.data.sources.base import Arrays, Source, Unreadable, decoding

_BEST_COMPRESSION, _ALWAYS_PLAUSIBLE = 2000, 2**26
_BANDS_KEPT, _MOST_BAND_BYTES = 4, 2**28
_ELSEWHERE = Unreadable("is a link, or is stored in another file, and those are never followed. Copy it in")


def read(path: Path, reading: Reading, files: ExitStack) -> Source:
    with decoding("The HDF5 file"):
        file = files.enter_context(h5py.File(path, "r"))
        links: dict[bytes, int] = {}
        file.id.links.visit(lambda name, link: links.update({name: link.type}), info=True)
        arrays: Arrays = {}
        band = lru_cache(_BANDS_KEPT)(lambda name, start, stop: _read(file, name, slice(start, stop)))
        for name, kind in links.items():
            if kind != h5py.h5l.TYPE_HARD:
                arrays[name.decode(errors="replace")] = _ELSEWHERE
            elif isinstance(item := h5py.h5o.open(file.id, name), h5py.h5d.DatasetID):
                arrays[name.decode(errors="replace")] = _column(file, name, item, band)
    return Source(path.stem, arrays)


def _read(file: Any, name: bytes, index: Any) -> np.ndarray:
    """Opens the dataset each time, since every open one keeps a cache of its own."""
    with decoding(f"The array {name.decode(errors='replace')}"):
        return np.asarray(h5py.Dataset(h5py.h5d.open(file.id, name), readonly=True)[index])


def _column(file: Any, name: bytes, dataset: Any, band: Callable[..., np.ndarray]) -> Column | Unreadable:
    layout = dataset.get_create_plist()
    if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
        return _ELSEWHERE
    column = Lazy(dataset.shape or (), dataset.dtype, partial(_read, file, name))
    if nbytes(column) <= BYTES_AT_ONCE:
        return column
    if nbytes(column) > max(_ALWAYS_PLAUSIBLE, _BEST_COMPRESSION * (stored := dataset.get_storage_size())):
        return Unreadable(
            f"declares a size of {nbytes(column) / 1e9:,.1f} GB, {list(column.shape)}, but holds {stored:,} "
            "bytes. The file is damaged or was never filled: make it again"
        )
    if layout.get_layout() != h5py.h5d.CHUNKED:
        return column
    return _in_bands(column, layout.get_chunk()[0], partial(band, name))


def _in_bands(column: Lazy, chunk_rows: int, band: Callable[[int, int], np.ndarray]) -> Lazy:
    """A chunk may span thousands of rows, and would be unpacked anew for each few that are read."""
    row_bytes = nbytes(column) // len(column)
    if chunk_rows * row_bytes < BYTES_AT_ONCE // 32:
        return column
    size = max(1, min(chunk_rows, _MOST_BAND_BYTES // row_bytes))

    def part(start: int) -> Lazy:
        stop = min(start + size, len(column))
        return Lazy((stop - start, *column.shape[1:]), column.dtype, lambda rows: band(start, stop)[rows])

    bands = joined([part(start) for start in range(0, len(column), size)])

    def read(index: Any) -> np.ndarray:
        return (bands if isinstance(index, slice) and index != slice(None) else column)[index]

    return Lazy(column.shape, column.dtype, read)
