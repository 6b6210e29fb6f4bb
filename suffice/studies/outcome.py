"""Gathering a study's folder into `results.csv` and `report.html`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from suffice import storage
from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.comparison import Comparison, comparisons
from suffice.analysis.exact.plates import Gallery, Plate
from suffice.analysis.figures import Exhibits
from suffice.analysis.models import Models
from suffice.analysis.page import render_page
from suffice.analysis.regrets import Regrets
from suffice.data.summary import Coverage
from suffice.results import Results, Row
from suffice.rl.imagining import AGENT
from suffice.spaces import Label
from suffice.studies.cells import Cell
from suffice.studies.pipeline import EXHIBITS


@dataclass(frozen=True, repr=False)
class Outcome(Results):
    folder: Path
    failures: dict[str, str]
    """The cause for each cell that failed."""
    points: tuple[dict[str, Any], ...]
    """For each row, its settings from the grid."""
    loops: bool
    galleries: tuple[Gallery, ...]
    """Of an exact study."""

    def to_frame(self) -> pd.DataFrame:
        """With a column for each swept setting."""
        plain = [
            {key: str(own) if isinstance(own, list) else own for key, own in point.items()}
            for point in self.points
        ]
        return super().to_frame().join(pd.DataFrame(plain))

    @property
    def worlds(self) -> list[Comparison | Regrets | Gallery]:
        if self.galleries:
            return list(self.galleries)
        return [Regrets(each) if self.loops else each for each in comparisons(self.to_frame())]

    def to_json(self) -> dict[str, Any]:
        findings = {
            each.env: {name: each.finding(name) for name in each.representations} for each in self.worlds
        }
        bias = {each.env: Models(each).findings for each in self.worlds if isinstance(each, Comparison)}
        paths = {"results": str(self.folder / "results.csv"), "report": str(self.folder / "report.html")}
        rows = [row | point for row, point in zip(super().to_json()["rows"], self.points, strict=True)]
        return {**paths, "findings": findings, "models": bias, "failures": self.failures, "rows": rows}

    def __repr__(self) -> str:
        tables = [
            str(part)
            for each in self.worlds
            for part in ([each, Models(each)] if isinstance(each, Comparison) else [each])
        ]
        failures = [f"Failed: {cell}. {cause}\n" for cell, cause in self.failures.items()]
        written = f"Wrote {self.folder / 'results.csv'} and {self.folder / 'report.html'}\n"
        return "\n".join([*filter(None, tables), *failures, written])


def report(path: str | os.PathLike[str]) -> Outcome:
    """Write a study's table and page again from its cells. It needs no dataset and no plug-in."""
    folder = Path(path)
    with storage.reading(folder, "study") as manifest:
        study, cells = manifest["study"], [Cell(**cell) for cell in manifest["cells"]]
    failures: dict[str, str] = {}
    rows, exhibits = [], {cell.env: Exhibits() for cell in cells}
    agent = "" if study["exact"] else AGENT if study["loop"] else study["agent"]["name"]
    for cell in cells:
        if cell.folder(folder).exists():
            rows += [(row, cell.point) for row in _read_cell(cell, folder, exhibits[cell.env])]
            continue
        if failed := cell.failure(folder).exists():
            cause = cell.failure(folder).read_text(encoding="utf-8")
            failures[str(cell)] = f"{cause} (Log: {cell.log(Path())})"
        names: dict[str, Any] = {"env": cell.env, "representation": cell.representation, "seed": cell.seed}
        rows.append(
            (
                Row(
                    **names,
                    agent=agent,
                    metric="maximum" if study["exact"] else "return",
                    value=None,
                    status="failed" if failed else "unfinished",
                ),
                cell.point,
            )
        )

    own, points = zip(*rows, strict=True)
    galleries = (
        Gallery(env, list(shown.plates.values())) for env, shown in exhibits.items() if study["exact"]
    )
    outcome = Outcome(own, folder, failures, points, bool(study["loop"]), tuple(galleries))
    storage.write_text(folder / "results.csv", outcome.to_csv())
    page = render_page(
        "report",
        study["title"],
        study=study,
        versions=manifest["versions"],
        comparisons=outcome.worlds,
        exhibits=exhibits,
        failures=failures,
    )
    storage.write_text(folder / "report.html", page)
    return outcome


def _read_cell(cell: Cell, study: Path, exhibits: Exhibits) -> list[Row]:
    """The cell's rows. The first seed of each representation also supplies the pictures."""
    with storage.reading(cell.folder(study), "cell") as manifest:
        arrays = storage.read_arrays(cell.folder(study) / EXHIBITS)
        if exhibits.frames is None:
            exhibits.frames = arrays.get("frames")
        if "beliefs" in arrays:
            exhibits.beliefs.setdefault(cell.representation, arrays["beliefs"])
        if "plate" in manifest:
            exhibits.plates.setdefault(cell.representation, Plate(**manifest["plate"]))
        pairs = [
            Aliased(**own, observations=arrays[f"aliased {index}"])
            for index, own in enumerate(manifest["aliased"])
        ]
        exhibits.aliased.setdefault(cell.representation, pairs)
        for index, (name, own) in enumerate(manifest["labels"].items()):
            exhibits.coverage.setdefault(Label(**own["label"]), Coverage(**own["coverage"]))
            exhibits.decoded.setdefault(cell.representation, {}).setdefault(name, arrays[f"decoded {index}"])
        return [Row(**row) for row in manifest["rows"]]
