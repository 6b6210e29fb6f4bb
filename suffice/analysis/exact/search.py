"""Looking through random small MDPs for one on which an objective has an insufficient maximiser."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from suffice import progress, seeds
from suffice.analysis.exact.joint import Process
from suffice.analysis.exact.objectives import ExactObjective, named_objectives
from suffice.analysis.exact.plates import Gallery, Plate
from suffice.analysis.exact.survey import Landscape, Survey, exact, maximisers
from suffice.analysis.reports.reported import Reported
from suffice.envs.mdp import FORMULAS, MDP, Convention, is_connected, sampling
from suffice.envs.small_worlds import from_successors
from suffice.results import labelled, measured
from suffice.settings import Settings


class Search(Settings):
    rewards: Convention = "next-state"
    states: int = Field(default=6, ge=2, le=9)
    """The most that are tried."""
    actions: int = Field(default=2, ge=2, le=8)
    tries: PositiveInt = 1500
    """For each number of states."""

    def draw(self, states: int, random: np.random.Generator) -> MDP:
        """Chances are whole halves, so that no near tie passes for one. Half have a duplicate state."""
        while True:
            edges = random.integers(states, size=(states, self.actions, 2))
            certain = random.random(edges.shape[:2]) < (1 if random.random() < 0.5 else 0.5)
            edges[certain, 1] = edges[certain, 0]
            if random.random() < 0.5:
                edges[0] = edges[1]
            if len(np.unique(edges)) == states and is_connected(from_successors(edges).sum(1) > 0):
                break
        rewards = random.integers(2, size=edges.shape[: 1 if self.rewards == "next-state" else 2])
        return MDP(from_successors(edges), rewards, name="found")


@dataclass(frozen=True, repr=False)
class Counterexamples(Reported):
    objective: str
    search: Search
    tried: int
    smallest: Survey | None
    """The smallest MDP found on which a maximiser is not Q*-sufficient."""
    costly: Survey | None
    """The smallest on which one is not π*-sufficient either, and so loses return. It may be the same."""

    @property
    def finding(self) -> str:
        scope = f"{self.tried:,} random MDPs with rewards {FORMULAS[self.search.rewards]}"
        if not self.smallest:
            return (
                f"no counterexample among {scope}, of up to {self.search.states} states. That is not a proof."
            )
        cost = (
            f"the smallest that loses return has {self.costly.mdp.states}"
            if self.costly
            else "none loses return"
        )
        return (
            f"among {scope}, the smallest counterexample has {self.smallest.mdp.states} states, and {cost}."
        )

    @property
    def found(self) -> dict[str, Survey]:
        return {name: own for name, own in (("smallest", self.smallest), ("costly", self.costly)) if own}

    @property
    def gallery(self) -> Gallery:
        """It shows the counterexample that loses return, if there is one."""
        setting = f"Random MDPs with rewards {FORMULAS[self.search.rewards]}. Each objective has its own."
        shown = self.costly or self.smallest
        plate = shown.gallery.plates[0] if shown else Plate(name=self.objective, setting="", finding="")
        return Gallery("search", [plate.changed(setting=setting, finding=self.finding)])

    def page(self) -> dict[str, Any]:
        return {"template": "exact", "title": f"A counterexample for {self.objective}", "c": self.gallery}

    def write_extras(self, folder: Path) -> None:
        for name, survey in self.found.items():
            np.savez(folder / f"{name}.npz", **survey.mdp.arrays)

    def to_json(self) -> dict[str, Any]:
        found = {
            name: own.to_json()
            | {"tables": {key: np.asarray(table).tolist() for key, table in own.mdp.arrays.items()}}
            for name, own in self.found.items()
        }
        summary = {"objective": self.objective, "tried": self.tried, "smallest": None, "costly": None}
        return summary | found | super().to_json()

    def __repr__(self) -> str:
        lines = [f"{self.objective}: {self.finding}"]
        for survey in {id(own): own for own in self.found.values()}.values():
            maxima = survey.objectives[self.objective]
            lines += ["", f"With rewards {survey.mdp.rewards.astype(int).tolist()}, and actions that lead"]
            for state, rows in enumerate(survey.mdp.transitions):
                successors = (" or ".join(map(str, np.flatnonzero(row))) for row in rows)
                lines.append(f"  from {state} to {'; '.join(successors)}")
            lines += [f"it is {maxima.finding}", str(maxima.witness)]
        return "\n".join([*lines, ""])


def counterexample(objective: ExactObjective | str, *, seed: int = 0, **settings: Any) -> Counterexamples:
    """Search from 2 states up, under uniform actions and their stationary distribution, with full support.

    `settings` are the fields of `Search`. Of MDPs with as many states, the one with the fewest edges wins.
    """
    search, named = Search(**settings), named_objectives([objective])
    [name], random, tried = named, seeds.generator(seed, "counterexamples"), 0
    found: dict[bool, list[MDP]] = {False: [], True: []}
    with progress.track(f"searching under {name}", (search.states - 1) * search.tries) as report:
        for states in range(2, search.states + 1):
            for _ in range(search.tries):
                mdp = search.draw(states, random)
                landscape = Landscape(Process(mdp, sampling(mdp)))
                if (failing := maximisers(landscape.values(named)[name]) & landscape.insufficient).any():
                    found[landscape.plainest(failing)[1]].append(mdp)
                report(tried := tried + 1)
            if found[True]:
                break

    def simplest(mdps: list[MDP]) -> Survey | None:
        def size(mdp: MDP) -> tuple[int, ...]:
            return mdp.states, *(int(np.count_nonzero(table)) for table in (mdp.transitions, mdp.rewards))

        return exact(min(mdps, key=size), [objective]) if mdps else None

    costly = simplest(found[True])
    fewest = costly.mdp.states if costly else np.inf
    smallest = simplest([mdp for mdp in found[False] if mdp.states < fewest]) or costly
    rows = [
        measured("counterexample_states", own.mdp.states if own else np.nan, target=target)
        for target, own in (("Q*", smallest), ("π*", costly))
    ]
    rows.append(measured("mdps_tried", tried))
    return Counterexamples(labelled(rows, seed, representation=name), name, search, tried, smallest, costly)
