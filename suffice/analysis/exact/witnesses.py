"""Merged states that a reward tells apart. States are merged if they can give the same code."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import scipy

from suffice.analysis.exact.best_policy import Loss, return_lost
from suffice.analysis.exact.partitions import TOLERANCE, same_futures, slack
from suffice.envs.mdp import MDP, Convention
from suffice.rl.dynamic_programming import q_star

_LISTED, _GOALS_TRIED = 8, 3


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """Proof that a representation is not Q*-sufficient; with `disagree`, not π*-sufficient either."""

    mdp: MDP
    codes: np.ndarray
    start: np.ndarray
    rewards: np.ndarray
    """That separate the states: [states], paid on entering, or [states, actions]."""
    states: list[int]
    q: np.ndarray
    """[states of the witness, actions]: their Q* under those rewards."""
    disagree: bool
    """Whether no action is optimal in all of them."""

    @cached_property
    def loss(self) -> Loss:
        return return_lost(self.mdp, self.rewards, self.codes, self.start)

    def to_json(self) -> dict[str, Any]:
        return {
            "states": self.states,
            "rewards": self.rewards.tolist(),
            "q": self.q.tolist(),
            "no_common_best_action": self.disagree,
            "optimum": self.loss.optimum,
            "loss_at_least": self.loss.at_least,
            "loss_at_most": self.loss.at_most,
            "policy": self.loss.policy.tolist(),
        }

    def __repr__(self) -> str:
        digits = int(np.clip(np.log10(np.abs(self.q).max() / np.ptp(self.q, axis=0).max()) + 2, 4, 15))
        rows = (f"({', '.join(f'{value:z.{digits}g}' for value in row)})" for row in self.q)
        return (
            f"States {' and '.join(map(str, self.states))} are merged. Under {self._reward} their Q* are "
            f"{' and '.join(rows)}{', with no best action in common' * self.disagree}. "
            f"The best policy on Z loses {self.loss} of the optimal return, {self.loss.optimum:z.4g}."
        )

    @property
    def _reward(self) -> str:
        if self.rewards is self.mdp.rewards:
            return "the MDP's reward"
        places = np.argwhere(self.rewards)
        paid = [f"r({', '.join(map(str, at))}) = {self.rewards[*at]:.3g}" for at in places[:_LISTED]]
        return (
            f"the reward {', '.join(paid)}{f' and {len(places) - _LISTED} more' * (len(places) > _LISTED)},"
        )


def witness_for(mdp: MDP, codes: np.ndarray, start: np.ndarray, rewards: np.ndarray) -> Witness | None:
    """States with no best action in common if there are any, else the two whose Q* differ most."""
    q = q_star(mdp, rewards)
    equal, widest, states = slack(q, mdp.discount), 0.0, []
    best = best_actions(q, equal)
    for block in _merged(codes):
        if not best[block].all(0).any():
            # For each action, the state that it suits least. Then drop those that the proof does not need.
            regrets = q[block].max(1, keepdims=True) - q[block]
            states = sorted(set(block[regrets.argmax(0)].tolist()))
            for state in states:
                rest = [other for other in states if other != state]
                states = states if best[rest].all(0).any() else rest
            return Witness(mdp, codes, start, rewards, states, q[states], disagree=True)
        if (gaps := np.ptp(q[block], axis=0)).max() > widest:
            widest, column = gaps.max(), q[block, gaps.argmax()]
            states = sorted(block[[column.argmin(), column.argmax()]].tolist())
    return Witness(mdp, codes, start, rewards, states, q[states], disagree=False) if widest > equal else None


def witness_for_any(mdp: MDP, codes: np.ndarray, start: np.ndarray, convention: Convention) -> Witness | None:
    """The strongest witness under any reward of this convention, with a plain reward if one will do.

    Q*(s, a) = P(. | s, a) · w with w = r + discount max_a Q*, and every vector is the w of some r(s').
    Under r(s, a), every table is some reward's Q*. So it is enough to find a w, or a table, that separates.
    """
    disagree, target = _separating(mdp, codes, convention)
    if target is None:
        return None
    if convention == "next-state":
        plain = [1.0 * (np.arange(mdp.states) == goal) for goal in np.argsort(-abs(target))[:_GOALS_TRIED]]
        certain = target - mdp.discount * (mdp.transitions @ target).max(1)
    else:
        plain, certain = [target], target - mdp.discount * mdp.transitions @ target.max(1)
    for rewards in plain:
        if (found := witness_for(mdp, codes, start, rewards)) and found.disagree == disagree:
            return found
    return witness_for(mdp, codes, start, certain.round(14))


def best_actions(q: np.ndarray, equal: float) -> np.ndarray:
    return q >= q.max(1, keepdims=True) - equal


def _merged(codes: np.ndarray) -> Iterator[np.ndarray]:
    return (block for block in map(np.flatnonzero, codes.T) if len(block) > 1)


def _separating(mdp: MDP, codes: np.ndarray, convention: Convention) -> tuple[bool, np.ndarray | None]:
    """Whether merged states can be made to want different actions; and a w, or a Q*, that separates some."""
    if convention == "state-action":
        for block in _merged(codes):
            table = np.zeros((mdp.states, mdp.actions))
            table[block[1], -1], table[block[0], 0] = mdp.actions > 1, 1
            return mdp.actions > 1, table
        return False, None
    futures, differing = same_futures(mdp), None
    for block in _merged(codes):
        first, *others = (mdp.transitions[state] for state in block[np.unique(futures[block], True)[1]])
        common = first
        for count, rows in enumerate(others, 1):
            if (direction := _disagreement(common, rows)) is not None:
                return True, direction / abs(direction).max()
            common = (count * common + rows) / (count + 1)
        if others and differing is None:
            differing = 1.0 * (np.arange(mdp.states) == abs(first - others[0]).max(0).argmax())
    return False, differing


def _disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """A w for which `first @ w` and `second @ w`, each [actions], have no maximum in common, if there is one.

    There is none exactly when every first[a] + second[b] lies in the hull of the first[c] + second[c].
    Otherwise the way out of that hull is such a w.
    """
    reached = (first + second).any(0)
    hull, direction = (first + second)[:, reached].T, np.zeros(len(reached))
    for a, b in permutations(range(len(first)), 2):
        point = (first[a] + second[b])[reached]
        direction[reached] = point - hull @ scipy.optimize.nnls(hull, point)[0]
        if abs(direction).max() > TOLERANCE:
            return direction
    return None
