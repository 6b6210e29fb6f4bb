"""The one tidy table that every result converts to, and its plain-text form."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Row:
    env: str = ""
    representation: str = ""
    agent: str = ""
    seed: int | None = None
    step: int | None = None
    """Empty for a final figure."""
    metric: str
    target: str = ""
    value: float | None
    """Empty unless `status` is "ok"."""
    unit: str = ""
    status: str = "ok"


COLUMNS = [field.name for field in fields(Row)]
_FORMULA = tuple("=+-@\t\r")


def measured(metric: str, value: float, **columns: Any) -> Row:
    """A row for a figure that may be undefined (NaN), such as the R² of a constant label."""
    if math.isnan(value):
        return Row(metric=metric, value=None, status="undefined", **columns)
    return Row(metric=metric, value=float(value), **columns)


def labelled(rows: Iterable[Row], seed: int, **columns: Any) -> tuple[Row, ...]:
    return tuple(replace(row, seed=int(seed), **columns) for row in rows)


def mean_and_error(metric: str, values: np.ndarray, **columns: Any) -> list[Row]:
    """The mean over episodes, and its standard error."""
    error = values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else math.nan
    return [measured(metric, values.mean(), **columns), measured(f"{metric}_error", error, **columns)]


def clustered_error(terms: np.ndarray, episodes: np.ndarray) -> float:
    """The standard error of their mean. The terms of one episode are not independent."""
    import numpy as np

    count, totals = len(np.unique(episodes)), np.bincount(episodes, terms - terms.mean())
    return math.sqrt((totals**2).sum() * count / (count - 1)) / len(terms) if count > 1 else math.nan


@dataclass(frozen=True, repr=False)
class Results:
    """Base of result records: they print as a table and convert to a pandas frame."""

    rows: tuple[Row, ...]

    def final(self, metric: str, target: str = "") -> float:
        """The one final figure with this metric and target; NaN if it is undefined."""
        found = [row for row in self.rows if (row.metric, row.target, row.step) == (metric, target, None)]
        if len(found) != 1:
            raise KeyError(f"{len(found)} final rows have metric '{metric}' and target '{target}'")
        return math.nan if found[0].value is None else found[0].value

    @property
    def columns(self) -> list[str]:
        return COLUMNS

    def records(self) -> Iterable[tuple[Any, ...]]:
        return map(attrgetter(*COLUMNS), self.rows)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.records(), columns=self.columns)
        return frame.astype({"seed": "Int64", "step": "Int64", "value": float})

    def to_csv(self) -> str:
        return csv_text(self.columns, self.records())

    def to_json(self) -> dict[str, Any]:
        return {"rows": [dict(zip(self.columns, own, strict=True)) for own in self.records()]}

    def __repr__(self) -> str:
        finals = (row for row in self.rows if row.step is None)
        cells = [
            (row.metric, row.target, number(row.value) if row.status == "ok" else row.status, row.unit)
            for row in finals
        ]
        return text_table(("metric", "target", "value", "unit"), cells)


def number(value: float | None, decimals: int = 2) -> str:
    """Never "-0.00"; a dash for a figure that does not exist."""
    return "-" if value is None or math.isnan(value) else f"{value:z.{decimals}f}"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row]
        for row in chain([header], rows)
    )
    return text.getvalue()


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(Text(title))
    for row in rows:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=1000, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()) + "\n"
