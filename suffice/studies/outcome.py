"""A study's results, gathered from its finished stages."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suffice import storage
from suffice.results import COLUMNS, Results, Row
from suffice.studies.stages import Cell, Folder, kind_of

if TYPE_CHECKING:
    from suffice.studies.sections import Sections

_ACTING = ("agents", "imaginings", "loops")
_AGENTS = ("agents", "tunings", "audits")
"""The kinds of stage whose rows belong to the cell's agent. Its other rows hold for every agent."""


class Outcome(Results):
    """Rows are read when first asked for, so that a finished study of any size returns at once."""

    def __init__(self, folder: Path) -> None:
        with storage.reading(folder, "study") as manifest:
            self.cells = [Cell(**cell) for cell in manifest["cells"]]
        self.folder, self.manifest = folder, manifest
        self.finished, causes = Folder(folder).statuses(self.cells)
        self.failures = {str(cell): causes[cell.name] for cell in self.cells if cell.name in causes}
        """The cause for each cell that failed."""
        self._stages: dict[str, dict[str, Any]] = {}

    def stage(self, name: str) -> dict[str, Any]:
        """A finished stage's manifest."""
        if name not in self._stages:
            with storage.reading(self.folder / name, "stage") as manifest:
                self._stages[name] = manifest
        return self._stages[name]

    @cached_property
    def blocks(self) -> list[dict[str, list[Row]]]:
        """For each cell, the rows of each finished stage; and under its own name, why it lacks any."""
        return [
            {stage: self._rows(cell, stage) for stage in cell.stages if stage in self.finished}
            | self._lack(cell)
            for cell in self.cells
        ]

    @cached_property
    def _placed(self) -> list[tuple[Cell, list[Row]]]:
        """Cells that differ only in their agent share an encoder, whose rows come once."""
        placed: dict[tuple[Any, ...], tuple[Cell, list[Row]]] = {}
        for cell, blocks in zip(self.cells, self.blocks, strict=True):
            for stage, rows in blocks.items():
                if rows:
                    key = cell.env, cell.representation, repr(cell.point), stage, rows[0].agent, rows[0].seed
                    placed.setdefault(key, (cell, rows))
        return list(placed.values())

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(row for _, rows in self._placed for row in rows)

    @property
    def columns(self) -> list[str]:
        """With one for each swept setting."""
        return [*COLUMNS, *self.cells[0].point]

    def records(self) -> Iterable[tuple[Any, ...]]:
        fields = attrgetter(*COLUMNS)
        for cell, rows in self._placed:
            swept = tuple(map(plain, cell.point.values()))
            yield from (fields(row) + swept for row in rows)

    @cached_property
    def sections(self) -> Sections:
        # Pandas takes a while to import.
        from suffice.studies.sections import Sections

        return Sections(self)

    @property
    def comparisons(self) -> list[Any]:
        """One for each world, agent and point of the sweep."""
        return self.sections.all

    @cached_property
    def text(self) -> str:
        failures = [f"Failed: {cell}. {cause}\n" for cell, cause in self.failures.items()]
        return "\n".join([*self.sections.texts, *failures])

    def to_json(self) -> dict[str, Any]:
        paths = {"results": str(self.folder / "results.csv"), "report": str(self.folder / "report.html")}
        return paths | self.sections.to_json() | {"failures": self.failures} | super().to_json()

    def __repr__(self) -> str:
        return f"{self.text}\nWrote {self.folder / 'results.csv'} and {self.folder / 'report.html'}\n"

    def _rows(self, cell: Cell, stage: str) -> list[Row]:
        kind = kind_of(stage)
        named: dict[str, Any] = {"env": cell.env, "representation": cell.representation}
        named |= {"seed": None if kind == "tunings" else cell.seed} | (
            {"agent": cell.agent} if kind in _AGENTS else {}
        )
        return [Row(**row | named) for row in self.stage(stage)["rows"]]

    def _lack(self, cell: Cell) -> dict[str, list[Row]]:
        if not (missing := [stage for stage in cell.stages if stage not in self.finished]):
            return {}
        kind = kind_of(missing[-1])
        metric = "return" if kind in _ACTING else "maximum" if kind == "surveys" else kind
        status = "failed" if str(cell) in self.failures else "unfinished"
        names: dict[str, Any] = {
            name: getattr(cell, name) for name in ("env", "representation", "agent", "seed")
        }
        return {cell.name: [Row(**names, metric=metric, value=None, status=status)]}


def plain(setting: Any) -> Any:
    """A swept value as one cell of a table."""
    return "none" if setting is None else str(setting) if isinstance(setting, list | dict) else setting
