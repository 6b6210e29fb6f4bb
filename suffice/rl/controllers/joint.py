"""The Markov chain of a POMDP and a controller together, kept in factors."""

import numpy as np
from scipy import sparse

from suffice.encoders.controllers import PARTS, Tables
from suffice.envs.pomdp.model import POMDP, require_entries
from suffice.fitting import Params


class Situations:
    """A POMDP whose observation depends on its state alone, as the theory wants.

    A situation is a state with one of the distributions of observations that it can be entered with, or a
    first state with the dummy observation. Those that look alike share blocks of slots, so that one matrix
    product serves a whole block.
    """

    def __init__(self, model: POMDP) -> None:
        firsts, arrivals = np.flatnonzero(model.start), model.arrivals
        looks, look_of = _distinct_rows(model.emissions, np.unique(arrivals))
        dummy = looks.shape[0]
        codes = np.append(
            look_of[arrivals] * model.states + model.moves.following, dummy * model.states + firsts
        )
        codes, entered = np.unique(codes, return_inverse=True)
        look, state = np.divmod(codes, model.states)

        sizes = np.bincount(look)
        self.count, self.width = len(codes), -(-len(codes) // len(sizes))
        blocks = -(-sizes // self.width)
        padding = blocks * self.width - sizes
        self.slot = np.arange(self.count) + (np.cumsum(padding) - padding)[look]
        self.slots, self.blocks = int(blocks.sum()) * self.width, int(blocks.sum())
        with_dummy = sparse.block_diag([looks, [[1.0]]], format="csr")
        self.seen = with_dummy[np.repeat(np.arange(len(sizes)), blocks)]
        """[blocks, observations + 1]."""
        self.start = np.bincount(entered[len(arrivals) :], model.start[firsts], self.count)

        shape = model.states * model.actions, self.count
        onward = sparse.csr_array((model.moves.chance, (model.moves.row, entered[: len(arrivals)])), shape)
        placed = sparse.csr_array((np.ones(self.count), (self.slot, state)), (self.slots, model.states))
        self.successors = sparse.kron(placed, sparse.eye_array(model.actions), format="csr") @ onward
        """[slot * actions + action, situations]."""
        self.rewards = placed @ model.rewards
        self.predecessors, self.shown = self.successors.T.tocsr(), self.seen.T.tocsr()
        edges = self.successors.tocoo()
        slot, action = np.divmod(edges.row.astype(int), model.actions)
        situation = np.cumsum(np.bincount(self.slot))[slot] - 1
        self.edges = situation, slot // self.width, action, edges.col, edges.data
        """Situation, block, action, next situation and chance."""


class Joint:
    """The `Chain` over (situation i, node g), flat, just before the controller sees the observation y.

    P[(i, g), (j, h)] = Σ_y Σ_u p(y | i) ω(h | g, y) μ(u | h, y) p(j | i, u)
    """

    def __init__(self, world: Situations, controller: Tables) -> None:
        self.world, self.nodes = world, controller.nodes
        self.omega, self.mu = map(controller.chances, PARTS)
        self._steps = self.omega.transpose(1, 0, 2)[:, :, None] * self.mu.transpose(1, 2, 0)[:, None]
        """[y, g, u, h]."""
        mixed = world.seen @ self._steps.reshape(len(self._steps), -1)
        self._mixed = mixed.reshape(world.blocks, self.nodes, -1)
        """[block, g, (u, h)]."""
        self._paid = np.repeat(world.rewards, self.nodes, axis=1).reshape(world.blocks, world.width, -1)
        self.rewards = self._choosing(self._paid)
        self.start = np.outer(world.start, np.arange(self.nodes) == 0).ravel()

    def expect(self, values: np.ndarray) -> np.ndarray:
        return self._choosing(self._ahead(values))

    def advance(self, chances: np.ndarray) -> np.ndarray:
        taken = (self._blocked(chances) @ self._mixed).reshape(-1, self.nodes)
        return (self.world.predecessors @ taken).ravel()

    def matrix(self) -> sparse.coo_array:
        nodes, (situation, block, action, following, chance) = self.nodes, self.world.edges
        require_entries(len(chance) * nodes**2, f"Solving for this controller of {nodes:,} nodes")
        mixed = self._mixed.reshape(self.world.blocks, nodes, -1, nodes)[block, :, action]
        edge, node, successor = np.nonzero(mixed)
        rows, columns = situation[edge] * nodes + node, following[edge] * nodes + successor
        chances = chance[edge] * mixed[edge, node, successor]
        return sparse.coo_array((chances, (rows, columns)), (len(self.start),) * 2)

    def gradient(self, shares: np.ndarray, values: np.ndarray) -> Params:
        """shares' (∇r + ∇P values) by the logits, with no ∇P ever built."""
        slopes = self._by_observation(self._blocked(shares).mT @ (self._paid + self._ahead(values)))
        weighted = slopes.reshape(self._steps.shape) * self._steps
        by_node, by_action = weighted.sum(2).transpose(1, 0, 2), weighted.sum(1).transpose(2, 0, 1)
        return {
            "nodes": by_node - self.omega * by_node.sum(-1, keepdims=True),
            "actions": by_action - self.mu * by_action.sum(-1, keepdims=True),
        }

    def flows(self, shares: np.ndarray) -> np.ndarray:
        """The share of all steps that each [y, g, u, h] takes."""
        return self._by_observation(self._blocked(shares).sum(1))[..., None, None] * self._steps

    def _ahead(self, values: np.ndarray) -> np.ndarray:
        """[block, slot, (u, h)]: the expected value of the next situation."""
        return (self.world.successors @ values.reshape(-1, self.nodes)).reshape(self._paid.shape)

    def _choosing(self, outcomes: np.ndarray) -> np.ndarray:
        return (outcomes @ self._mixed.mT).reshape(-1, self.nodes)[self.world.slot].ravel()

    def _blocked(self, chances: np.ndarray) -> np.ndarray:
        slots = np.zeros((self.world.slots, self.nodes))
        slots[self.world.slot] = chances.reshape(-1, self.nodes)
        return slots.reshape(self.world.blocks, -1, self.nodes)

    def _by_observation(self, by_block: np.ndarray) -> np.ndarray:
        return self.world.shown @ by_block.reshape(self.world.blocks, -1)


def _distinct_rows(table: sparse.csr_array, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The distinct ones among `rows`, and for each of those rows which one it is."""
    known: dict[bytes, int] = {}
    which = np.zeros(table.shape[0], int)
    for row in rows.tolist():
        span = slice(table.indptr[row], table.indptr[row + 1])
        which[row] = known.setdefault(table.indices[span].tobytes() + table.data[span].tobytes(), len(known))
    return table[rows[np.unique(which[rows], return_index=True)[1]]], which
