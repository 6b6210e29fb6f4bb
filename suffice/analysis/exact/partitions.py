"""Partitions of the states. One lists each state's block, numbered in order of first appearance."""

import re
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suffice.envs.lookup import AnMDP, as_mdp
from suffice.envs.mdp import MDP, numbers, probabilities
from suffice.errors import SufficeError
from suffice.rl.dynamic_programming import q_star, rounding

TOLERANCE = 1e-9
"""Probabilities this close are equal."""


def every_partition(states: int) -> np.ndarray:
    """int8 [Bell(states), states]."""
    partitions = np.zeros((1, 1), np.int8)
    for _ in range(1, states):
        parent, block = np.nonzero(np.arange(states) <= partitions.max(1, keepdims=True) + 1)
        partitions = np.column_stack([partitions[parent], block.astype(np.int8)])
    return partitions


def merges_across(partitions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each partition, whether it puts states of different classes together."""
    merges, columns = np.zeros(len(partitions), bool), np.ascontiguousarray(partitions.T)
    for first, second in np.argwhere(classes[:, None] < classes):
        merges |= columns[first] == columns[second]
    return merges


def q_partition(mdp: AnMDP) -> np.ndarray:
    """The coarsest Q*-sufficient partition for the MDP's reward: states with equal Q*."""
    mdp = as_mdp(mdp)
    q = q_star(mdp)
    return equal_rows(q, slack(q, mdp.discount))


def bisimulation(mdp: AnMDP) -> np.ndarray:
    """The coarsest partition whose merged states agree on each action's expected reward and next block."""
    mdp = as_mdp(mdp)
    rewards, steps = (
        mdp.expected(mdp.rewards),
        scipy.sparse.csr_array(mdp.transitions.reshape(mdp.states, -1)),
    )
    blocks, weights = equal_rows(rewards, slack(rewards, 0)), _projections(mdp)
    while True:
        finer = equal_rows(steps @ weights[:, blocks].reshape(steps.shape[1], -1), TOLERANCE, blocks)
        if finer.max() == blocks.max():
            return blocks
        blocks = finer


def same_futures(mdp: MDP, tolerance: float = TOLERANCE) -> np.ndarray:
    """States with equal P(. | s, a): the coarsest partition that is Q*-sufficient for all r(s')."""
    return equal_rows(np.tensordot(mdp.transitions, _projections(mdp)), tolerance)


def slack(values: np.ndarray, discount: float) -> float:
    """How far apart equal values may be."""
    return 1e-12 * float(np.ptp(values)) + rounding(values, discount)


def equal_rows(values: np.ndarray, within: float, blocks: np.ndarray | None = None) -> np.ndarray:
    """Split `blocks`, at first a single one, wherever a sorted column jumps by more than `within`."""
    blocks = np.zeros(len(values), int) if blocks is None else blocks.copy()
    for column in values.T:
        order = np.lexsort((column, blocks))
        jumps = (np.diff(column[order]) > within) | (np.diff(blocks[order]) != 0)
        blocks[order] = np.append(0, np.cumsum(jumps))
    return renumbered(blocks)


def renumbered(blocks: np.ndarray) -> np.ndarray:
    _, first, index = np.unique(blocks, return_index=True, return_inverse=True)
    return first.argsort().argsort()[index]


def spelled(blocks: Sequence[int] | np.ndarray) -> str:
    """0112, or with commas from 11 blocks up."""
    return ("" if max(blocks) < 10 else ",").join(map(str, blocks))


def as_codes(mdp: MDP, representation: ArrayLike) -> np.ndarray:
    """p(z | s), [states, codes]: from that, each state's block, "0112" or a partition's name."""
    if isinstance(representation, str):
        if named := {"q": q_partition, "bisimulation": bisimulation}.get(representation):
            return as_codes(mdp, named(mdp))
        if not re.fullmatch(r"[\d,\s\[\]]+", representation):
            raise SufficeError(
                f"Cannot read the partition '{representation}'. Give each state's block, as in 0112 or "
                "0,1,1,2; or q, bisimulation, or a .npy file."
            )
        representation = re.findall(r"\d" if representation.strip().isdigit() else r"\d+", representation)
    given = numbers("The representation", representation)
    if given.shape[:1] != (mdp.states,) or given.ndim > 2:
        raise SufficeError(
            f"The representation must give a block, or a row of p(z | s), for each of the {mdp.states:,} "
            f"states; got the shape {list(given.shape)}."
        )
    if given.size > mdp.states:
        return probabilities("representation", given, given.shape)
    blocks = renumbered(given.ravel())
    return np.eye(blocks.max() + 1)[blocks]


def _projections(mdp: MDP) -> np.ndarray:
    """[actions, states, 4]. Rows that differ differ in their products with these four columns."""
    return np.random.default_rng(0).uniform(-1, 1, (mdp.actions, mdp.states, 4))
