"""Gradient ascent on a controller, as the best of several restarts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import jax
import numpy as np
import optax
from pydantic import Field, InstanceOf, PlainSerializer, PositiveInt

from suffice import progress, seeds
from suffice.data.collection import collect
from suffice.encoders.controllers import Controller
from suffice.envs.host import HostEnv
from suffice.envs.lookup import AWorld
from suffice.envs.pomdp.model import require_entries
from suffice.envs.pomdp.world import PartlyObserved
from suffice.errors import DivergedError, SufficeError, expect, unknown
from suffice.rl.controllers import starts
from suffice.rl.controllers.chains import MOST_DENSE
from suffice.rl.controllers.methods import Estimate, Method
from suffice.rl.controllers.modelled import GAMP, Exact
from suffice.rl.controllers.optimisers import AnOptimiser, Climber, as_optimiser
from suffice.rl.controllers.sampled import Exp, IState
from suffice.rl.controllers.task import Criterion, Task, Value
from suffice.scaling import scaling_for
from suffice.settings import Settings, parse_call

METHODS: dict[str, type[Method]] = {own.name: own for own in (Exact, GAMP, IState, Exp)}
_HIDDEN, _SCALING_STEPS = (64,), 2000
_PATIENCE, _PROGRESS, _COOLING = 100, 1e-4, 30


class Plan(NamedTuple):
    restarts: int
    steps: int
    optimiser: AnOptimiser


# A short memory and no floor let Adam follow gradients that begin tiny. The decay keeps logits within reach.
_PLANS = {
    "modelled": Plan(16, 1000, "adamw(learning_rate=0.3, b2=0.9, eps=1e-14, weight_decay=0.03)"),
    "sampled": Plan(16, 300, "adamw(learning_rate=0.2, b2=0.99, eps=1e-14, weight_decay=0.01)"),
    "network": Plan(4, 500, "adam(learning_rate=0.01)"),
    "hosted": Plan(2, 150, "adam(learning_rate=0.01)"),
}
_FEW_RESTARTS = 4


class Ascent(Settings):
    """None chooses by the world and the method."""

    nodes: int = Field(default=8, ge=1, le=1000)
    criterion: Criterion | None = None
    discount: float | None = None
    restarts: PositiveInt | None = None
    starts: Literal["mixed", "dense", "sparse", "uniform"] = "mixed"
    successors: PositiveInt = 3
    """Of each node and observation in a sparse start; always fewer than the nodes."""
    steps: PositiveInt | None = None
    """Gradients in a restart. With a model, it ends sooner once 100 of them bring no progress."""
    optimiser: str | Annotated[InstanceOf[optax.GradientTransformation], PlainSerializer(repr)] | None = None
    hidden: tuple[PositiveInt, ...] | None = None
    """Widths of the networks that stand in for tables. A world that is no POMDP always gets networks."""
    rounding: bool = True
    """Whether a restart may end on its likeliest choices, where that is no worse."""

    def task(self, env: AWorld) -> Task:
        return Task.of(env, self.criterion, self.discount)


class Run(NamedTuple):
    start: str
    controller: Controller
    value: Value
    curve: np.ndarray
    """The method's own estimate of the value before each step."""


@dataclass(frozen=True)
class Search:
    """An `Ascent` by one method on one task. Making it refuses whatever could not run."""

    task: Task
    ascent: Ascent
    method: Method

    @classmethod
    def of(cls, task: Task, ascent: Ascent, method: Method | str | None = None) -> Search:
        """By default `exact`, or `gamp` for a large joint chain, or `istate` for networks."""
        tables = task.has_tables and ascent.hidden is None
        if tables:
            require_room(task, ascent.nodes)
        if method is None:
            method = "istate" if not tables else "gamp" if _is_large(task, ascent.nodes) else "exact"
        chosen = as_method(method)
        if chosen.needs_tables and not tables:
            cause = "networks (hidden) replace them" if task.has_tables else f"{task.title} has none"
            raise SufficeError(f"The {chosen.name} gradient needs tables, and {cause}. Use istate or exp.")
        chosen.check(task, ascent.nodes)
        search = cls(task, ascent, chosen)
        as_optimiser(search.plan.optimiser)
        return search

    @property
    def on_tables(self) -> bool:
        return self.task.has_tables and self.ascent.hidden is None

    @property
    def plan(self) -> Plan:
        """The user's choices, and the usual ones for the rest."""
        kind = "modelled" if self.method.needs_tables else "sampled" if self.on_tables else "network"
        usual = _PLANS["hosted" if isinstance(self.task.world, HostEnv) else kind]
        if self.method.needs_tables and _is_large(self.task, self.ascent.nodes):
            usual = usual._replace(restarts=_FEW_RESTARTS)
        return Plan._make(getattr(self.ascent, name) or own for name, own in usual._asdict().items())

    def thorough(self) -> Search:
        """With twice the usual restarts, since few succeed when the nodes are barely enough."""
        restarts = self.ascent.restarts or 2 * self.plan.restarts
        return replace(self, ascent=self.ascent.changed(restarts=restarts))

    def beginnings(self, seed: int) -> Iterator[tuple[str, Controller]]:
        """Mixed starts alternate between dense and sparse, since neither kind wins everywhere."""
        ascent, spec, scaling = self.ascent, self.task.lasting(self.task.world.spec.horizon).spec, None
        if not self.task.has_model:
            seen = collect(self.task.world, _SCALING_STEPS, seed=seed).observations
            scaling = scaling_for(spec.observations, seen, np.arange(len(seen)))
        for restart in range(self.plan.restarts):
            mixed: starts.Start = "sparse" if restart % 2 and ascent.nodes > 1 else "dense"
            start = mixed if ascent.starts == "mixed" else ascent.starts
            successors = max(min(ascent.successors, ascent.nodes - 1), 1)
            shape = spec, ascent.nodes, start, successors, seeds.generator(seed, "controller", restart)
            hidden = _HIDDEN if ascent.hidden is None else ascent.hidden
            made = starts.tables(*shape) if self.on_tables else starts.network(*shape, hidden, scaling)
            yield start, made.replace(expected=self.method.expected)

    def runs(self, seed: int, beginnings: Iterable[tuple[str, Controller]] | None = None) -> list[Run]:
        """The best comes first. If its value is simulated, that is on fresh episodes, after it was chosen."""
        runs, plan = list[Run](), self.plan
        subject = "the belief" if self.task.belief else f"nodes={self.ascent.nodes}"
        with progress.track(f"{self.method.name} on {subject}", plan.restarts * plan.steps) as report:
            for restart, (start, controller) in enumerate(beginnings or self.beginnings(seed)):
                if restart % 4 >= 2 and self._far_sighted:
                    controller, _ = self._far_sighted._climb(controller, seed, restart, report)
                controller, curve = self._climb(controller, seed, restart, report)
                runs.append(Run(start, *self._finished(controller, seed), np.array(curve)))
        best, *others = sorted(runs, key=lambda run: -run.value.mean)
        return [best._replace(value=self.task.value(best.controller, seed)), *others]

    @cached_property
    def _far_sighted(self) -> Search | None:
        """The same search for the average reward, which half of the mixed restarts begin with.

        A discount can hide a distant reward so well that ascent settles for doing nothing.
        """
        world, is_mixed = self.task.world, self.method.needs_tables and self.ascent.starts == "mixed"
        if is_mixed and self.task.discount < 1 and isinstance(world, PartlyObserved):
            with suppress(SufficeError):
                task = Task.of(world.changed(continuing=True), "average")
                steps = self.plan.steps if _is_large(task, self.ascent.nodes) else _PATIENCE
                return replace(self, task=task, ascent=self.ascent.changed(steps=min(steps, self.plan.steps)))
        return None

    def _climb(
        self, controller: Controller, seed: int, restart: int, report: progress.Report
    ) -> tuple[Controller, list[float]]:
        _, steps, optimiser = self.plan
        climber, curve = Climber(as_optimiser(optimiser), controller.params), list[float]()
        done = restart * steps
        with self.method.estimator(self.task, seeds.key(seed, f"gradients {restart}")) as estimate:
            while (left := steps - len(curve)) > 0:
                if self.method.needs_tables and left > _COOLING and _has_stalled(curve):
                    steps = len(curve) + _COOLING
                here = estimate(controller.replace(params=climber.params))
                # Steps shrink at the end, so that a stochastic optimum is settled on and not circled.
                pace = min(left / min(_COOLING, steps), 1)
                climber.step(here, lambda params: estimate(controller.replace(params=params)), pace)
                curve.append(here.value)
                if not all(np.isfinite(own).all() for own in jax.tree.leaves(climber.params)):
                    raise DivergedError("the controller", len(curve), seed)
                report(done + len(curve), f"restart {restart + 1}: {here.value:.4g}")
        return controller.replace(params=climber.params), curve

    def _finished(self, controller: Controller, seed: int) -> tuple[Controller, Value]:
        value = self.task.value(controller, seed, "selection")
        if self.ascent.rounding:
            own = self.task.value(rounded := controller.rounded(), seed, "selection")
            if own.mean >= value.mean - 2 * value.error * own.exact - 1e-9 * abs(value.mean):
                return rounded, own
        return controller, value


def as_method(given: Method | str) -> Method:
    if isinstance(given, str):
        name, settings = parse_call(given)
        if name not in METHODS:
            raise unknown("method", name, METHODS)
        return METHODS[name](**settings)
    expect(given, Method, f"a method: {', '.join(METHODS)}")
    return given


def controller_gradient(
    controller: Controller,
    env: AWorld,
    method: Method | str = "exact",
    *,
    criterion: Criterion | None = None,
    discount: float | None = None,
    seed: int = 0,
) -> Estimate:
    """One method's estimate of a controller's value, and of its gradient by the controller's `params`."""
    task, hidden = Task.of(env, criterion, discount), getattr(controller, "hidden", None)
    controller.check(task.world.spec)
    chosen = Search.of(task, Ascent(nodes=controller.nodes, hidden=hidden), method).method
    with chosen.estimator(task, seeds.key(seed, "gradients")) as estimate:
        return estimate(controller)


def require_room(task: Task, nodes: int) -> None:
    world, model = task.situations, task.model
    largest = max(max(world.blocks, model.observations + 1) * nodes, world.slots) * nodes * model.actions
    require_entries(largest, f"A controller of {nodes:,} nodes on {task.title}")


def _is_large(task: Task, nodes: int) -> bool:
    return task.situations.count * nodes > MOST_DENSE


def _has_stalled(curve: list[float]) -> bool:
    """Progress is measured against both the value and the rise so far, so no offset of rewards hides it."""
    if len(curve) <= _PATIENCE:
        return False
    best = max(curve)
    return best - max(curve[:-_PATIENCE]) <= _PROGRESS * min(abs(best), best - curve[0])
