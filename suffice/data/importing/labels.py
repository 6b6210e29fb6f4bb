"""The labels of a table: one for each column of each key."""

from dataclasses import dataclass

import numpy as np

from suffice.data import keys
from suffice.data.columns import Column, Lazy, chunks, extent, side_by_side, width
from suffice.data.importing.pairs import Pairs
from suffice.data.reading import option
from suffice.errors import SufficeError
from suffice.spaces import Label

_FEW_VALUES, _MOST_VALUES, _WIDEST_FOUND, _WIDEST = 16, 1024, 256, 4096


@dataclass(frozen=True)
class Labelled:
    keys: list[str]
    labels: list[Label]
    values: Column
    """float32 [rows, labels]; NaN where a label is not visible."""


def labels(pairs: Pairs) -> Labelled:
    table, reading = pairs.table, pairs.table.reading
    found = [key for key in table.roles["labels"] if key not in map(_mask_key, table.roles["labels"])]
    columns = {key: _aligned(pairs, key) for key in found if _is_usable(pairs, key)}
    if not columns:
        return Labelled([], [], np.empty((len(pairs.rows) + len(pairs.closing), 0), np.float32))
    categorical, continuous = (
        keys.select(own or (), columns) for own in (reading.categorical, reading.continuous)
    )
    described: list[Label] = []
    coded = {}
    for key, column in columns.items():
        stored = table.column(key)
        counts = np.full(width(column), stored.dtype.kind in "biu")
        if not table.source.typed:
            seen = extent(column)
            counts = seen.whole & (seen.low >= 0)
        most = _MOST_VALUES if key in categorical else _FEW_VALUES
        wanted = (counts | (key in categorical)) & (key not in continuous)
        for index, values in enumerate(_distinct(column, wanted, most)):
            name = f"{key}[{index}]" if width(column) > 1 else key
            if values is None and key in categorical:
                raise SufficeError(f"{name} has over {most:,} values, too many to be categorical.")
            if values is not None and np.isin(values, np.arange(most)).all():
                values = np.arange(max(values[-1] + 1, 2 * (stored.dtype == bool)))
            elif values is not None:
                coded[len(described)] = values
                table.notes.append(
                    f"The classes of {name} are its values {keys.listed(f'{v:g}' for v in values)}."
                )
            described.append(Label(name=name, classes=None if values is None else len(values)))
    together = side_by_side(list(columns.values()))

    def read(rows: slice) -> np.ndarray:
        stored = together[rows]
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32)
        values[np.isinf(values)] = np.nan
        for index, classes in coded.items():
            values[:, index] = np.where(
                np.isnan(values[:, index]), np.nan, classes.searchsorted(stored[:, index])
            )
        return values

    return Labelled(list(columns), described, Lazy(together.shape, np.dtype(np.float32), read))


def _mask_key(key: str) -> str:
    """Gymnasium's vector infos hold 0 where an entry is missing, and say so in `_name`."""
    group, slash, name = key.rpartition("/")
    return f"{group}{slash}_{name}"


def _is_usable(pairs: Pairs, key: str) -> bool:
    """A key that was only found by its spelling is left out if it cannot be a label."""
    table, selected = pairs.table, pairs.table.reading.labels is not None
    blocks = int(pairs.ends.block[-1]) + 1 if table.holds == "everything" else len(table.sizes)
    try:
        column, most = table.column(key), _WIDEST if selected else _WIDEST_FOUND
        if width(column) > most:
            raise SufficeError(
                f"{key} has {width(column):,} columns, over the limit of {most:,} for a label."
            )
        if len(column) < table.steps and len(column) <= blocks:
            raise SufficeError(f"{key} has no row for each step. Repeat it for each.")
    except SufficeError as error:
        if selected:
            raise
        table.notes.append(f"Not a label: {str(error).partition('. ')[0].rstrip('.')}.")
        return False
    table.require_rows(key, table.steps, table.steps + blocks)
    return True


def _aligned(pairs: Pairs, key: str) -> Column:
    table = pairs.table
    column, when = table.column(key), table.reading.label_rows
    later = keys.successors([key], table.keys).get(key)
    observed = len(table.column(table.roles["observations"][0]))
    # An info comes with a step's result, except in D4RL, which stores qpos before the step.
    is_info = keys.plain(key).startswith("info") and "infos/qpos" not in table.keys
    unclear = len(column) < observed or (
        is_info and len(column) == table.steps and pairs.ends.rows == "steps"
    )
    if unclear and not (when or later):
        raise SufficeError(
            f"{key} has T rows for T + 1 states. Give {option('label_rows=after')} if each came with a "
            "step's result, as infos do, or label_rows=before if it describes where the step began; or leave "
            "labels out with labels=none."
        )
    if later:
        table.require_rows(later, len(column))
    values = pairs.states(
        column, table.column(later) if later else None, lagged=when == "after" and not later
    )
    if _mask_key(key) not in table.keys:
        return values
    shown = pairs.states(table.column(_mask_key(key)), lagged=when == "after")
    return Lazy(
        values.shape, np.dtype(float), lambda rows: np.where(shown[rows] == 1, values[rows].T, np.nan).T
    )


def _distinct(column: Column, wanted: np.ndarray, most: int) -> list[np.ndarray | None]:
    """The sorted values of each wanted column, if it has some and no more than `most`."""
    found = {int(index): np.empty(0) for index in np.flatnonzero(wanted)}
    for chunk in chunks(column) if found else ():
        values = chunk.reshape(-1, width(column))
        found = {at: np.union1d(own, values[np.isfinite(values[:, at]), at]) for at, own in found.items()}
        found = {at: own for at, own in found.items() if len(own) <= most}
    return [found[index] if len(found.get(index, ())) else None for index in range(width(column))]
