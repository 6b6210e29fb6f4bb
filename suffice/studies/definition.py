"""A study as its TOML file states it."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import to_jsonable_python

from suffice import registry
from suffice.envs.lookup import is_file
from suffice.errors import SufficeError, unknown
from suffice.settings import Listed, Settings, listed
from suffice.studies.presets import preset_files
from suffice.studies.procedure import USED, Mode, Procedure
from suffice.studies.slurm import Slurm
from suffice.studies.sweeping import with_values

_LISTS = ("envs", "datasets", "representations", "agents", "seeds", "plugins", "inputs")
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
    folder: Path
    """That the file's paths start from."""
    typed: frozenset[str]
    """The texts that came from outside the file. A path among them starts from the current folder."""

    @property
    def mode(self) -> Mode:
        return next((mode for mode in USED if mode in self.procedure), "offline")

    def path(self, given: str | Path) -> Path:
        start = Path.cwd() if Path(given) in map(Path, self.typed) else self.folder
        return start / os.path.expanduser(given)  # noqa: PTH111 (pathlib's raises for an unknown user)

    def located(self, env: str) -> str:
        return str(self.path(env)) if is_file(env) else env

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
    changes = to_jsonable_python(settings, fallback=_plain)
    for key, value in changes.items():
        table = _overridden(table, key, value)
    table = ({"tuning": {}} if tune else {}) | table

    known = (Study.model_fields.keys() - {"procedure", "folder", "typed"}) | Procedure.model_fields.keys()
    for key in table.keys() - known:
        raise unknown("study setting", key, known)
    procedure = {key: table.pop(key) for key in list(table) if key in Procedure.model_fields}
    where = {"folder": path.resolve().parent, "typed": frozenset(_texts_in(changes))}
    study = Study(**{"title": path.stem} | table | where, procedure=procedure)
    files = [*(study.path(own) for own in study.plugins), *map(Path, plugins)]
    study = study.model_copy(update={"plugins": tuple(dict.fromkeys(own.resolve() for own in files))})
    for file in study.plugins:
        registry.load_plugin(file)
    return study


def _overridden(table: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A table keeps the settings that are not given. `envs+` adds to `envs`."""
    if key.endswith("+"):
        key = key.removesuffix("+").strip()
        if key not in _LISTS:
            raise SufficeError(f"+= adds to one of {', '.join(_LISTS)}. Give {key} whole, with =.")
        field = Study.model_fields[key]
        value = [*listed(table.get(key, () if field.is_required() else field.default)), *listed(value)]
    elif isinstance(value, dict) and isinstance(table.get(key), dict):
        value = table[key] | value
    return with_values(table, {key: value})


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for own in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(own)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise SufficeError(f"A study's settings are numbers, text and lists, and {value!r} is none of these.")
