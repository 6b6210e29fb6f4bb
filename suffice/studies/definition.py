"""A study as its TOML file states it."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import to_jsonable_python

from suffice import registry
from suffice.envs.lookup import is_file
from suffice.errors import SufficeError, unknown
from suffice.settings import Listed, Settings
from suffice.studies.presets import preset_files
from suffice.studies.procedure import USED, Mode, Procedure
from suffice.studies.slurm import Slurm
from suffice.studies.sweeping import with_values

_OFFLINE = ("datasets", "agents", "tuning")


class Dataset(Settings):
    path: str = Field(min_length=1)
    name: str = ""
    """What results call it; by default the path."""
    env: str | None = None
    """Where agents act. By default the world that it was collected from, if that is known."""
    read: dict[str, Any] = Field(default_factory=dict)
    """The fields of `Reading`."""

    @property
    def title(self) -> str:
        return self.name or self.path


class Tuning(Settings):
    seeds: Annotated[tuple[int, ...], Listed] = Field(default=(1000, 1001), min_length=1)
    agent: dict[str, Annotated[tuple[Any, ...], Listed, Field(min_length=1)]] = Field(default_factory=dict)
    """The values to try. By default the agent's learning rate, a third of it and three times it."""


class Study(Settings):
    title: str = ""
    envs: Annotated[tuple[str, ...], Listed] = ()
    datasets: Annotated[
        tuple[
            Annotated[Dataset, BeforeValidator(lambda own: {"path": own} if isinstance(own, str) else own)],
            ...,
        ],
        Listed,
    ] = ()
    representations: Annotated[tuple[str, ...], Listed] = Field(min_length=1)
    agents: Annotated[tuple[str, ...], Listed] = Field(default=("sac",), min_length=1)
    seeds: Annotated[tuple[int, ...], Listed] = Field(default=(0, 1, 2), min_length=1)
    plugins: Annotated[tuple[Path, ...], Listed] = ()
    inputs: Annotated[tuple[Path, ...], Listed] = ()
    """Files that the plug-ins read, such as pretrained weights."""
    tuning: Tuning | None = None
    slurm: Slurm = Slurm()

    procedure: dict[str, Any]
    """The fields of `Procedure`, where a list may be a sweep."""
    folders: dict[str, Path]
    """That the paths under each key start from."""

    @property
    def mode(self) -> Mode:
        return next((mode for mode in USED if mode in self.procedure), "offline")

    def path(self, key: str, given: str | Path) -> Path:
        return self.folders[key] / os.path.expanduser(given)  # noqa: PTH111 (pathlib's raises)

    def located(self, env: str, key: str = "envs") -> str:
        return str(self.path(key, env)) if is_file(env) else env

    def model_post_init(self, _: object) -> None:
        if not (self.envs or self.datasets):
            raise SufficeError('A study needs envs or datasets, such as envs = ["catcher"].')
        lists = {name: getattr(self, name) for name in ("representations", "agents", "seeds")}
        lists["envs and datasets"] = (*self.envs, *(own.title for own in self.datasets))
        lists["seeds and tuning.seeds"] = self.seeds + (self.tuning.seeds if self.tuning else ())
        for name, values in lists.items():
            if len(set(values)) < len(values):
                raise SufficeError(f"The study's {name} repeat: {list(values)}. List each one once.")
        unused = self.procedure.keys() - USED[self.mode]
        unused |= self.model_fields_set.intersection(_OFFLINE if self.mode != "offline" else ())
        if unused:
            raise SufficeError(
                f"A study with [{self.mode}] has no use for {', '.join(sorted(unused))}. Remove it."
            )


def read_study(
    source: str | os.PathLike[str],
    settings: Mapping[str, Any],
    plugins: Sequence[str | os.PathLike[str]] = (),
    tune: bool = False,
) -> Study:
    """From a preset's name or a file's path, with `settings` in place of its own. Plug-ins are loaded here.

    A path in the file starts from the file, and one in `settings` from the current folder.
    """
    path = preset_files().get(str(source), Path(source))
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise SufficeError(
                f"No study file at {path}. Give a .toml file, or a preset from `suffice list`."
            )
        raise unknown("study", str(source), preset_files())
    try:
        table: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SufficeError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    table = _with_agents(table)
    for key, value in to_jsonable_python(settings, fallback=_plain).items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            value = table[key] | value
        table = with_values(
            table, {"agents" if key == "agent" and not isinstance(value, dict) else key: value}
        )
    table = ({"tuning": {}} if tune else {}) | _with_agents(table, replace=True)

    known = (Study.model_fields.keys() - {"procedure", "folders"}) | Procedure.model_fields.keys()
    for key in table.keys() - known:
        raise unknown("study setting", key, known)
    procedure = {key: table.pop(key) for key in list(table) if key in Procedure.model_fields}
    folders = {key: Path.cwd() if key in settings else path.resolve().parent for key in known}
    study = Study(**{"title": path.stem} | table, procedure=procedure, folders=folders)
    files = [*(study.path("plugins", own) for own in study.plugins), *map(Path, plugins)]
    study = study.model_copy(update={"plugins": tuple(dict.fromkeys(own.resolve() for own in files))})
    for file in study.plugins:
        registry.load_plugin(file)
    return study


def _with_agents(table: dict[str, Any], replace: bool = False) -> dict[str, Any]:
    """`agent = "sac"`, and a `name` under `[agent]`, both stand for `agents`."""
    given = table.get("agent", {})
    own = dict(given) if isinstance(given, dict) else {"name": given}
    if "name" not in own:
        return table
    if "agents" in table and not replace:
        raise SufficeError("The study names its agents twice. Keep agents, and only settings under [agent].")
    return table | {"agents": own.pop("name"), "agent": own}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise SufficeError(f"A study's settings are numbers, text and lists, and {value!r} is none of these.")
