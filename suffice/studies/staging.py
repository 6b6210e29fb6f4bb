"""The stages that a cell is made of, named by all that determines them."""

import hashlib
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple, cast

from suffice.analysis.audit.auditing import has_values, needs_agent, parts_of
from suffice.analysis.controllers import cells as controllers
from suffice.analysis.exact.objectives import named_objectives
from suffice.encoders.foreign import is_belief
from suffice.encoders.plain import Raw
from suffice.encoders.read_outs import DEFAULT
from suffice.encoders.true_model import TRUE_MODEL
from suffice.objectives.training import Training
from suffice.rl.controllers.ascent import Ascent
from suffice.rl.controlling import END_TO_END
from suffice.rl.imagining import AGENT, POLICY
from suffice.rl.model_based.base import ModelBased
from suffice.spaces import Continuous, Spec
from suffice.storage import slug
from suffice.studies.checks import check_comparable, check_loop, check_setting
from suffice.studies.definition import Study
from suffice.studies.fingerprints import Files, code_digest
from suffice.studies.parts import Part, Parts, Source
from suffice.studies.procedure import Procedure
from suffice.studies.recipes import Recipe, recipe
from suffice.studies.stages import Cell, Stage
from suffice.studies.sweeping import Calls, points
from suffice.studies.tuning import values_to_try


class _Setting(NamedTuple):
    """A world or a dataset, at one point of the sweep."""

    title: str
    procedure: Procedure
    world: Part | None
    source: Source | None


class Stager:
    """Gathers the stages of all the cells that it is asked for, each once."""

    def __init__(self, study: Study, files: Files) -> None:
        self.study, self.parts, self.code = study, Parts(study, files), code_digest()
        self.stages: dict[str, Stage] = {}
        self.sources = {own.title: self.parts.source(own) for own in study.datasets}
        self.recipes = {
            name: recipe(name) if study.mode in ("offline", "loop") else Recipe(name, None)
            for name in study.representations
        }
        self.envs = {env: study.located(env) for env in study.envs}
        self.envs |= {title: own.env or "" for title, own in self.sources.items()}
        self.calls = {
            "env": Calls("env", list(filter(None, self.envs.values()))),
            "objective": Calls(
                "exact-objective" if study.mode == "exact" else "objective",
                [own.objective for own in self.recipes.values()],
            ),
            "agent": Calls("agent", study.agents),
            "controller": Calls("method", study.representations),
        }
        # A large sweep asks for each many times.
        for name in ("_training", "_grid", "_check_setting", "_spec", "_fitted", "_split"):
            setattr(self, name, cache(getattr(self, name)))

    def cells(self, title: str, point: dict[str, Any], procedure: Procedure) -> Iterator[Cell]:
        """Of one world or dataset, at one point of the sweep."""
        study, env = self.study, self.envs[title]
        world = self.parts.world(self.calls["env"].spelled(env, procedure.env)) if env else None
        self._check(at := _Setting(title, procedure, world, self.sources.get(title)))
        stages_of, agents = {
            "offline": (self._offline, study.agents if world else [""]),
            "loop": (self._loop, [AGENT]),
            "exact": (self._exact, [""]),
            "controller": (self._controllers, [""]),
        }[study.mode]
        swept = " ".join(f"{key.rpartition('.')[2]} {value}" for key, value in point.items())
        for name, agent, seed in product(self.recipes, agents, study.seeds):
            stages = [stage.name for stage in stages_of(at, name, agent, seed)]
            folder = _name([title, name, agent, swept], seed, [repr(point), *stages])
            yield Cell(folder, title, name, agent, seed, point, stages)

    def _stage(
        self, kind: str, words: list[str], seed: int, needs: dict[str, Stage] | None = None, **parts: Part
    ) -> Stage:
        needs = needs or {}
        own = [self.code, kind, *(key + part.digest for key, part in parts.items())]
        name = f"{kind}/{_name(words, seed, [*own, *(role + need.name for role, need in needs.items())])}"
        if name not in self.stages:
            # An import is a copy, so its source matters no further.
            watched = [need.watched for need in needs.values() if need.kind != "imports"]
            watched += [part.watched for part in parts.values()]
            self.stages[name] = Stage(
                name,
                seed,
                {key: part.given for key, part in parts.items()},
                {role: need.name for role, need in needs.items()},
                {file: stamp for own in watched for file, stamp in own.items()},
                family=str(hash((*own, *(need.family for need in needs.values())))),
                depth=max((need.depth + 1 for need in needs.values()), default=0),
            )
        return self.stages[name]

    def _objective(self, at: _Setting, name: str) -> Part:
        return self.parts.objective(
            self.calls["objective"].spelled(self.recipes[name].objective, at.procedure.objective)
        )

    def _exact(self, at: _Setting, name: str, agent: str, seed: int) -> list[Stage]:
        assert at.world
        given = {"objective": self._objective(at, name), "exact": self.parts.plain(at.procedure.exact)}
        return [self._stage("surveys", [at.title, name], seed, {}, env=at.world, **given)]

    def _controllers(self, at: _Setting, name: str, agent: str, seed: int) -> list[Stage]:
        assert at.world
        return [
            self._stage("controllers", [at.title, name], seed, {}, env=at.world, **self._method(at, name))
        ]

    def _method(self, at: _Setting, name: str) -> dict[str, Part]:
        """A baseline reads only the task's settings, so a sweep of the others finds it once."""
        table = at.procedure.controller
        task = {key: table[key] for key in ("criterion", "discount") if key in table}
        return {
            "method": self.parts.plain(self.calls["controller"].spelled(name, table)),
            "task": self.parts.table(task),
        }

    def _loop(self, at: _Setting, name: str, agent: str, seed: int) -> list[Stage]:
        assert at.world
        needs = {}
        if isinstance(at.world.made.spec.actions, Continuous):
            needs["reference"] = self._stage("references", [at.title], 0, env=at.world)
        given = {
            key: self.parts.plain(getattr(at.procedure, key))
            for key in ("loop", "training", "backpropagation", "episodes")
        }
        objective = self._objective(at, name)
        return [
            self._stage("loops", [at.title, name], seed, needs, env=at.world, objective=objective, **given)
        ]

    def _offline(self, at: _Setting, name: str, agent: str, seed: int) -> list[Stage]:
        (objective, read_out), words, plain = self.recipes[name], [at.title, name], self.parts.plain
        if objective == END_TO_END:
            return self._agent(at, name, agent, seed)
        needs, seen = self._representation(at, name, seed)
        if read_out == POLICY:
            assert at.world
            given = {key: plain(getattr(at.procedure, key)) for key in ("backpropagation", "episodes")}
            return [self._stage("imaginings", words, seed, needs, env=at.world, **given)]
        stages = list(needs.values()) if read_out in (None, DEFAULT) else []
        needs = needs | {"dataset": self._dataset(at, seed)}
        if read_out == DEFAULT:
            stages.append(self._stage("assessments", words, seed, needs, gap=plain(at.procedure.gap)))
        alone, acted = self._split(at.procedure.audit, at.world and at.world.given)
        world = {"env": at.world} if at.world and is_belief(name) else {}
        stages.append(self._stage("probes", words, seed, needs, parts=plain(alone), **seen, **world))
        acting = self._agent(at, name, agent, seed)
        models = bool(agent) and isinstance(self.parts.agent(agent).made, ModelBased)
        if models or "forecast" in self.study.procedure:
            world = {"env": at.world} if at.world else {}
            settings = plain(at.procedure.forecast)
            stages.append(self._stage("forecasts", words, seed, needs, settings=settings, **seen, **world))
        if acted:
            assert at.world
            if "values" in acted and needs_agent(at.world.made):
                # A planner has no critic, and a model-based agent's few steps would leave SAC's a poor one.
                plainly = at._replace(procedure=at.procedure.changed(agent={}))
                needs["critic"] = (
                    self._agent(plainly, "truth", "sac", seed, tuned=False)
                    if models
                    else self._agent(at, "truth", agent, seed)
                )[-1]
            if "visited" in acted:
                needs["policy"] = acting[-1]
            stages.append(self._stage("audits", words, seed, needs, env=at.world, parts=plain(acted), **seen))
        return stages + acting

    def _dataset(self, at: _Setting, seed: int) -> Stage:
        if at.source:
            return self._stage("imports", [at.title], 0, source=at.source.part)
        assert at.world
        steps = self.parts.plain(at.procedure.data.steps)
        return self._stage("datasets", [at.title], seed, env=at.world, steps=steps)

    def _representation(self, at: _Setting, name: str, seed: int) -> tuple[dict[str, Stage], dict[str, Part]]:
        """The stage that trains it, if any, and the arguments that open it."""
        objective, read_out = own = self.recipes.get(name) or Recipe(name, None)
        if not own.learns or objective == END_TO_END:
            return {}, {"named": self.parts.plain(objective)}
        given = {"objective": self._objective(at, name)}
        given["training"] = self._training(at.procedure.training, "elbo" if read_out else objective)
        if objective == TRUE_MODEL and at.world:
            given["env"] = at.world
        encoder = self._stage(
            "encoders", [at.title, objective], seed, {"dataset": self._dataset(at, seed)}, **given
        )
        return {"encoder": encoder}, {"read_out": self.parts.plain(read_out)}

    def _training(self, training: Training, objective: str) -> Part:
        """Without the settings that it ignores, so that a sweep of those trains it once."""
        if objective == "random":
            return self.parts.plain(Training(**training.shape))
        return self.parts.plain(
            training.changed(bottleneck=0) if objective in ("supervised", "elbo") else training
        )

    def _agent(self, at: _Setting, name: str, agent: str, seed: int, tuned: bool = True) -> list[Stage]:
        """The stage that tunes it, if any, and then its own."""
        if not at.world:
            return [self._stage("agents", [], 0)]
        torso = at.procedure.training.network if name == END_TO_END else None
        own = self._fitted(self.calls["agent"].spelled(agent, at.procedure.agent), torso, at.world.given)
        if name in (END_TO_END, "raw"):
            spec = self._spec(at.world.given)
            own.made.check_observations(spec.observations if name == END_TO_END else Raw(spec).features)
        words, episodes = [at.title, name, agent], self.parts.plain(at.procedure.episodes)

        def stage(kind: str, seed: int, more: dict[str, Stage], **given: Part) -> Stage:
            assert at.world
            needs, seen = self._representation(at, name, seed)
            return self._stage(
                kind, words, seed, needs | more, env=at.world, agent=own, episodes=episodes, **seen, **given
            )

        if not (tuned and self.study.tuning):
            return [stage("agents", seed, {})]
        trials = {
            f"{index} {own_seed}": stage("trials", own_seed, {}, tried=tried)
            for index, tried in enumerate(self._grid(own.made))
            for own_seed in self.study.tuning.seeds
        }
        tuning = self._stage("tunings", words, 0, trials)
        return [tuning, stage("agents", seed, {"tuning": tuning})]

    def _grid(self, agent: Any) -> list[Part]:
        assert self.study.tuning
        for tried in (grid := list(points(values_to_try(self.study.tuning, agent)))):
            agent.changed(**tried)
        return [self.parts.table(tried) for tried in grid]

    def _check(self, at: _Setting) -> None:
        procedure, world = at.procedure, cast(Any, at.world and at.world.made)
        if self.study.mode == "exact":
            named_objectives([self._objective(at, name).given for name in self.recipes])
            procedure.exact.check(world)
        elif self.study.mode == "controller":
            for given in (self._method(at, name) for name in self.recipes):
                controllers.check(world, given["method"].given, Ascent(**given["task"].given))
        elif self.study.mode == "loop":
            check_loop(procedure, self.recipes, world)
        else:
            check_comparable(procedure.training, self.recipes)
            self._check_setting(at.title, procedure.training.network, at.world and at.world.given)

    def _check_setting(self, title: str, network: Any, env: str | None) -> None:
        world, source = env and self.parts.world(env).made, self.sources.get(title)
        check_setting(title, self.recipes, network, world, source.spec if source else self._spec(env))

    def _spec(self, env: Any) -> Spec:
        return self.parts.world(env).made.spec

    def _fitted(self, agent: str, torso: Any, env: str) -> Part:
        (part := self.parts.agent(agent, torso)).made.fitted_to(self._spec(env))
        return part

    def _split(self, audit: Any, env: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The parts of the audit that need no agent, and those that do, which a new agent must run again."""
        parts = set(parts_of(audit))
        acted = parts & {"values", "visited", "aliasing" * ("values" in parts)}
        acted = acted if env and has_values(self._spec(env)) else set()
        return tuple(sorted(parts - acted - {"values", "visited"})), tuple(sorted(acted))


_slug = cache(slug)


def _name(words: list[str], seed: int, determinants: list[str]) -> str:
    found = hashlib.sha256("\0".join([*words, str(seed), *determinants]).encode()).hexdigest()
    return "_".join([*filter(None, map(_slug, words)), f"seed{seed}", found[:12]])
