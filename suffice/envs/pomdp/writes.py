"""A table given as writes with wildcards, where the last write to a cell wins."""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property

import numpy as np

ANY = -1


class Writes:
    """Nothing is expanded until it is asked for, so a wildcard costs only the cells that it keeps.

    A key holds one digit for each axis: 0 for the wildcard, or else the index plus one.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._strides = [math.prod(size + 1 for size in shape[axis + 1 :]) for axis in range(len(shape))]
        self._keys, self.values, self.lines = array("q"), array("d"), array("q")
        self.add((), 0, 0)

    def add(self, indices: Sequence[int], value: float, line: int) -> None:
        """Axes after the given ones are wildcards."""
        self._keys.append(self._key(indices))
        self.values.append(value)
        self.lines.append(line)

    def latest(self, indices: Sequence[np.ndarray | int]) -> np.ndarray:
        """The number of the write that decides each of these cells."""
        return self._latest(np.asarray(self._key(indices)))

    def names(self, axis: int) -> bool:
        """Whether any write singles out an index of this axis."""
        return bool(self._digit(np.asarray(self._keys), axis).any())

    def cells(self, most: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The indices and the values of the cells that are not zero.

        Wildcards expand an axis at a time, and whatever a later write covers is dropped in between.
        Raises `OverflowError` with the line at fault where that takes more than `most` cells.
        """
        writes = np.flatnonzero(self.values)
        keys = np.asarray(self._keys)[writes]
        for axis, size in enumerate(self.shape):
            keys, writes = self._standing(keys, writes)
            wild = self._digit(keys, axis) == 0
            if wild.sum() * (size - 1) + len(keys) > most:
                raise OverflowError(self.lines[np.bincount(writes, 1 + wild * size).argmax()])
            spread = keys[wild, None] + self._strides[axis] * np.arange(1, size + 1)
            keys = np.concatenate([keys[~wild], spread.ravel()])
            writes = np.concatenate([writes[~wild], np.repeat(writes[wild], size)])
        keys, writes = self._standing(keys, writes)
        return [self._digit(keys, axis) - 1 for axis in range(len(self.shape))], np.take(self.values, writes)

    def _standing(self, keys: np.ndarray, writes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = self._latest(keys) == writes
        return keys[kept], writes[kept]

    def _latest(self, keys: np.ndarray) -> np.ndarray:
        known, last, patterns = self._index
        found = np.zeros(keys.shape, int)
        for axes in patterns:
            covering = sum((self._digit(keys, axis) * self._strides[axis] for axis in axes), 0 * keys)
            place = np.searchsorted(known, covering, side="right") - 1
            found = np.maximum(found, np.where(known[place] == covering, last[place], 0))
        return found

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, list[list[int]]]:
        """The distinct keys, the last write of each, and every set of axes that some write names."""
        known, from_end = np.unique(np.asarray(self._keys)[::-1], return_index=True)
        axes = range(len(self.shape))
        codes = np.unique(sum((self._digit(known, axis) > 0) << axis for axis in axes))
        patterns = [[axis for axis in axes if code >> axis & 1] for code in codes]
        return known, len(self._keys) - 1 - from_end, patterns

    def _key(self, indices: Sequence[np.ndarray | int]) -> int:
        return sum((index + 1) * stride for index, stride in zip(indices, self._strides, strict=False))

    def _digit(self, keys: np.ndarray, axis: int) -> np.ndarray:
        return keys // self._strides[axis] % (self.shape[axis] + 1)
