"""A study as its TOML file states it."""

import os
import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from suffice import registry
from suffice.analysis.audit.auditing import parts_of
from suffice.analysis.exact.objectives import named_objectives
from suffice.encoders.foreign import is_named
from suffice.encoders.networks import network_for
from suffice.encoders.plain import PLAIN
from suffice.encoders.true_model import TRUE_MODEL, true_model
from suffice.envs.lookup import as_compiled, as_env, is_file
from suffice.errors import SufficeError, unknown
from suffice.objectives.base import Objective
from suffice.objectives.trainer import Training
from suffice.rl.actor import Torso
from suffice.rl.agent import Agent
from suffice.rl.backpropagation import Backpropagation
from suffice.rl.controlling import END_TO_END
from suffice.rl.references import require_reference
from suffice.rl.regretting import Loop, model_objective
from suffice.rl.sac import SAC
from suffice.settings import Settings
from suffice.studies.exact_cells import Exact
from suffice.studies.presets import preset_files
from suffice.studies.recipes import recipe

_SWEPT = ("objective", "training", "backpropagation")


class Collection(Settings):
    steps: PositiveInt = 50_000


class Procedure(Settings):
    """What every cell of a study shares, so that a comparison changes one thing."""

    data: Collection = Collection()
    training: Training = Training()
    agent: Annotated[Agent, registry.named("agent"), registry.DESCRIBED] = SAC()
    episodes: PositiveInt = 500
    """Fresh episodes behind each final return."""
    gap: bool = True
    """Whether to refit both posteriors on each state-space model."""
    audit: bool | tuple[str, ...] = True
    """Whether to audit each encoder, or which parts to run."""
    backpropagation: Backpropagation = Backpropagation()
    loop: Loop | None = None
    """If given, cells learn online and count their regret, with no dataset, probes or agent."""
    exact: Exact | None = None
    """If given, the worlds are finite MDPs and the representations exact objectives. Nothing is trained."""

    def at(self, representation: str, point: dict[str, Any]) -> tuple[Objective, "Procedure"]:
        """The loop's objective and procedure at one point of the grid."""
        own: dict[str, dict[str, Any]] = {part: {} for part in _SWEPT}
        for address, value in point.items():
            part, _, setting = address.partition(".")
            if part not in own:
                raise unknown("part of the grid", part, _SWEPT)
            own[part][setting] = value
        objective, changes = model_objective(representation), own.pop("objective")
        if changes:
            [(_, term), *others] = objective.as_sum().terms
            if others:
                raise SufficeError(
                    f"A grid can change the settings of one objective, and {representation} is a sum."
                )
            objective = term.changed(**changes)
        return objective, self.model_copy(
            update={part: getattr(self, part).changed(**own[part]) for part in own}
        )


class Study(Procedure):
    title: str = ""
    envs: tuple[str, ...] = Field(min_length=1)
    representations: tuple[str, ...] = Field(min_length=1)
    seeds: tuple[int, ...] = Field(default=(0, 1, 2), min_length=1)
    plugins: tuple[Path, ...] = ()
    folder: Path = Field(default=Path(), exclude=True)
    """That the paths in `envs` start from."""
    grid: dict[str, dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]]] = Field(default_factory=dict)
    """For the loop: lists of values for settings of the objective, training and backpropagation."""

    @property
    def points(self) -> list[dict[str, Any]]:
        """Every combination in the grid, as {"training.learning_rate": 0.01, ...}."""
        lists = {f"{part}.{name}": values for part, own in self.grid.items() for name, values in own.items()}
        return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]

    def located(self, env: str) -> str:
        return str(self.folder / env) if is_file(env) else env

    def model_post_init(self, _: object) -> None:
        """Refuse, before any work, what would otherwise fail in every cell."""
        for name in ("envs", "representations", "seeds", "points"):
            values = getattr(self, name)
            if len(set(map(str, values))) < len(values):
                raise SufficeError(f"The study's {name} repeat: {list(values)}. List each one once.")
        if self.exact:
            self._check_exact(self.exact)
        else:
            self._check_learning()

    def _check_exact(self, exact: Exact) -> None:
        if unused := self.model_fields_set & {*Procedure.model_fields, "grid"} - {"exact"}:
            raise SufficeError(f"An exact study trains nothing. Remove {', '.join(sorted(unused))}.")
        named_objectives(self.representations)
        for env in self.envs:
            exact.check(self.located(env))

    def _check_learning(self) -> None:
        parts_of(self.audit)
        objectives = {recipe(representation).objective for representation in self.representations}
        if self.loop:
            self._check_loop(self.loop)
        else:
            self._check_offline()
        if getattr(self.agent, "network", None):
            raise SufficeError("A study has one network for all cells. Set it under [training], not [agent].")
        shape = self.training.frames, self.training.memory, self.training.latent
        if END_TO_END in self.representations and shape != (1, 0, Torso.latent):
            raise SufficeError(
                f"End-to-end SAC reads 1 frame into {Torso.latent} dimensions, so it would not compare with "
                "these encoders. Leave frames, memory and latent at their defaults."
            )
        for env in self.envs:
            world = as_env(self.located(env))
            spec = world.spec
            if TRUE_MODEL in objectives:
                true_model(world)
            if self.loop:
                require_reference(as_compiled(world, "The loop"))
            network_for(spec.observations, self.training.network)
            self.agent.fitted_to(spec)
            if {"truth", "supervised"} & set(self.representations):
                spec.require_labels(f"A truth or supervised reference on {env}")

    def _check_loop(self, loop: Loop) -> None:
        for representation, point in product(self.representations, self.points):
            _, own = self.at(representation, point)
            loop.budgeted(own.training, own.backpropagation)

    def _check_offline(self) -> None:
        if self.grid:
            raise SufficeError("A [grid] sweeps the loop's settings. Add a [loop] table, or remove the grid.")
        models = {
            recipe(name).read_out is not None
            for name in self.representations
            if name not in PLAIN and not is_named(name)
        }
        if len(models) > 1 and not self.training.memory:
            raise SufficeError(
                "State-space models are recurrent, and the other encoders here would not be, so they "
                "would not compare. Set memory = 32 under [training]."
            )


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
    return Study(
        **{
            "title": path.stem,
            "folder": path.resolve().parent,
            **table,
            "plugins": tuple(dict.fromkeys(files)),
            **chosen,
        }
    )
