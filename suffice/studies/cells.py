"""A cell is one world, representation, seed and point of a grid. This lays out cells and their folders."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import suffice
from suffice import registry, storage
from suffice.envs.lookup import as_env
from suffice.studies.definition import Procedure, Study
from suffice.studies.exact_cells import search_in
from suffice.studies.recipes import recipe


@dataclass(frozen=True)
class Cell:
    env: str
    representation: str
    seed: int
    name: str
    """Of its folder. It ends in a hash of all that determines the cell, so a stale one is never found."""
    world: str
    """`env`, with a file's full path."""
    shared: dict[str, str]
    """The names, made the same way, of what it may share with other cells, by kind."""
    point: dict[str, Any]
    """Its settings from the grid."""

    def __str__(self) -> str:
        return f"{self.env}, {self.representation}, seed {self.seed}" + "".join(
            f", {key} = {value}" for key, value in self.point.items()
        )

    def folder(self, study: Path) -> Path:
        return study / "cells" / self.name

    def log(self, study: Path) -> Path:
        return study / "logs" / f"{self.name}.log"

    def failure(self, study: Path) -> Path:
        """Holds the cause, if the latest attempt failed."""
        return study / "logs" / f"{self.name}.failed"


def procedure_of(study: Study) -> dict[str, Any]:
    return study.model_dump(mode="json", include=set(Procedure.model_fields))


def plan(study: Study) -> list[Cell]:
    package = Path(suffice.__file__).parent
    sources = [*sorted(package.rglob("*.py")), *study.plugins]
    code = [storage.library_versions(), [hashlib.sha256(file.read_bytes()).hexdigest() for file in sources]]
    procedure = procedure_of(study)
    worlds = {env: [_described(study.located(env)), code] for env in study.envs}

    def shared(env: str, representation: str, seed: int) -> dict[str, str]:
        if study.exact:
            return {}
        world, data, own = worlds[env], procedure["data"], f"seed{seed}"
        return {
            "datasets": _folder_name([env, own], [world, data]),
            "models": _folder_name(
                [env, recipe(representation).objective, own], [world, data, procedure["training"]]
            ),
            "agents": _folder_name([env, "truth", own], [world, procedure["agent"], procedure["episodes"]]),
            "references": _folder_name([env], world),
        }

    return [
        Cell(
            env,
            representation,
            seed,
            name=_folder_name([env, representation, f"seed{seed}"], [worlds[env], procedure, point]),
            world=study.located(env),
            shared=shared(env, representation, seed),
            point=point,
        )
        for env in study.envs
        for representation in study.representations
        for point in study.points
        for seed in study.seeds
    ]


def _described(env: str) -> dict[str, Any]:
    return registry.describe(search_in(env) or as_env(env))


def _folder_name(words: list[str], determinants: Any) -> str:
    digest = hashlib.sha256(json.dumps([words, determinants], sort_keys=True).encode()).hexdigest()
    return "_".join([*(re.sub(r"[^A-Za-z0-9]+", "-", word).strip("-")[:40] for word in words), digest[:12]])
