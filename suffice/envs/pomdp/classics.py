"""Three standard POMDPs. States, actions and observations are numbered as in the field's files."""

import numpy as np
from pydantic import Field

from suffice import registry
from suffice.envs.mdp import MDP
from suffice.envs.pomdp.model import POMDP, Names
from suffice.envs.pomdp.world import PartlyObserved


class LoadUnload(PartlyObserved):
    """Carry loads along a road, seeing only its two ends. Loading pays 1, and so does unloading.

    One bit of memory earns the most there is: 1 / (cells - 1) a step.
    """

    cells: int = Field(default=5, ge=3, le=1000)

    def tables(self) -> POMDP:
        last = self.cells - 1
        cell, empty = np.divmod(np.arange(2 * self.cells), 2)
        leaves_empty = np.select([cell == 0, cell == last], [0, 1], empty)
        following = 2 * np.clip(cell[:, None] + [1, -1], 0, last) + leaves_empty[:, None]
        rewards = np.repeat((leaves_empty != empty)[:, None], 2, axis=1)
        mdp = MDP(np.eye(len(cell))[following], rewards, 0.95, name=registry.spelled(self))
        states = tuple(f"{load}-{place}" for place in range(self.cells) for load in ("loaded", "empty"))
        names = Names(states, ("right", "left"), ("loading", "unloading", "travel"))
        return POMDP.hiding(mdp, np.eye(3)[np.select([cell == 0, cell == last], [0, 1], 2)], names)


class HeavenHellMaze(PartlyObserved):
    """Thrun's maze, here with `arm` = 2. Heaven (+1) and hell (-1) are cells 4 and 6, in random order.

    4 3 2 5 6     Every cell shows its number, except the last, which shows heaven's side.
        1         Acting in heaven or hell starts again from cell 0, with the sides drawn afresh.
        0         The best reward is 1 / (4 arm + 3) a step.
        7 8 9
    """

    arm: int = Field(default=2, ge=1, le=100)

    def tables(self) -> POMDP:
        arm, along = self.arm, range(self.arm + 1)
        places = [(0, y) for y in along] + [(side * x, arm) for side in (-1, 1) for x in along[1:]]
        places += [(x, -1) for x in along]
        cells, headings = len(places), ((0, 1), (0, -1), (1, 0), (-1, 0))
        cell_at = {place: cell for cell, place in enumerate(places)}
        steps = [[cell_at.get((x + dx, y + dy), cell_at[x, y]) for dx, dy in headings] for x, y in places]
        transitions = np.eye(2 * cells)[np.concatenate([steps, np.add(steps, cells)])]
        start, rewards = np.zeros(2 * cells), np.zeros((2 * cells, 4))
        start[[0, cells]] = 0.5
        exits = [2 * arm, 3 * arm, cells + 2 * arm, cells + 3 * arm]
        transitions[exits], rewards[exits] = start, [[1], [-1], [-1], [1]]
        mdp = MDP(transitions, rewards, 0.99, start=start, name=registry.spelled(self))
        names = Names(
            tuple(f"{side}-{cell}" for side in ("left", "right") for cell in range(cells)),
            ("N", "S", "E", "W"),
            (*(f"s{cell}" for cell in range(cells - 1)), "left", "right"),
        )
        return POMDP.hiding(mdp, np.eye(cells + 1)[[*range(cells), *range(cells - 1), cells]], names)


class Tiger(PartlyObserved):
    """Listening costs 1. One door pays 10 and the tiger's costs 100, and opening either starts again."""

    accuracy: float = Field(default=0.85, ge=0.5, le=1)
    """The chance of hearing the tiger on its true side."""

    def tables(self) -> POMDP:
        transitions, emissions = np.full((2, 2, 3, 2), 0.5)
        transitions[:, 0], emissions[:, 0] = np.eye(2), np.where(np.eye(2), self.accuracy, 1 - self.accuracy)
        mdp = MDP(transitions, np.array([[-1, -100, 10], [-1, 10, -100]]), 0.95, name=registry.spelled(self))
        names = Names(
            ("tiger-left", "tiger-right"), ("listen", "open-left", "open-right"), ("hear-left", "hear-right")
        )
        return POMDP.hiding(mdp, emissions, names)
