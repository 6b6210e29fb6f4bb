"""A controller for a task, learned or given, beside its baselines."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from suffice import registry, storage
from suffice.analysis.controllers.diagram import Diagram
from suffice.analysis.controllers.values import METRICS, Values, labelled, rows_of, spelled
from suffice.encoders.controllers import Controller, Memory, Tables
from suffice.envs.lookup import AWorld, as_partly_observed
from suffice.errors import SufficeError
from suffice.fitting import evenly_spaced
from suffice.results import Row, measured, text_table
from suffice.rl.controllers.ascent import Ascent, Run, Search, require_room
from suffice.rl.controllers.baselines import baseline, require_baseline, usual_baselines
from suffice.rl.controllers.chains import HIGHEST_DISCOUNT
from suffice.rl.controllers.graphs import PolicyGraph, load_graph
from suffice.rl.controllers.methods import Method
from suffice.rl.controllers.task import Task, Value
from suffice.rl.stored import save_policy

_TOLERANCE, _CHECKPOINTS = 0.01, 50


@dataclass(frozen=True, repr=False)
class Finding(Values):
    policy: Controller
    """It acts in the world itself."""
    account: tuple[str, ...]
    """How it was come by."""
    origin: dict[str, Any]
    runs: tuple[Run, ...] = ()
    """Every restart with its number of nodes, the best first."""
    swept: Mapping[int, Value] | None = None

    @property
    def nodes(self) -> int:
        return self.policy.nodes

    @property
    def encoder(self) -> Memory:
        return Memory(self.policy.spec, self.policy)

    @cached_property
    def diagram(self) -> Diagram:
        return Diagram.of(self.task, self.policy, self.origin["seed"])

    @cached_property
    def graph(self) -> PolicyGraph | None:
        """The likeliest choices, if the controller is made of tables."""
        return PolicyGraph.of(self.policy, self.task.model) if isinstance(self.policy, Tables) else None

    @property
    def notes(self) -> list[str]:
        notes = [*self.account, *super().notes]
        if self.graph and not math.isclose(self._graph_value, self.value, rel_tol=1e-7, abs_tol=1e-12):
            notes.append(
                "The controller is stochastic. A .pg file holds only its likeliest choices, which are worth "
                f"{spelled(Value(self._graph_value))}."
            )
        return notes

    @property
    def sweep_table(self) -> list[tuple[str, ...]]:
        return [(str(nodes), spelled(own)) for nodes, own in (self.swept or {}).items()]

    def page(self) -> dict[str, Any]:
        from suffice.analysis.controllers import figures

        return super().page() | {"drawn": figures}

    def write_extras(self, folder: Path) -> None:
        from suffice.analysis.controllers import figures

        figures.save_graph(self.diagram, folder / "graph.png")
        storage.write_text(folder / "graph.dot", self.diagram.to_dot())
        if self.graph:
            self.graph.save(folder / "graph.pg")
        save_policy(self.policy, folder / "policy", {"origin": self.origin}, force=False)
        self.encoder.save(folder / "encoder")

    def to_json(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "nodes": self.nodes,
            "graph_value": self._graph_value if self.graph else None,
            "restarts": [{"start": run.start, "value": run.value.mean} for run in self.runs],
            "sweep": self.swept and {str(nodes): own.mean for nodes, own in self.swept.items()},
        }
        common = super().to_json()
        return {"value": common["value"], **own, **common}

    def __repr__(self) -> str:
        swept = [text_table(("nodes", self.unit), self.sweep_table)] if self.swept else []
        table = text_table(self.header, self.table)
        return "\n".join([*self.setting, "", str(self.diagram), *swept, table, *self.notes])

    @cached_property
    def _graph_value(self) -> float:
        assert self.graph
        return self.graph.value(self.task.model, self.task.discount, start=0)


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
    `baselines` are some of "uniform", "memoryless", "belief" and "fully-observed".
    """
    ascent = Ascent(**settings)
    if continuing:
        env = as_partly_observed(env, "A restart at the goal").changed(continuing=True)
    if tolerance is not None and (sweep is None or not 0 <= tolerance <= 1):
        raise SufficeError("A tolerance is a share from 0 to 1, and goes with a sweep: --sweep 1-8.")
    if graph is not None:
        if method or sweep or settings.keys() - {"criterion", "discount"}:
            raise SufficeError(
                "A given graph is only evaluated. Remove every setting but criterion and discount."
            )
        env = as_partly_observed(env, "A policy graph")
        # The solvers that write graphs maximise the discounted return.
        usual = "discounted" if env.model.discount <= HIGHEST_DISCOUNT else None
        ascent = ascent.changed(criterion=ascent.criterion or usual)
    task = ascent.task(env)
    names = (
        usual_baselines(task)
        if baselines is None
        else [baselines]
        if isinstance(baselines, str)
        else [*baselines]
    )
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
        found = _smallest(
            [learned(own, seed) for own in searches], _TOLERANCE if tolerance is None else tolerance
        )
    values = {name: baseline(task, name, seed) for name in names}
    rows = [row for name, own in values.items() for row in rows_of(task, own, "baseline_", name)]
    return _extended(found, rows, baselines=values)


def learned(search: Search, seed: int) -> Finding:
    task, runs, method = search.task, search.runs(seed), search.method
    best, restarts = runs[0], _counted(len(runs), "restart")
    near = 1 + sum(_is_within(run.value, best.value, _TOLERANCE) for run in runs[1:])
    account = (
        f"The best of {restarts} by the {method.name} gradient, from a {best.start} start; {near} came "
        "within 1% of it. Ascent is local, so a better controller may exist."
    )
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
    return replace(found, rows=(*labelled(curve, task, "controller", seed), *found.rows), runs=tuple(runs))


def _evaluated(task: Task, given: PolicyGraph | str | os.PathLike[str], seed: int) -> Finding:
    graph = given if isinstance(given, PolicyGraph) else load_graph(given, task.model)
    require_room(task, len(graph.actions))
    start = graph.best_start(task.model, task.discount)
    value, policy = (
        Value(graph.value(task.model, task.discount, start)),
        graph.controller(task.world.spec, start),
    )
    return _finding(task, "graph", policy, value, f"The graph starts in node {start}, its best.", {}, seed)


def _smallest(findings: list[Finding], tolerance: float) -> Finding:
    best = max(findings, key=lambda own: own.value)
    chosen = next(own for own in findings if _is_within(own.outcome, best.outcome, tolerance))
    verdict = (
        f"The smallest controller within {100 * tolerance:g}% of the best found, {spelled(best.outcome)}, "
        f"has {_counted(chosen.nodes, 'node')}."
    ) + " That is the most tried, so more may do better." * (chosen is findings[-1])
    swept = {own.nodes: own.outcome for own in findings}
    rows = [row for nodes, own in swept.items() for row in rows_of(chosen.task, own, "swept_", str(nodes))]
    return _extended(chosen, rows, swept=swept, account=(verdict, *chosen.account))


def _finding(
    task: Task, kind: str, policy: Controller, value: Value, account: str, origin: dict[str, Any], seed: int
) -> Finding:
    rows = labelled([*rows_of(task, value), measured("nodes", policy.nodes)], task, kind, seed)
    origin = {"env": registry.describe(task.world), "discount": task.discount, "seed": int(seed), **origin}
    return Finding(
        rows, task, f"{kind} of {_counted(policy.nodes, 'node')}", value, {}, policy, (account,), origin
    )


def _extended(found: Finding, rows: list[Row], **changes: Any) -> Finding:
    own = labelled(rows, found.task, found.rows[0].representation, found.origin["seed"])
    return replace(found, rows=(*found.rows, *own), **changes)


def _is_within(value: Value, best: Value, tolerance: float) -> bool:
    return best.mean - value.mean <= max(tolerance, 1e-9) * abs(best.mean) + 1e-14


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + "s" * (count != 1)
