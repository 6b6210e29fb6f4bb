"""A study's results as comparisons: one for each world, agent and point of the sweep."""

from functools import cached_property
from typing import Any

from suffice import storage
from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.controllers.policy_values import PolicyValues
from suffice.analysis.exact.plates import Gallery, Plate
from suffice.analysis.planning.agents import Agents, agents
from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.exhibits import Exhibits
from suffice.analysis.reports.summary import Statistic, Summary
from suffice.analysis.state_space.models import Models
from suffice.analysis.state_space.regrets import regrets
from suffice.data.summary import Coverage
from suffice.spaces import Label
from suffice.studies.outcome import Outcome, plain
from suffice.studies.stages import EXHIBITS, Cell


class Sections:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.mode = outcome, outcome.manifest["mode"]
        several = len({cell.agent for cell in outcome.cells} - {""}) > 1
        groups: dict[tuple[str, str, str], list[int]] = {}
        for index, cell in enumerate(outcome.cells):
            groups.setdefault((cell.env, repr(cell.point), cell.agent), []).append(index)
        self.cells: dict[Comparison, list[Cell]] = {}
        for indices in groups.values():
            [first, *_] = cells = [outcome.cells[index] for index in indices]
            point = {key: plain(value) for key, value in first.point.items()}
            point |= {"agent": first.agent} if several and first.agent else {}
            rows = [row for index in indices for block in outcome.blocks[index].values() for row in block]
            self.cells[Comparison(first.env, rows, point, first.agent)] = cells
        self.comparisons = list(self.cells)

    @cached_property
    def all(self) -> list[Any]:
        """What the report has a section for."""
        if self.mode == "exact":
            return [Gallery(own.title, list(self.exhibits(own).plates.values())) for own in self.comparisons]
        if self.mode == "controller":
            return list(map(PolicyValues, self.comparisons))
        if self.mode == "loop":
            return regrets(self.comparisons)
        return self.comparisons

    @cached_property
    def agents(self) -> list[Agents]:
        return agents(self.comparisons) if self.mode == "offline" else []

    @property
    def texts(self) -> list[str]:
        if self.mode != "offline":
            return list(map(str, self.all))
        texts = [text for own in self.comparisons for text in (str(Summary(own)), str(Models(own))) if text]
        return texts + list(map(str, self.agents))

    @property
    def statistics(self) -> tuple[list[str], list[tuple[Any, ...]]]:
        """A header, and its rows."""
        rows = [
            (first.env, first.agent, *found, *map(plain, first.point.values()))
            for comparison, [first, *_] in self.cells.items()
            for found in Summary(comparison).statistics()
        ]
        return ["env", "agent", *Statistic._fields, *self.outcome.cells[0].point], rows

    def to_json(self) -> dict[str, Any]:
        header, rows = self.statistics
        return {
            "findings": {
                own.title: {name: own.finding(name) for name in own.representations} for own in self.all
            },
            "models": {own.title: Models(own).findings for own in self.all if isinstance(own, Comparison)},
            "statistics": [dict(zip(header, row, strict=True)) for row in rows],
        }

    def exhibits(self, comparison: Comparison) -> Exhibits:
        """The first seed of each representation supplies the pictures."""
        found, outcome, firsts = Exhibits(), self.outcome, dict[tuple[str, int], str]()
        for cell in self.cells[comparison]:
            for place, stage in enumerate(cell.stages):
                if stage in outcome.finished:
                    firsts.setdefault((cell.representation, place), stage)
        for (name, _), stage in firsts.items():
            notes, path = outcome.stage(stage), outcome.folder / stage / EXHIBITS
            arrays = storage.read_arrays(path) if EXHIBITS in notes["parts"] else {}
            if found.frames is None:
                found.frames = arrays.get("frames")
            if "beliefs" in arrays:
                found.beliefs[name] = arrays["beliefs"]
            if "plate" in notes:
                found.plates[name] = Plate(**notes["plate"])
            for index, own in enumerate(notes.get("aliased", ())):
                found.aliased.setdefault(name, []).append(
                    Aliased(**own, observations=arrays[f"aliased {index}"])
                )
            for index, own in enumerate(notes.get("labels", ())):
                found.coverage.setdefault(Label(**own["label"]), Coverage(**own["coverage"]))
                found.decoded.setdefault(name, {})[own["label"]["name"]] = arrays[f"decoded {index}"]
        return found
