"""The work of one cell: collect, train, freeze, probe and control; or the loop; or exact analysis."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from suffice import storage
from suffice.analysis.assessing import assess
from suffice.analysis.audit.auditing import has_evidence, needs_agent, parts_of
from suffice.analysis.beliefs import beliefs
from suffice.analysis.comparison import NO_CHOICE, NOT_CAUSAL
from suffice.analysis.probing import probe
from suffice.data.collection import collect
from suffice.data.episodes import Episodes
from suffice.data.stored import load
from suffice.data.summary import coverage
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder, is_named
from suffice.encoders.read_outs import DEFAULT, Smoothed, source_of
from suffice.encoders.stored import load_encoder
from suffice.encoders.true_model import TRUE_MODEL, true_model
from suffice.envs.host import AnyEnv
from suffice.envs.lookup import as_compiled, as_env
from suffice.objectives.representations import train
from suffice.observations import shown
from suffice.policy import Policy
from suffice.results import Row
from suffice.rl.controlling import END_TO_END, Control, control, load_control
from suffice.rl.imagining import POLICY, imagine
from suffice.rl.references import train_on_truth
from suffice.rl.regretting import regret
from suffice.rl.stored import load_policy, save_policy
from suffice.spaces import Continuous, Discrete
from suffice.studies.cells import Cell
from suffice.studies.definition import Procedure
from suffice.studies.recipes import recipe

EXHIBITS = "exhibits.safetensors"
_FRAMES, _POINTS = 8, 1500


def run_cell(cell: Cell, procedure: Procedure, study: Path) -> None:
    """Write the cell's folder: its rows, encoder and policy, and what the report draws from."""
    work, encoder, outcome = _Work(cell, procedure, study), None, None
    if procedure.exact:
        result = procedure.exact.run(cell.world, cell.representation, cell.seed)
        work.rows += result.rows
        work.notes["plate"] = result.gallery.plates[0].model_dump()
    elif procedure.loop:
        outcome = work.loop()
    else:
        encoder, outcome = work.offline()
    rows = (*work.rows, *(outcome.rows if outcome else ()))
    named = [replace(row, env=cell.env, representation=cell.representation, seed=cell.seed) for row in rows]
    with storage.new_folder(cell.folder(study), "cell") as folder:
        if encoder is not None:
            encoder.save(folder / "encoder")
        if outcome is not None:
            outcome.save(folder / "policy")
        storage.write_arrays(folder / EXHIBITS, work.exhibits)
        storage.write_manifest(folder, "cell", {**work.notes, "rows": [asdict(row) for row in named]})


@dataclass
class _Work:
    cell: Cell
    procedure: Procedure
    study: Path
    rows: list[Row] = field(default_factory=list)
    exhibits: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=lambda: {"labels": {}, "aliased": []})
    """For the manifest."""

    @cached_property
    def env(self) -> AnyEnv:
        return as_env(self.cell.world)

    def offline(self) -> tuple[Encoder | Smoothed | None, Control | None]:
        procedure, (objective, read_out) = self.procedure, recipe(self.cell.representation)
        common: dict[str, Any] = {"seed": self.cell.seed, "episodes": procedure.episodes}
        if objective == END_TO_END:
            torso = procedure.training.network
            agent = procedure.agent.changed(network=torso) if torso else procedure.agent
            return None, control(None, self.env, agent=agent, **common)
        if read_out == POLICY:
            model = load_encoder(self._model(objective))
            return None, imagine(model, self.env, **common, **dict(procedure.backpropagation))
        encoder = load_encoder(self._model(objective), read_out) if read_out else self._trained(objective)
        outcome = None
        if isinstance(encoder, Smoothed) or self.env.spec.actions == Discrete(count=1):
            status = NOT_CAUSAL if isinstance(encoder, Smoothed) else NO_CHOICE
            self.rows.append(Row(metric="return", value=None, status=status))
        elif objective == "truth":
            outcome = self._on_truth()
        else:
            outcome = control(encoder, self.env, agent=procedure.agent, **common)
        self._examine(encoder, read_out, outcome.policy if outcome else None)
        return encoder, outcome

    def loop(self) -> Control:
        objective, procedure = self.procedure.at(self.cell.representation, self.cell.point)
        on_truth = None
        if isinstance(self.env.spec.actions, Continuous):
            on_truth = load_policy(
                self._shared(
                    "references",
                    lambda path: save_policy(
                        train_on_truth(as_compiled(self.env, "The loop")), path, {}, force=False
                    ),
                )
            )
        settings = {
            name: getattr(procedure, name) for name in ("episodes", "loop", "training", "backpropagation")
        }
        return regret(objective, self.env, seed=self.cell.seed, on_truth=on_truth, **settings)

    def _examine(self, encoder: Encoder | Smoothed, read_out: str | None, policy: Policy | None) -> None:
        """The dataset is mapped only here and in training, so never beside a replay."""
        parts = parts_of(self.procedure.audit)
        critic = self._on_truth().policy if "values" in parts and needs_agent(self.env) else None
        data, seed = self._dataset(), self.cell.seed
        if read_out in (None, DEFAULT):
            self.rows += encoder.log.rows
        if read_out == DEFAULT:
            self.rows += assess(encoder, data, seed=seed, gap=self.procedure.gap).rows
        if data.spec.observations.has_pixels:
            frames = data.observations[np.linspace(0, data.lengths[0] - 1, _FRAMES).astype(int)]
            self.exhibits["frames"] = shown(data.spec.observations, frames)
        if data.spec.labels and read_out == DEFAULT:
            self.exhibits["beliefs"] = beliefs(source_of(encoder).inferrer, data, seed)
        if not has_evidence(data.spec, parts):
            return
        probes = probe(
            encoder, data, seed=seed, reference=False, audit=parts, env=self.env, critic=critic, policy=policy
        )
        self.rows += probes.rows
        covered = coverage(data)
        for index, label in enumerate(data.spec.labels):
            pair = probes.decoded[label.name]
            self.exhibits[f"decoded {index}"] = pair[:, :: pair.shape[1] // _POINTS + 1].astype(np.float32)
            self.notes["labels"][label.name] = {
                "label": label.model_dump(),
                "coverage": asdict(covered[label.name]),
            }
        for index, aliased in enumerate(probes.aliased):
            self.exhibits[f"aliased {index}"] = aliased.observations
            self.notes["aliased"].append(aliased.to_json())

    def _on_truth(self) -> Control:
        """The truth reference's agent, whose critic is also the yardstick of every value probe."""

        def make(path: Path) -> None:
            agent, episodes = self.procedure.agent, self.procedure.episodes
            control("truth", self.env, agent=agent, seed=self.cell.seed, episodes=episodes).save(path)

        return load_control(self._shared("agents", make))

    def _trained(self, objective: str) -> Encoder:
        if is_named(objective):
            return as_encoder(objective, self.env.spec)
        given: dict[str, Any] = {"model": true_model(self.env)} if objective == TRUE_MODEL else {}
        settings = dict(self.procedure.training) | given
        return train("smoother" if given else objective, self._dataset(), seed=self.cell.seed, **settings)

    def _model(self, objective: str) -> Path:
        return self._shared("models", lambda path: self._trained(objective).save(path))

    def _dataset(self) -> Episodes:
        steps, seed = self.procedure.data.steps, self.cell.seed
        return load(self._shared("datasets", lambda path: collect(self.env, steps, seed=seed, out=path)))

    def _shared(self, kind: str, make: Callable[[Path], object]) -> Path:
        """The first cell that needs a shared thing makes it; the others wait, and open the same files."""
        path = self.study / kind / self.cell.shared[kind]
        with FileLock(self.study / "logs" / f"{path.name}.lock"):
            if not path.exists():
                make(path)
        return path
