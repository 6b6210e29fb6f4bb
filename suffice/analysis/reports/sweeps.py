"""Comparisons that differ in one setting, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from suffice.analysis.reports.comparison import Comparison, titled
from suffice.analysis.reports.summary import Summary, spelled
from suffice.analysis.reports.tables import Table


@dataclass(frozen=True)
class Sweep:
    setting: str
    comparisons: Sequence[Comparison]

    @property
    def first(self) -> Comparison:
        return self.comparisons[0]

    @property
    def title(self) -> str:
        return f"{titled(self.first.env, _without(self.first, self.setting))}, against {self.setting}"

    @property
    def settings(self) -> list[Any]:
        return [own.point[self.setting] for own in self.comparisons]

    @cached_property
    def figures(self) -> dict[tuple[str, str], str]:
        """No agent changes what an encoder keeps, so a sweep of its settings leaves the probes out."""
        every = {key: title for own in self.comparisons for key, title in Summary(own).figures.items()}
        of_agent = self.setting.partition(".")[0] == "agent"
        return {key: title for key, title in every.items() if key[0] == "return" or not of_agent}

    def values(self, representation: str, figure: tuple[str, str]) -> np.ndarray:
        """[settings, seeds]"""
        return np.array([own.values(representation, *figure) for own in self.comparisons])

    @property
    def table(self) -> Table:
        rows = [
            (name, str(setting), *(spelled(own.values(name, *figure), figure[0]) for figure in self.figures))
            for name in self.first.representations
            for setting, own in zip(self.settings, self.comparisons, strict=True)
        ]
        return Table("Sweep", ("representation", self.setting, *self.figures.values()), rows)


def sweeps(comparisons: Sequence[Comparison]) -> list[Sweep]:
    """One for each setting, in each world and at each value of the other settings. None is averaged away.

    Agents have a section of their own.
    """
    lines: dict[tuple[str, str, str], list[Comparison]] = {}
    for setting in dict.fromkeys(key for own in comparisons for key in own.point if key != "agent"):
        for own in (each for each in comparisons if setting in each.point):
            lines.setdefault((setting, own.env, repr(_without(own, setting))), []).append(own)
    found = (Sweep(setting, line) for (setting, *_), line in lines.items() if len(line) > 1)
    return [sweep for sweep in found if sweep.figures]


def _without(comparison: Comparison, setting: str) -> dict[str, Any]:
    return {key: value for key, value in comparison.point.items() if key != setting}
