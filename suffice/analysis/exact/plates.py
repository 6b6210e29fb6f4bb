"""Exact findings as plain records, from which they are printed and drawn with no MDP at hand."""

from dataclasses import dataclass

import numpy as np

from suffice.analysis.exact.witnesses import Witness
from suffice.analysis.reports.tables import Table
from suffice.results import number
from suffice.settings import Settings

_MOST_DRAWN, _GRID = 12, 160


class Graph(Settings):
    """A witness, with every state of a small MDP, or else the likeliest successors of its own."""

    sentence: str
    blocks: dict[int, int]
    """Each drawn state's likeliest code."""
    edges: list[tuple[int, int, int, float]]
    """State, action, next state and chance."""
    rewards: dict[int, list[float]]
    q: dict[int, list[float]]
    """For the states of the witness."""

    @classmethod
    def of(cls, witness: Witness) -> Graph:
        transitions = witness.mdp.transitions
        priority = transitions[witness.states].max((0, 1))
        priority[witness.states] = 2
        drawn = np.sort(np.argsort(-priority, stable=True)[:_MOST_DRAWN])
        drawn = drawn[priority[drawn] > 0] if len(transitions) > _MOST_DRAWN else drawn
        among = transitions[drawn][..., drawn]
        return cls(
            sentence=str(witness),
            blocks={state: witness.codes[state].argmax() for state in drawn},
            edges=[(drawn[s], a, drawn[t], among[s, a, t]) for s, a, t in np.argwhere(among)],
            rewards={state: np.atleast_1d(witness.rewards[state]).tolist() for state in drawn},
            q=dict(zip(witness.states, witness.q.tolist(), strict=True)),
        )


class Plate(Settings):
    """One objective on one MDP."""

    name: str
    setting: str
    finding: str
    unit: str = ""
    figures: tuple[float, int, int, int] | None = None
    """The maximum, and the numbers of maximisers: all, insufficient, and insufficient for some reward."""
    points: tuple[tuple[float, float, bool, bool], ...] = ()
    """I(Z; S), the objective, and whether the partition is insufficient, and a maximiser."""
    graph: Graph | None = None


def distinct_points(*columns: np.ndarray) -> list[list[float]]:
    """The rows of `Plate.points`, without those that would be drawn on top of another."""
    cells = [((own - own.min()) / (np.ptp(own) or 1) * (_GRID - 1)).astype(int) for own in columns[:2]]
    shown = np.full((_GRID, _GRID, 2, 2), -1)
    shown[*cells, *(own.astype(int) for own in columns[2:])] = np.arange(len(columns[0]))
    return np.column_stack([own[shown[shown >= 0]] for own in columns]).tolist()


@dataclass(frozen=True)
class Gallery:
    """The plates of one MDP, or of one search."""

    title: str
    plates: list[Plate]

    @property
    def representations(self) -> list[str]:
        return [plate.name for plate in self.plates]

    def finding(self, name: str) -> str:
        return next(plate.finding for plate in self.plates if plate.name == name)

    @property
    def settings(self) -> list[str]:
        return list(dict.fromkeys(plate.setting for plate in self.plates if plate.setting))

    @property
    def table(self) -> Table:
        rows = [
            (own.name, f"{number(own.figures[0], 4)} {own.unit}", *(f"{n:,}" for n in own.figures[1:]))
            for own in self.plates
            if own.figures
        ]
        header = "objective", "maximum", "maximisers", "Q*-insufficient", "so for some reward"
        return Table("Maximisers", header, rows)

    @property
    def graphs(self) -> list[tuple[str, Graph]]:
        """Each distinct witness, with the objectives that it is one for."""
        graphs = {plate.graph.model_dump_json(): plate.graph for plate in self.plates if plate.graph}
        return [
            (", ".join(own.name for own in self.plates if own.graph == graph), graph)
            for graph in graphs.values()
        ]

    def __str__(self) -> str:
        findings = [f"{plate.name}: {plate.finding}" for plate in self.plates]
        witnesses = [f"\nWitness for {names}:\n{graph.sentence}" for names, graph in self.graphs]
        table = [self.table.text] if self.table.rows else []
        return "\n".join([*self.settings, "", *table, *findings, *witnesses, ""])
