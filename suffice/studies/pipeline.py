"""The work of one cell: collect, train, freeze, probe and control."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from suffice import registry, storage
from suffice.analysis.probing import probe
from suffice.data.collection import collect
from suffice.data.episodes import Episodes
from suffice.data.stored import load
from suffice.data.summary import inspect
from suffice.envs.base import Env
from suffice.objectives.representations import train
from suffice.results import Row
from suffice.rl.controlling import END_TO_END, control
from suffice.studies.cells import Cell
from suffice.studies.definition import Procedure

EXHIBITS = "exhibits.safetensors"
_FRAMES, _POINTS = 8, 1500


def run_cell(cell: Cell, procedure: Procedure, study: Path) -> None:
    """Write the cell's folder: its rows, encoder and policy, and what the report draws from."""
    env: Env = registry.build("env", cell.env)
    rows: list[Row] = []
    exhibits: dict[str, Any] = {}
    encoder, labels = None, {}
    if cell.representation != END_TO_END:
        data = _dataset(cell, env, procedure, study)
        encoder = train(cell.representation, data, seed=cell.seed, **dict(procedure.training))
        rows += encoder.log.rows
        if data.spec.observations.is_image:
            exhibits["frames"] = data.observations[np.linspace(0, data.lengths[0] - 1, _FRAMES).astype(int)]
        if data.spec.labels:
            probes, coverage = probe(encoder, data, seed=cell.seed, reference=False), inspect(data).coverage
            rows += probes.rows
            for index, label in enumerate(data.spec.labels):
                pair = probes.decoded[label.name]
                exhibits[f"decoded {index}"] = pair[:, :: pair.shape[1] // _POINTS + 1].astype(np.float32)
                labels[label.name] = {"label": label.model_dump(), "coverage": asdict(coverage[label.name])}
        del data  # Unmaps the frames before the agent's replay is made.

    torso = procedure.training.network if encoder is None else None
    agent = procedure.agent.changed(network=torso) if torso else procedure.agent
    outcome = control(encoder, env, agent=agent, seed=cell.seed, episodes=procedure.episodes)
    named = [replace(row, env=cell.env, representation=cell.representation) for row in (*rows, *outcome.rows)]
    with storage.new_folder(cell.folder(study), "cell") as folder:
        if encoder is not None:
            encoder.save(folder / "encoder")
        outcome.save(folder / "policy")
        storage.write_arrays(folder / EXHIBITS, exhibits)
        storage.write_manifest(folder, "cell", {"labels": labels, "rows": [asdict(row) for row in named]})


def _dataset(cell: Cell, env: Env, procedure: Procedure, study: Path) -> Episodes:
    """The first cell that needs a dataset collects it; the others wait, and map the same files."""
    path = study / "datasets" / cell.dataset
    with FileLock(study / "logs" / f"{cell.dataset}.lock"):
        return load(path) if path.exists() else collect(env, procedure.data.steps, seed=cell.seed, out=path)
