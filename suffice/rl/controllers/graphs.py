"""Deterministic policy graphs, and pomdp-solve's .pg files of them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from suffice import storage
from suffice.encoders.controllers import PARTS, Tables
from suffice.envs.pomdp.model import POMDP, require_entries
from suffice.envs.pomdp.tokens import Tokens, is_whole, tokens_of
from suffice.errors import SufficeError
from suffice.rl.controllers import chains
from suffice.rl.controllers.observed import for_discount
from suffice.spaces import Spec

NO_EDGE = -1


@dataclass(frozen=True, eq=False)
class PolicyGraph:
    """Take the node's action, observe, and follow that observation's edge."""

    actions: np.ndarray
    """[nodes]."""
    successors: np.ndarray
    """[nodes, observations], with `NO_EDGE` where an observation cannot come."""

    @classmethod
    def of(cls, controller: Tables, model: POMDP) -> PolicyGraph:
        """The controller's likeliest choices, starting from node 0.

        A node of a graph fixes its action, so a controller's node becomes one for each action that it takes.
        """
        moves, acts = (controller.chances(part).argmax(-1) for part in PARTS)
        arrivals = np.unique(model.arrivals)
        arrival, seen = model.emissions[arrivals].nonzero()
        possible = np.zeros((model.actions, model.observations), bool)
        possible[arrivals[arrival] % model.actions, seen] = True

        def number(node: int, observation: int) -> int:
            following = moves[node, observation]
            if (pair := (following, acts[following, observation])) not in numbers:
                numbers[pair] = len(pairs)
                pairs.append(pair)
            return numbers[pair]

        numbers, pairs = dict[tuple[int, int], int](), list[tuple[int, int]]()
        number(0, model.observations)
        # `pairs` grows as it is read.
        successors = [
            [number(node, seen) if can else NO_EDGE for seen, can in enumerate(possible[action])]
            for node, action in pairs
        ]
        return cls(np.array([action for _, action in pairs]), np.array(successors))

    def best_start(self, model: POMDP, discount: float) -> int:
        """A .pg file names no start, so it is the node that is worth most under the start distribution."""
        chain, _ = self._chain(model := for_discount(model, discount), 0)
        values = chains.Resolvent(chain, min(discount, chains.NEARLY_ONE)).values()
        return int((values.reshape(-1, model.states) @ model.start).argmax())

    def value(self, model: POMDP, discount: float, start: int | None = None) -> float:
        """From a node, by default the best. A discount of 1 gives the average reward."""
        start = self.best_start(model, discount) if start is None else start
        chain, missing = self._chain(for_discount(model, discount), start)
        reached = sparse.csgraph.dijkstra(
            chain.steps, indices=np.flatnonzero(chain.start), min_only=True, unweighted=True
        )
        if len(faults := np.flatnonzero(np.isfinite(reached) & (missing != NO_EDGE))):
            raise SufficeError(
                f"Node {faults[0] // model.states} of the graph has no edge for the observation "
                f"'{model.names.observations[missing[faults[0]]]}', which can come there in {model.name}. "
                "Give the model that the graph was made for."
            )
        return chains.value(chain, discount)

    def controller(self, spec: Spec, start: int) -> Tables:
        successors = np.column_stack([self._complete, np.full(len(self.actions), start)])
        return Tables.deterministic(
            spec, successors, np.broadcast_to(self.actions[:, None], successors.shape)
        )

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        storage.claim(Path(path), "policy graph", force)
        lines = (
            f"{node} {action}  {' '.join('-' if edge == NO_EDGE else str(edge) for edge in edges)}\n"
            for node, (action, edges) in enumerate(zip(self.actions, self.successors, strict=True))
        )
        storage.write_text(Path(path), "".join(lines))

    @property
    def _complete(self) -> np.ndarray:
        return np.where(self.successors == NO_EDGE, np.arange(len(self.actions))[:, None], self.successors)

    def _chain(self, model: POMDP, start: int) -> tuple[chains.Explicit, np.ndarray]:
        """Over (node, state); and for each of those, an observation that can come and has no edge."""
        if self.successors.shape[1] != model.observations or self.actions.max() >= model.actions:
            raise SufficeError(f"This graph was made for other actions or observations than {model.name}'s.")
        nodes, outcomes = len(self.actions), model.emissions[model.arrivals].tocoo()
        move, seen = outcomes.coords
        state, action = np.divmod(model.moves.row[move], model.actions)
        require_entries(int(np.bincount(action)[self.actions].sum()), f"This graph on {model.name}")
        of_action = sparse.csr_array((np.ones(len(move), bool), (action, np.arange(len(move)))))
        node, outcome = (own.astype(int) for own in of_action[self.actions].nonzero())
        move, seen, rows = move[outcome], seen[outcome], node * model.states + state[outcome]
        columns = self._complete[node, seen] * model.states + model.moves.following[move]
        chances, size = model.moves.chance[move] * outcomes.data[outcome], nodes * model.states
        missing, is_open = np.full(size, NO_EDGE), self.successors[node, seen] == NO_EDGE
        missing[rows[is_open]] = seen[is_open]
        steps = sparse.csr_array((chances, (rows, columns)), (size, size))
        first = np.outer(np.arange(nodes) == start, model.start).ravel()
        return chains.Explicit(steps, model.rewards.T[self.actions].ravel(), first), missing


def load_graph(path: str | os.PathLike[str], model: POMDP) -> PolicyGraph:
    """A line for each node: its number, its action, and a successor or `-` for each observation."""
    nodes: dict[int, tuple[int, list[int]]] = {}
    with tokens_of(path) as tokens:
        while tokens.next or not nodes:
            node, *rest = _line(tokens, model)
            if node in nodes:
                raise tokens.error(f"node {node} is given twice.")
            nodes[node] = tokens.line, rest
    for node, (line, (_, *edges)) in nodes.items():
        if (highest := max(node, *edges)) >= len(nodes):
            raise tokens.error(
                f"the file has the nodes 0 to {len(nodes) - 1}, so there is no {highest}.", line
            )
    table = np.array([nodes[node][1] for node in range(len(nodes))])
    return PolicyGraph(table[:, 0], table[:, 1:])


def _line(tokens: Tokens, model: POMDP) -> list[int]:
    line, entries = tokens.next_line, list[int]()
    while not entries or (tokens.next and tokens.next_line == line):
        if len(entries) >= 2 and (tokens.accept("-") or tokens.accept("X")):
            entries.append(NO_EDGE)
        elif is_whole(tokens.next):
            entries.append(int(tokens.take()))
        else:
            raise tokens.unexpected("the number of " + ("an action" if len(entries) == 1 else "a node"))
    if len(entries) != 2 + model.observations:
        raise tokens.error(
            f"there are {len(entries)} entries, and {model.name} needs {2 + model.observations}: the node, "
            "its action, and a successor for each observation."
        )
    if entries[1] >= model.actions:
        raise tokens.error(
            f"{model.name} has the actions 0 to {model.actions - 1}, so there is no {entries[1]}."
        )
    return entries
