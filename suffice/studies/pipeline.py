"""The work of each kind of stage: collect, train, probe and control; a loop, a survey or a controller."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from suffice import registry, storage
from suffice.analysis.audit.auditing import has_evidence
from suffice.analysis.controllers import cells
from suffice.analysis.planning.forecasting import forecast
from suffice.analysis.probes.probing import Probes, probe
from suffice.analysis.reports.comparison import NO_CHOICE, NO_WORLD, NOT_CAUSAL
from suffice.analysis.state_space.assessing import assess
from suffice.analysis.state_space.beliefs import beliefs
from suffice.data import stored
from suffice.data.collection import collect
from suffice.data.episodes import Episodes
from suffice.data.loading import load
from suffice.data.summary import coverage
from suffice.encoders.foreign import as_encoder
from suffice.encoders.read_outs import DEFAULT, Smoothed, source_of
from suffice.encoders.stored import load_encoder
from suffice.encoders.true_model import TRUE_MODEL, true_model
from suffice.envs.lookup import as_compiled, as_env
from suffice.errors import DivergedError, SufficeError
from suffice.objectives.representations import train
from suffice.objectives.training import Training
from suffice.observations import shown
from suffice.policy import Policy
from suffice.results import Row, measured
from suffice.rl.backpropagation import Backpropagation
from suffice.rl.controllers.ascent import Ascent
from suffice.rl.controlling import END_TO_END, Control, control
from suffice.rl.imagining import imagine
from suffice.rl.model_based.limits import WIDEST
from suffice.rl.references import train_on_truth
from suffice.rl.regretting import Loop, regret
from suffice.rl.returns import EPISODES
from suffice.rl.stored import load_policy, save_policy
from suffice.spaces import Discrete, Spec
from suffice.studies.exact_cells import Exact
from suffice.studies.stages import EXHIBITS, Folder, Stage

_FRAMES, _POINTS = 8, 1500
_DIVERGED = "diverged"


def make(stage: Stage, study: Folder, out: Path) -> None:
    """Fill `out` with the stage's rows, its dataset, encoder or policy, and what the report draws from."""
    work = _Work(stage.seed, {role: study.result(name) for role, name in stage.needs.items()}, out)
    function: Callable[..., Iterable[Row]] = getattr(work, stage.kind)
    rows = list(map(asdict, function(**stage.given)))
    if work.exhibits:
        storage.write_arrays(out / EXHIBITS, work.exhibits)
    origin = {"seed": stage.seed, "given": stage.given, "needs": stage.needs}
    storage.write_manifest(out, "stage", origin | work.notes | {"rows": rows})


@dataclass
class _Work:
    """A method for each kind of stage, under the name of its folder."""

    seed: int
    needs: dict[str, Path]
    out: Path
    exhibits: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    """For the manifest."""

    def datasets(self, env: str, steps: int) -> Iterable[Row]:
        collect(env, steps, seed=self.seed, out=self.out / "dataset")
        return ()

    def imports(self, source: dict[str, Any]) -> Iterable[Row]:
        """A copy, so that a later change to the source cannot reach a running study."""
        load(source["path"], out=self.out / "dataset", **source["read"])
        return ()

    def encoders(self, objective: str, training: dict[str, Any], env: str | None = None) -> Iterable[Row]:
        if objective == TRUE_MODEL:
            objective, training = "smoother", training | {"model": true_model(as_env(env))}
        encoder = train(objective, self._dataset(), seed=self.seed, **training)
        encoder.save(self.out / "encoder")
        return encoder.log.rows

    def assessments(self, gap: bool) -> Iterable[Row]:
        encoder, data = load_encoder(self.needs["encoder"] / "encoder"), self._dataset()
        if data.spec.labels:
            self.exhibits["beliefs"] = beliefs(source_of(encoder).inferrer, data, self.seed)
        return assess(encoder, data, seed=self.seed, gap=gap).rows

    def probes(self, parts: list[str], env: str | None = None, **seen: Any) -> Iterable[Row]:
        data = self._dataset()
        encoder = self._encoder(data.spec, env, **seen)
        if "named" in seen or seen["read_out"] not in (None, DEFAULT):
            encoder.save(self.out / "encoder")
        if data.spec.observations.has_pixels:
            frames = data.observations[np.linspace(0, data.lengths[0] - 1, _FRAMES).astype(int)]
            self.exhibits["frames"] = shown(data.spec.observations, frames)
        if not has_evidence(data.spec, parts):
            return ()
        probes, covered = probe(encoder, data, seed=self.seed, reference=False, audit=parts), coverage(data)
        self.notes["labels"] = [
            {"label": label.model_dump(), "coverage": asdict(covered[label.name])}
            for label in data.spec.labels
        ]
        for index, label in enumerate(data.spec.labels):
            pair = probes.decoded[label.name]
            self.exhibits[f"decoded {index}"] = pair[:, :: pair.shape[1] // _POINTS + 1].astype(np.float32)
        return self._with_witnesses(probes)

    def audits(self, env: str, parts: list[str], **seen: Any) -> Iterable[Row]:
        data, critic, policy = self._dataset(), self._policy("critic"), self._policy("policy")
        useful = data.spec.labels and ("values" in parts or policy)
        if not (useful or "aliasing" in parts):
            return ()
        encoder = self._encoder(data.spec, env, **seen)
        probes = probe(
            encoder, data, seed=self.seed, labels=False, audit=parts, env=env, critic=critic, policy=policy
        )
        return _without_origin(self._with_witnesses(probes))

    def forecasts(self, settings: dict[str, Any], env: str | None = None, **seen: Any) -> Iterable[Row]:
        data = self._dataset()
        encoder = self._encoder(data.spec, env, **seen)
        if isinstance(encoder, Smoothed) or encoder.features.size > WIDEST:
            return ()
        return _without_origin(forecast(encoder, data, seed=self.seed, env=env, **settings).rows)

    def agents(self, **given: Any) -> Iterable[Row]:
        tried = _notes(self.needs["tuning"])["chosen"] if "tuning" in self.needs else {}
        found = self._control(tried=tried, **given) if given else NO_WORLD
        return (
            [Row(metric="return", value=None, status=found)] if isinstance(found, str) else self._saved(found)
        )

    def trials(self, **given: Any) -> Iterable[Row]:
        """A setting that diverges is only a bad setting."""
        try:
            found = self._control(baselines=False, **given)
        except DivergedError:
            found = _DIVERGED
        self.notes["score"] = found if isinstance(found, str) else found.final("return")
        return ()

    def tunings(self) -> Iterable[Row]:
        """The setting with the best mean return over the tuning seeds; of equals, the first."""
        settings, scores = {}, dict[str, list[Any]]()
        for trial in map(_notes, self.needs.values()):
            title = ", ".join(f"{key} = {value}" for key, value in trial["given"]["tried"].items())
            settings[title] = trial["given"]["tried"]
            scores.setdefault(title, []).append(trial["score"])
        means = {
            title: fmean(own) for title, own in scores.items() if not any(isinstance(x, str) for x in own)
        }
        if not means and any(_DIVERGED in own for own in scores.values()):
            raise SufficeError(
                "The agent diverged at every setting under [tuning]. Try a lower learning_rate."
            )
        best = max(means, key=means.__getitem__, default="")
        self.notes["chosen"] = settings.get(best, {})
        if means:
            for title in scores:
                yield Row(
                    metric="tuning_return",
                    target=title,
                    value=means.get(title),
                    status="ok" if title in means else _DIVERGED,
                )
            yield measured("tuned_return", means[best], target=best)

    def imaginings(self, env: str, backpropagation: dict[str, Any], episodes: int | None) -> Iterable[Row]:
        model = load_encoder(self.needs["encoder"] / "encoder")
        return self._saved(
            imagine(model, env, seed=self.seed, episodes=episodes or EPISODES, **backpropagation)
        )

    def references(self, env: str) -> Iterable[Row]:
        save_policy(train_on_truth(as_compiled(env, "The loop")), self.out / "policy", {}, force=False)
        return ()

    def loops(self, env: str, objective: str, episodes: int | None, **tables: Any) -> Iterable[Row]:
        records = {"loop": Loop, "training": Training, "backpropagation": Backpropagation}
        settings: dict[str, Any] = {name: record(**tables[name]) for name, record in records.items()}
        reference = self._policy("reference")
        return self._saved(
            regret(
                objective, env, seed=self.seed, episodes=episodes or EPISODES, on_truth=reference, **settings
            )
        )

    def surveys(self, env: str, objective: str, exact: dict[str, Any]) -> Iterable[Row]:
        result = Exact(**exact).run(env, objective, self.seed)
        self.notes["plate"] = result.gallery.plates[0].model_dump()
        return result.rows

    def controllers(self, env: str, method: str, task: dict[str, Any]) -> Iterable[Row]:
        found = cells.run(env, method, self.seed, Ascent(**task))
        found.save(self.out / "report")
        return found.rows

    def _dataset(self) -> Episodes:
        return stored.load(self.needs["dataset"] / "dataset")

    def _encoder(
        self, spec: Spec, env: str | None, named: str | None = None, read_out: str | None = None
    ) -> Any:
        if named:
            return None if named == END_TO_END else as_encoder(named, spec, env and as_env(env))
        return load_encoder(self.needs["encoder"] / "encoder", read_out)

    def _policy(self, role: str) -> Policy | None:
        """None too where no agent could act."""
        path = self.needs[role] / "policy" if role in self.needs else None
        return load_policy(path) if path and path.exists() else None

    def _control(
        self,
        env: str,
        agent: dict[str, Any],
        episodes: int | None,
        tried: dict[str, Any],
        baselines: bool = True,
        **seen: Any,
    ) -> Control | str:
        """Or the reason why no agent can act."""
        world = as_env(env)
        if isinstance(encoder := self._encoder(world.spec, env, **seen), Smoothed):
            return NOT_CAUSAL
        if world.spec.actions == Discrete(count=1):
            return NO_CHOICE
        torso = {"network": agent["network"]} if agent["network"] else {}
        chosen = registry.build("agent", agent["call"]).changed(**torso | tried)
        return control(encoder, world, agent=chosen, seed=self.seed, episodes=episodes, baselines=baselines)

    def _saved(self, outcome: Control) -> Iterable[Row]:
        outcome.save(self.out / "policy")
        return outcome.rows

    def _with_witnesses(self, probes: Probes) -> Iterable[Row]:
        self.notes["aliased"] = [pair.to_json() for pair in probes.aliased]
        self.exhibits |= {f"aliased {index}": pair.observations for index, pair in enumerate(probes.aliased)}
        return probes.rows


def _without_origin(rows: Iterable[Row]) -> Iterable[Row]:
    """The probes' stage already says whether the encoder's training data is unknown."""
    return (row for row in rows if row.metric != "training_data")


def _notes(stage: Path) -> dict[str, Any]:
    with storage.reading(stage, "stage") as manifest:
        return manifest
