"""Any layout seen as one table: a checked column for each key, with its rows end to end."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from suffice.data import keys
from suffice.data.columns import Column, held, joined, nbytes, taken, width
from suffice.data.importing import frames
from suffice.data.reading import Reading, option
from suffice.data.sources.base import Arrays, Source, Unreadable
from suffice.errors import SufficeError

MOST_ROWS, MOST_ROW_BYTES = 10**9, 2**28
_BYTES_HELD = 2**29


@dataclass
class Table:
    """A block is a group, a row of a padded array, or the whole of a flat layout."""

    source: Source
    reading: Reading
    groups: dict[str, Arrays]
    roles: keys.Roles
    holds: Literal["everything", "episode", "stream"]
    """What a block is. A stream is one world's steps, across its resets."""
    notes: list[str] = field(default_factory=list)
    """What the import decided or left out, for the summary."""
    lengths: np.ndarray | None = None
    """The steps in each block of a padded layout, whose arrays come already joined, as one group."""
    order: np.ndarray | None = None
    """The source's row for each row, if they had to be sorted."""
    lossy: bool = False
    _columns: dict[str, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keys = list(dict.fromkeys(key for group in self.groups.values() for key in group))
        counts = [len(part) for part in self._parts(self.roles["actions"][0])]
        self.sizes = np.array(counts) if self.lengths is None else self.lengths
        self.steps = int(self.sizes.sum())
        if not self.steps:
            raise SufficeError(
                f"It is empty: {self.roles['actions'][0]} has no rows, so there is no episode."
            )
        if self.steps > MOST_ROWS:
            raise SufficeError(f"Its size, {self.steps:,} rows, is over {MOST_ROWS:,}. Import a part of it.")

    def column(self, key: str) -> Column:
        if key not in self._columns:
            parts = self._parts(key)
            if len(parts) > 1:
                self._require_even(key, parts)
            column = parts[0] if len(parts) == 1 else joined([part for part in parts if len(part)] or parts)
            in_memory = sum(own.nbytes for own in self._columns.values() if isinstance(own, np.ndarray))
            self._columns[key] = held(column) if in_memory < _BYTES_HELD else column
        column = self._columns[key]
        return taken(column, self.order) if self.order is not None and len(column) == self.steps else column

    def values(self, role: str, *counts: int) -> np.ndarray | None:
        """A role with one number a row, if it is there. With `counts`, it must have one of those lengths."""
        if not self.roles[role]:
            return None
        key = self.roles[role][0]
        column = self.column(key)
        if width(column) != 1:
            raise SufficeError(
                f"{key} is {list(column.shape)}, but {role} needs one number a row. "
                f"Choose with {option(f'{role}=KEY')}, or leave it out with {role}=none."
            )
        if counts:
            self.require_rows(key, *counts)
        return column[:].reshape(-1)

    def flags(self, role: str, *counts: int) -> np.ndarray | None:
        values = self.values(role, *counts)
        return None if values is None else as_flags(self.roles[role][0], role, values)

    def require_rows(self, key: str, *counts: int) -> None:
        if (count := len(self.column(key))) not in counts:
            raise SufficeError(
                f"The lengths differ: {key} has {count:,} rows, and {self.roles['actions'][0]} has "
                f"{self.steps:,}. Save one row a step; observations and labels may have one more an episode."
            )

    def _parts(self, key: str) -> list[Column]:
        parts = []
        for name, group in self.groups.items():
            part = readable(f"{name}/{key}".lstrip("/"), group.get(key))
            if not part.shape:
                if key in self.roles["actions"] + self.roles["observations"]:
                    raise SufficeError(
                        f"{name}/{key} is one value. It needs a row for each step.".lstrip("/")
                    )
                part = np.reshape(part[()], 1)
            if encoding := frames.encoding(part):
                part = frames.decoded(key, part)
                self.lossy |= encoding == "JPEG" and key in self.roles["observations"]
            if part.dtype.kind in "OSU" and key in self.roles["episode"] + self.roles["world"]:
                part = first_seen(part[:].astype(str))
            parts.append(self._numeric(key, part))
        return parts

    def _numeric(self, key: str, part: Column) -> Column:
        if part.dtype.kind not in "biuf":
            kind = "objects or text" if part.dtype.kind in "OSU" else str(part.dtype)
            raise SufficeError(
                f"{key} holds {kind}, not numbers. Save it as numbers, or select other keys, "
                f"as with {option('observations=KEY,KEY')}."
            )
        if len(part) and not 0 < nbytes(part) // len(part) <= MOST_ROW_BYTES:
            raise SufficeError(
                f"{key} is {list(part.shape)}: a row is empty, or its size is over "
                f"{MOST_ROW_BYTES >> 20} MB. Save one row a step."
            )
        return part

    def _require_even(self, key: str, parts: list[Column]) -> None:
        """Totals could agree while one episode's extra row shifts all that follow."""
        counts = np.array([len(part) for part in parts])
        filled = [part for part in parts if len(part)]
        surplus = counts - self.sizes
        for name, part, size, own in zip(self.groups, parts, self.sizes, surplus, strict=True):
            if len(part) and part.shape[1:] != filled[0].shape[1:]:
                raise SufficeError(
                    f"{key} changes shape from {list(filled[0].shape[1:])} to {list(part.shape[1:])} in "
                    f"episode {name}. Give it one shape throughout."
                )
            if (own != surplus[0] or own not in (0, 1)) and counts.max() > 1:
                raise SufficeError(
                    f"The lengths differ in episode {name}: {key} has {len(part):,} rows for {size:,} "
                    "actions. Save as many rows as actions in every episode, or one more in every episode."
                )


def readable(key: str, array: Column | Unreadable | None) -> Column:
    if array is None:
        raise SufficeError(f"{key} is missing, though other episodes have it. Save it in each of them.")
    if isinstance(array, Unreadable):
        raise SufficeError(f"{key} {array.cause}.")
    return array


def as_flags(key: str, role: str, values: np.ndarray) -> np.ndarray:
    """A blank is not set."""
    odd = (values != 0) & (values != 1) & (values == values)
    if odd.any():
        raise SufficeError(
            f"{key} holds {values[odd][0]}, but flags are 0 or 1. "
            f"Choose with {option(f'{role}=KEY')}, or leave it out with {role}=none."
        )
    return np.asarray(values == 1)


def first_seen(names: np.ndarray) -> np.ndarray:
    """For each entry, where its value first occurs."""
    _, first, inverse = np.unique(names, return_index=True, return_inverse=True)
    return first[inverse]
