"""Arrays that may be larger than memory, read a stretch of rows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

BYTES_AT_ONCE = 2**23
_BYTES_HELD, _BYTES_SKIPPED = 2**27, 2**20


@dataclass(frozen=True)
class Lazy:
    """An array that is read when it is sliced."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.read(index)


type Column = np.ndarray | Lazy


def nbytes(column: Column) -> int:
    return math.prod(column.shape) * column.dtype.itemsize


def width(column: Column) -> int:
    return math.prod(column.shape[1:])


def held(column: Column) -> Column:
    """In memory if it is small, so that several passes cost one read."""
    return column[:] if nbytes(column) <= _BYTES_HELD else column


def stretches(count: int, row_bytes: int) -> Iterator[slice]:
    size = max(1, BYTES_AT_ONCE // max(row_bytes, 1))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def chunks(column: Column) -> Iterator[np.ndarray]:
    """Sized as float64, since a column may be computed from rows that are wider than its own."""
    return (column[rows] for rows in stretches(len(column), width(column) * 8))


def per_row(test: Callable[..., np.ndarray], *columns: Column) -> np.ndarray:
    """[rows]: whether a test of the columns, each as [rows, width], holds for every entry of a row."""
    passed = np.empty(len(columns[0]), bool)
    for rows in stretches(len(passed), width(columns[0]) * columns[0].dtype.itemsize):
        entries = test(*(own[rows].reshape(-1, width(own)) for own in columns))
        passed[rows] = entries.all() or entries.all(1)
    return passed


def joined(parts: Sequence[Column]) -> Lazy:
    """End to end."""
    edges = np.cumsum([0, *map(len, parts)])
    shape, dtype = parts[0].shape[1:], np.result_type(*{part.dtype for part in parts})

    def read(rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(edges[-1])
        values = np.empty((stop - start, *shape), dtype)
        for index in range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)):
            first, last = max(start, edges[index]), min(stop, edges[index + 1])
            values[first - start : last - start] = parts[index][first - edges[index] : last - edges[index]]
        return values

    return Lazy((int(edges[-1]), *shape), dtype, read)


def side_by_side(columns: Sequence[Column]) -> Lazy:
    """[rows, total width]."""
    return Lazy(
        (len(columns[0]), sum(map(width, columns))),
        np.result_type(*{column.dtype for column in columns}),
        lambda rows: np.concatenate([own[rows].reshape(-1, width(own)) for own in columns], 1),
    )


def taken(column: Column, rows: np.ndarray) -> Lazy:
    """These rows, in this order."""
    return Lazy((len(rows), *column.shape[1:]), column.dtype, lambda own: _take(column, rows[own]))


def _take(column: Column, rows: np.ndarray) -> np.ndarray:
    """Files are slow at single rows, so near ones are read as one stretch."""
    if isinstance(column, np.ndarray):
        # `take` is the faster, but would first copy the whole of an array that is not contiguous.
        return column.take(rows, 0) if column.flags.c_contiguous else column[rows]
    if not len(rows):
        return np.empty((0, *column.shape[1:]), column.dtype)
    order = np.argsort(rows, kind="stable")
    places = rows[order] * (width(column) * column.dtype.itemsize)
    apart = (np.diff(places) > _BYTES_SKIPPED) | (np.diff((places - places[0]) // BYTES_AT_ONCE) > 0)
    values = np.empty((len(rows), *column.shape[1:]), column.dtype)
    for near in np.split(order, np.flatnonzero(apart) + 1):
        first, last = rows[near[[0, -1]]]
        values[near] = column[first : last + 1][rows[near] - first]
    return values


@dataclass(frozen=True)
class Extent:
    """Of the finite values."""

    low: np.ndarray  # [width]
    high: np.ndarray
    whole: np.ndarray


def extent(column: Column) -> Extent:
    low, high = np.full(width(column), np.inf), np.full(width(column), -np.inf)
    whole = np.ones(width(column), bool)
    for chunk in chunks(column):
        values = chunk.reshape(-1, width(column))
        if not np.isfinite(values).all():
            values = np.where(np.isfinite(values), values, np.nan)
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
        whole &= ~(np.floor(values) < values).any(0)
    return Extent(low, high, whole)
