"""The actions of a table, and their space: given, declared, or else the one that they fill."""

import numpy as np

from suffice.data.columns import Extent, Lazy, extent, side_by_side, width
from suffice.data.importing.pairs import Pairs
from suffice.data.importing.table import Table
from suffice.data.reading import option
from suffice.errors import SufficeError
from suffice.observations import MOST_CLASSES
from suffice.spaces import Actions, Continuous, Discrete

_MOST_UNDECLARED = 1024


def actions(pairs: Pairs) -> tuple[Lazy, Actions]:
    table, keys = pairs.table, pairs.table.roles["actions"]
    column = side_by_side([pairs.steps(table.column(key)) for key in keys])
    seen = extent(column)
    if classes := _classes(table, seen, column.dtype.kind in "biu"):
        if not (
            width(column) == 1 and seen.whole[0] and classes[0] <= seen.low[0] <= seen.high[0] <= classes[-1]
        ):
            raise SufficeError(
                f"{keys[0]} is not one whole number from {classes[0]} to {classes[-1]} in each row. Give the "
                f"right {option('action_count=N')}, or action_bounds=LOW,HIGH for continuous actions."
            )
        if len(classes) > MOST_CLASSES:
            raise SufficeError(f"{len(classes):,} actions is over the limit of {MOST_CLASSES:,}.")
        if classes[0]:
            table.notes.append(f"Action 0 is the source's {classes[0]}.")
        numbered = Lazy(
            (len(column),), np.dtype(np.int32), lambda rows: column[rows][:, 0].astype(np.int32) - classes[0]
        )
        return numbered, Discrete(count=len(classes))
    low, high = _bounds(table, seen)
    floats = Lazy(column.shape, np.dtype(np.float32), lambda rows: column[rows].astype(np.float32))
    return floats, Continuous(low=low.tolist(), high=high.tolist())


def _classes(table: Table, seen: Extent, integer: bool) -> range | None:
    reading, declared = table.reading, table.source.spaces.get(table.roles["actions"][0])
    if reading.action_count or reading.action_bounds:
        return range(reading.action_count) if reading.action_count else None
    if len(seen.low) > 1:
        return None
    if declared:
        return range(int(declared.low), int(declared.low) + declared.classes) if declared.classes else None
    low, high = int(min(seen.low[0], 0)), int(seen.high[0])
    if seen.whole[0] and (integer or low == 0) and high - low < _MOST_UNDECLARED:
        table.notes.append(f"The number of actions is as observed; set it with {option('action_count=N')}.")
        return range(low, high + 1)
    return None


def _bounds(table: Table, seen: Extent) -> tuple[np.ndarray, np.ndarray]:
    declared = table.source.bounds if table.roles["actions"] == ["actions"] else None
    if stated := table.reading.action_bounds or declared:
        low, high = (np.resize(np.array(end, float), len(seen.low)) for end in stated)
        if table.reading.action_bounds or (np.isfinite(high - low) & (low < high)).all():
            if (seen.low < low - 1e-6).any() or (seen.high > high + 1e-6).any():
                table.notes.append("Some actions lie outside their bounds, and are kept as they are.")
            return low, high
    table.notes.append(f"Action bounds are as observed; set them with {option('action_bounds=LOW,HIGH')}.")
    if -1 <= seen.low.min() < -0.9 and 0.9 < seen.high.max() <= 1:
        return np.full_like(seen.low, -1), np.full_like(seen.high, 1)
    constant = (seen.low.astype(np.float32) == seen.high.astype(np.float32)) * np.maximum(1, np.abs(seen.low))
    low, high = np.array([seen.low - constant, seen.high + constant], np.float32).astype(str).astype(float)
    return low, high
