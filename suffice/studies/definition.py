"""A study as its TOML file states it."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from suffice import registry
from suffice.encoders.networks import network_for
from suffice.errors import SufficeError, unknown
from suffice.objectives.representations import resolve
from suffice.objectives.trainer import Training
from suffice.rl.actor import Torso
from suffice.rl.agent import Agent
from suffice.rl.controlling import END_TO_END
from suffice.rl.sac import SAC
from suffice.settings import Settings
from suffice.studies.presets import preset_files


class Collection(Settings):
    steps: PositiveInt = 50_000


class Procedure(Settings):
    """What every cell of a study shares, so that a comparison changes one thing."""

    data: Collection = Collection()
    training: Training = Training()
    agent: Annotated[Agent, registry.named("agent"), registry.DESCRIBED] = SAC()
    episodes: PositiveInt = 500
    """Fresh episodes behind each final return."""


class Study(Procedure):
    title: str = ""
    envs: tuple[str, ...] = Field(min_length=1)
    representations: tuple[str, ...] = Field(min_length=1)
    seeds: tuple[int, ...] = Field(default=(0, 1, 2), min_length=1)
    plugins: tuple[Path, ...] = ()

    def model_post_init(self, _: object) -> None:
        """Refuse, before any work, what would otherwise fail in every cell."""
        for name in ("envs", "representations", "seeds"):
            values = getattr(self, name)
            if len(set(values)) < len(values):
                raise SufficeError(f"The study's {name} repeat: {list(values)}. List each one once.")
        for representation in self.representations:
            resolve(representation, also=[END_TO_END])
        if getattr(self.agent, "network", None):
            raise SufficeError("A study has one network for all cells. Set it under [training], not [agent].")
        if END_TO_END in self.representations and (self.training.frames, self.training.latent) != (
            1,
            Torso.latent,
        ):
            raise SufficeError(
                f"End-to-end SAC reads 1 frame into {Torso.latent} dimensions, so it would not compare with "
                "these encoders. Leave frames and latent at those values."
            )
        for env in self.envs:
            spec = registry.build("env", env).spec
            network_for(spec.observations, self.training.network)
            self.agent.fitted_to(spec)
            if {"truth", "supervised"} & set(self.representations):
                spec.require_labels(f"A truth or supervised reference on {env}")


def read_study(source: str | os.PathLike[str], seeds: Sequence[int] | None, plugins: Sequence[Path]) -> Study:
    """From a preset's name or a file's path. The file's plug-ins are relative to it, and are loaded here."""
    path = preset_files().get(str(source), Path(source))
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise SufficeError(
                f"No study file at {path}. Give a .toml file, or a preset from `suffice list`."
            )
        raise unknown("study", str(source), preset_files())
    try:
        table: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SufficeError(f"{path} is not valid TOML in UTF-8: {error}.") from None

    listed = table.get("plugins", [])
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise SufficeError(f'In {path}, plugins must be a list of paths, such as ["mine.py"].')
    files = [file.resolve() for file in (*(path.parent / name for name in listed), *plugins)]
    for file in files:
        registry.load_plugin(file)
    if isinstance(table.get("agent"), dict):
        table["agent"].setdefault("name", "sac")
    chosen = {} if seeds is None else {"seeds": tuple(seeds)}
    return Study(**{"title": path.stem, **table, "plugins": tuple(dict.fromkeys(files)), **chosen})
