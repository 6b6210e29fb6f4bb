"""Where ascent begins. From uniform tables it cannot: their gradient by ω is zero."""

import math
from itertools import pairwise
from typing import Any, Literal

import jax
import numpy as np

from suffice.encoders.controllers import Neural, Part, Tables
from suffice.scaling import Scaling
from suffice.spaces import Discrete, Spec

Start = Literal["dense", "sparse", "uniform"]


def tables(spec: Spec, nodes: int, start: Start, successors: int, random: np.random.Generator) -> Tables:
    """Dense: standard normal logits. Sparse: zero logits, and few successors. Uniform: zero logits."""
    rows = nodes, spec.observations.size + 1
    allowed: dict[Part, Any] = {
        "nodes": _graph(*rows, successors if start == "sparse" else nodes, random),
        "actions": np.ones((*rows, spec.actions.size), bool),
    }
    params = {part: random.normal(size=own.shape) * (start == "dense") for part, own in allowed.items()}
    return Tables(spec, params, allowed)


def network(
    spec: Spec,
    nodes: int,
    start: Start,
    successors: int,
    random: np.random.Generator,
    hidden: tuple[int, ...],
    scaling: Scaling | None = None,
) -> Neural:
    """Each node's own row of the linear maps starts as a table's would. The networks start at zero output."""
    allowed: dict[Part, Any] = {
        "nodes": _graph(nodes, 2, successors if start == "sparse" else nodes, random)[:, 0],
        "actions": np.ones((nodes, spec.actions.parameters), bool),
    }
    inputs, params = spec.observations.size + nodes, {}
    for part, own in allowed.items():
        widths = inputs, *hidden, own.shape[1]
        layers = {
            f"Dense_{index}": {
                "kernel": random.normal(size=(width, following)) * (index < len(hidden)) / math.sqrt(width),
                "bias": np.zeros(following),
            }
            for index, (width, following) in enumerate(pairwise(widths))
        }
        linear = np.zeros((inputs, own.shape[1]))
        if start == "dense" and nodes > 1:
            spread = 1 if part == "nodes" or isinstance(spec.actions, Discrete) else 0.3
            linear[-nodes:] = spread * random.normal(size=own.shape)
        params[part] = {"network": layers, "linear": linear}
    return Neural(spec, jax.tree.map(np.float32, params), allowed, scaling, hidden)


def _graph(nodes: int, observations: int, successors: int, random: np.random.Generator) -> np.ndarray:
    """[nodes, observations, nodes], with this many successors in each row.

    A node's rows differ for as long as they can. One of them leads to the next node, so all are connected.
    """
    if successors >= nodes:
        return np.ones((nodes, observations, nodes), bool)
    allowed, possible = np.zeros((nodes, observations, nodes), bool), math.comb(nodes, successors)
    for node in range(nodes):
        # The last row is that of the dummy observation, which comes only once, and so connects nothing.
        first, *rest = np.append(random.permutation(observations - 1), observations - 1)
        linked = (
            node + 1 + np.append(0, 1 + random.choice(nodes - 1, successors - 1, replace=False))
        ) % nodes
        allowed[node, first, linked], drawn = True, {frozenset(linked.tolist())}
        for row in rest:
            drawn = set() if len(drawn) == possible else drawn
            while (chosen := frozenset(random.choice(nodes, successors, replace=False).tolist())) in drawn:
                pass
            drawn.add(chosen)
            allowed[node, row, list(chosen)] = True
    return allowed
