"""The transitions that a table holds, and the rows of each column that they use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suffice.data.columns import Column, Lazy, per_row, taken
from suffice.data.importing.boundaries import Boundaries
from suffice.data.importing.table import Table
from suffice.data.reading import option
from suffice.errors import SufficeError


@dataclass(frozen=True)
class Pairs:
    table: Table
    ends: Boundaries
    rows: np.ndarray
    """The row that each transition starts from."""

    @cached_property
    def closing(self) -> np.ndarray:
        """The positions in `rows` of the last transition of each episode that is kept."""
        return np.flatnonzero(np.append(np.diff(self.rows) > 1, True) | self.ends.last[self.rows])

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.closing, prepend=-1)

    @property
    def terminated(self) -> np.ndarray:
        """Only where the terminal step itself is kept: the step before it did not terminate."""
        return self.ends.terminal[self.rows[self.closing] + (self.ends.rows != "steps")]

    def steps(self, column: Column) -> Lazy:
        """One row for each transition, of actions or rewards."""
        return taken(column, self.rows + (self.ends.rows == "arrivals"))

    def states(self, column: Column, later: Column | None = None, lagged: bool = False) -> Lazy:
        """T + 1 rows for each episode, of observations or labels. Those that are not stored are NaN."""
        before, after = self._around(len(column), lagged)
        rows = np.insert(before, self.closing + 1, after[self.closing])
        if rows.max() < len(column):
            return taken(column, rows)
        dtype = np.result_type(column.dtype, np.float32 if later is None else later.dtype)

        def read(index: slice) -> np.ndarray:
            is_later, own = np.divmod(rows[index], len(column))
            values, places = taken(column, own)[:].astype(dtype, copy=False), np.flatnonzero(is_later)
            values[places] = np.nan if later is None else taken(later, own[places])[:]
            return values

        return Lazy((len(rows), *column.shape[1:]), dtype, read)

    def _around(self, count: int, lagged: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The rows before and after each transition. From `count` on, they are rows of next values."""
        rows, last = self.rows, self.ends.last
        if count > self.table.steps:
            return rows + self.ends.block[rows], rows + self.ends.block[rows] + 1
        if lagged:
            return np.where(last[rows - 1], count + rows, rows - 1), rows
        return rows, np.where(last[rows], count + rows, rows + 1)

    def finite(self) -> tuple[Pairs, dict[str, int]]:
        """Those that touch no NaN or infinity, and how many each key spoils. Padding is never looked at."""
        table, roles, sound, spoiled = self.table, self.table.roles, np.ones(len(self.rows), bool), {}
        following = dict(zip(roles["observations"], roles["next_observations"], strict=False))
        for key in roles["observations"] + roles["actions"] + roles["rewards"]:
            good = np.concatenate(
                [finite_rows(table.column(own)) for own in (key, following.get(key)) if own]
            )
            if good.all():
                continue
            if key in roles["observations"]:
                before, after = (good[own] for own in self._around(len(table.column(key))))
            else:
                before = after = self.steps(good)[:]
            if bad := int((~before | ~after).sum()):
                if table.reading.non_finite == "refuse":
                    first = int((before & after).argmin())
                    raise self._refusal(key, bad, first, bool(before[first]))
                sound, spoiled[key] = sound & before & after, bad
        return Pairs(table, self.ends, self.rows[sound]), spoiled

    def _refusal(self, key: str, count: int, first: int, is_after: bool) -> SufficeError:
        earlier = np.flatnonzero(self.ends.last[: self.rows[first]])
        step = self.rows[first] + is_after - (earlier[-1] + 1 if len(earlier) else 0)
        return SufficeError(
            f"{key} holds NaN, blank or infinite values, first in episode {len(earlier):,} at step {step:,} "
            f"(both from 0). Correct them, or drop the {count:,} transitions that touch them with "
            f"{option('non_finite=drop')}."
        )


def finite_rows(column: Column) -> np.ndarray:
    if column.dtype.kind != "f":
        return np.ones(len(column), bool)
    with np.errstate(over="ignore"):
        return per_row(lambda rows: np.isfinite(rows.astype(np.float32, copy=False)), column)
