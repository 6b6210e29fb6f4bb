"""From a world to a `Finding`: by learning one controller, by a sweep, or from a given graph."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from suffice import registry
from suffice.analysis.controllers.finding import Finding
from suffice.analysis.controllers.values import METRICS, rows_of, spelled
from suffice.encoders.belief import BELIEF
from suffice.encoders.controllers import Controller
from suffice.envs.lookup import AWorld, as_partly_observed
from suffice.errors import SufficeError
from suffice.fitting import evenly_spaced
from suffice.results import Row, labelled, measured
from suffice.rl.controllers.ascent import Ascent, Search, require_room
from suffice.rl.controllers.baselines import baseline, require_baseline, usual_baselines
from suffice.rl.controllers.chains import HIGHEST_DISCOUNT
from suffice.rl.controllers.graphs import PolicyGraph, load_graph
from suffice.rl.controllers.methods import Method
from suffice.rl.controllers.task import Task, Value

_TOLERANCE, _CHECKPOINTS = 0.01, 50


def controller(
    env: AWorld,
    method: Method | str | None = None,
    *,
    continuing: bool = False,
    sweep: Iterable[int] | None = None,
    tolerance: float | None = None,
    graph: PolicyGraph | str | os.PathLike[str] | None = None,
    baselines: Iterable[str] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Finding:
    """Learn a finite-state controller by gradient ascent. `settings`, such as `nodes`, are those of `Ascent`.

    `method` is "exact", "gamp", "istate" or "exp". `continuing` makes an episodic POMDP restart at its goal.
    `sweep` tries several node counts, and keeps the smallest whose value falls short of the best by at most
    `tolerance` of the best's size. With `graph`, a .pg file, that is evaluated and nothing is learned.
    `baselines` are some of "uniform", "memoryless", "belief" and "fully-observed", or "none".
    """
    ascent = Ascent(**settings)
    if continuing:
        env = as_partly_observed(env, "A restart at the goal").changed(continuing=True)
    if tolerance is not None and (sweep is None or not 0 <= tolerance <= 1):
        raise SufficeError("A tolerance is a share from 0 to 1, and goes with a sweep: --sweep 1-8.")
    if graph is not None:
        if method or sweep is not None or settings.keys() - {"criterion", "discount"}:
            raise SufficeError(
                "A given graph is only evaluated. Remove every setting but criterion and discount."
            )
        env = as_partly_observed(env, "A policy graph")
        # The solvers that write graphs maximise the discounted return.
        usual = "discounted" if env.model.discount <= HIGHEST_DISCOUNT else None
        ascent = ascent.changed(criterion=ascent.criterion or usual)
    task = ascent.task(env)
    if isinstance(baselines, str):
        baselines = [] if baselines == "none" else baselines.replace(",", " ").split()
    names = usual_baselines(task) if baselines is None else tuple(baselines)
    for name in names:
        require_baseline(task, name)

    if graph is not None:
        found = _evaluated(task, graph, seed)
    elif sweep is None:
        found = learned(Search.of(task, ascent, method), seed)
    elif "nodes" in settings or not (counts := sorted(set(sweep))):
        raise SufficeError("Give either one node count, or a sweep over some.")
    else:
        searches = [Search.of(task, ascent.changed(nodes=count), method) for count in counts]
        findings = [learned(own.thorough(), seed) for own in searches]
        found = _smallest(findings, _TOLERANCE if tolerance is None else tolerance)
    values = {name: baseline(task, name, seed) for name in names}
    rows = [row for name, own in values.items() for row in rows_of(task, own, "baseline_", name)]
    is_short = baselines is None and task.has_model and BELIEF not in names
    note = [
        "The belief baseline would be slow here, and is left out. Ask for it with --baselines."
    ] * is_short
    return _extended(found, rows, baselines=values, account=(*found.account, *note))


def learned(search: Search, seed: int) -> Finding:
    task, runs, method = search.task, search.runs(seed), search.method
    best = runs[0]
    near = 1 + sum(_is_within(run.value, best.value, _TOLERANCE) for run in runs[1:])
    account = f"Found by the {method.name} gradient from a {best.start} start"
    account += f"; {near} of {len(runs)} restarts came within 1% of it" * (len(runs) > 1)
    account += ". Ascent is local, so a better controller may exist."
    metric = METRICS[task.criterion]
    curve = [
        measured(metric, best.curve[stop - 1], step=stop - 1)
        for stop in evenly_spaced(len(best.curve), _CHECKPOINTS)
    ]
    origin = {
        "method": {"name": method.name, **method.model_dump(mode="json")},
        "settings": search.ascent.changed(**search.plan._asdict()).model_dump(mode="json"),
    }
    found = _finding(task, "controller", best.controller, best.value, account, origin, seed)
    return replace(
        found,
        rows=(*labelled(curve, seed, env=task.title, representation="controller"), *found.rows),
        runs=tuple(runs),
    )


def _evaluated(task: Task, given: PolicyGraph | str | os.PathLike[str], seed: int) -> Finding:
    graph = given if isinstance(given, PolicyGraph) else load_graph(given, task.model)
    require_room(task, len(graph.actions))
    start = graph.best_start(task.model, task.discount)
    value = Value(graph.value(task.model, task.discount, start))
    policy = graph.controller(task.world.spec, start)
    return _finding(task, "graph", policy, value, f"The graph starts in node {start}, its best.", {}, seed)


def _smallest(findings: list[Finding], tolerance: float) -> Finding:
    best = max(findings, key=lambda own: own.value)
    chosen = next(own for own in findings if _is_within(own.outcome, best.outcome, tolerance))
    verdict = (
        f"The smallest controller tried that comes within {100 * tolerance:g}% of the best found, "
        f"{spelled(best.outcome)}, has {_counted(chosen.nodes, 'node')}."
    ) + " That is the most tried, so more may do better." * (chosen is findings[-1])
    swept = {own.nodes: own.outcome for own in findings}
    rows = [row for nodes, own in swept.items() for row in rows_of(chosen.task, own, "swept_", str(nodes))]
    return _extended(chosen, rows, swept=swept, account=(verdict, *chosen.account))


def _finding(
    task: Task, kind: str, policy: Controller, value: Value, account: str, origin: dict[str, Any], seed: int
) -> Finding:
    rows = labelled(
        [*rows_of(task, value), measured("nodes", policy.nodes)], seed, env=task.title, representation=kind
    )
    origin = {"env": registry.describe(task.world), "discount": task.discount, "seed": int(seed), **origin}
    name = f"{kind} of {_counted(policy.nodes, 'node')}"
    return Finding(rows, task, name, value, {}, policy, (account,), origin)


def _extended(found: Finding, rows: list[Row], **changes: Any) -> Finding:
    own = labelled(
        rows, found.origin["seed"], env=found.task.title, representation=found.rows[0].representation
    )
    return replace(found, rows=(*found.rows, *own), **changes)


def _is_within(value: Value, best: Value, tolerance: float) -> bool:
    return best.mean - value.mean <= max(tolerance, 1e-9) * abs(best.mean) + 1e-12


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + "s" * (count != 1)
