"""What a controller is measured against, after Aberdeen and Baxter."""

from dataclasses import replace

import numpy as np

from suffice.encoders.belief import BELIEF, Belief
from suffice.errors import SufficeError, unknown
from suffice.policy import RandomPolicy
from suffice.rl.controllers.ascent import Ascent, Search
from suffice.rl.controllers.chains import LONG_RUN
from suffice.rl.controllers.observed import observed_q, observed_value, uniform_value
from suffice.rl.controllers.task import Task, Value

UNIFORM, MEMORYLESS, FULLY_OBSERVED = "uniform", "memoryless", "fully-observed"
BASELINES = (UNIFORM, MEMORYLESS, BELIEF, FULLY_OBSERVED)
_BELIEF_STEPS, _LOGIT_OF_A_GAP = 300, 5
_MOST_MOVES, _MOST_PAIRS = 5000, 10**5


def usual_baselines(task: Task) -> tuple[str, ...]:
    """All that the world has, but for the belief where it would take many minutes."""
    if not task.has_model:
        return UNIFORM, MEMORYLESS
    model = task.model
    is_small = len(model.moves.row) <= _MOST_MOVES and model.states * model.observations <= _MOST_PAIRS
    is_quick = is_small and not LONG_RUN < task.discount < 1
    return tuple(name for name in BASELINES if name != BELIEF or is_quick)


def require_baseline(task: Task, name: str) -> None:
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    if name in (BELIEF, FULLY_OBSERVED) and not task.has_model:
        raise SufficeError(f"The {name} baseline needs a POMDP's tables, and {task.title} has none.")
    if name == BELIEF:
        _on_the_belief(task)


def baseline(task: Task, name: str, seed: int) -> Value:
    require_baseline(task, name)
    if name == FULLY_OBSERVED:
        return Value(observed_value(task.model, task.discount))
    if name == MEMORYLESS:
        return Search.of(task, Ascent(nodes=1)).runs(seed)[0].value
    if name == BELIEF:
        return _belief_value(task, seed)
    if task.has_model:
        return Value(uniform_value(task.model, task.discount))
    return task.simulated(RandomPolicy(task.world.spec.actions), seed)


def _on_the_belief(task: Task) -> Search:
    seen = replace(task, belief=Belief.of(task.world))
    return Search.of(seen, Ascent(nodes=1, restarts=2, steps=_BELIEF_STEPS))


def _belief_value(task: Task, seed: int) -> Value:
    """A network from the belief to the action, trained by GPOMDP from two starts.

    One is uniform. The other is QMDP, which weighs the fully observed Q* by the belief: it never pays to find
    something out, but it is clear of the trap of doing nothing, where a uniform start often ends.
    """
    search, q = _on_the_belief(task), observed_q(task.model, task.discount)
    (_, plain), (_, guided) = search.beginnings(seed)
    gaps = q.max(1, keepdims=True) - q
    nearest = np.where(gaps > 1e-9 * gaps.max(), gaps, np.inf).min(1)
    if np.isfinite(nearest).any():
        guided.params["actions"]["linear"][:-1] = (
            -_LOGIT_OF_A_GAP * gaps / np.median(nearest[nearest < np.inf])
        )
    return search.runs(seed, [(UNIFORM, plain), ("qmdp", guided)])[0].value
