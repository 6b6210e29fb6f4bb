"""A study's worlds, data, objectives and agents: each checked once, with a digest of what determines it."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from suffice import registry, storage
from suffice.data import stored
from suffice.data.origin import world_of
from suffice.data.reading import Reading
from suffice.data.sources import locate, minari
from suffice.envs.host import HostEnv
from suffice.envs.lookup import as_env, is_file
from suffice.envs.pomdp.spelling import is_pomdp_file, path_and_settings
from suffice.errors import SufficeError
from suffice.objectives.base import Objective
from suffice.objectives.representations import resolve
from suffice.settings import Settings
from suffice.spaces import Spec
from suffice.studies.definition import Dataset, Study
from suffice.studies.exact_cells import search_in
from suffice.studies.fingerprints import Content, Files, Stamps, digest
from suffice.studies.plugins import Plugins
from suffice.studies.recipes import OWN_NAMES


class Part(NamedTuple):
    given: Any
    """What a worker builds it from."""
    digest: str
    watched: Stamps
    made: Any = None


class Source(NamedTuple):
    """A user's dataset."""

    part: Part
    env: str | None
    spec: Spec | None
    """None until it is imported."""


class Parts:
    def __init__(self, study: Study, files: Files) -> None:
        self.study, self.files = study, files
        self.plugins = Plugins(study.plugins, [study.path(own) for own in study.inputs], files)
        # A large sweep asks for each many times.
        for name in ("world", "objective", "agent", "plain"):
            setattr(self, name, cache(getattr(self, name)))

    def plain(self, value: Any) -> Part:
        return self.table(value.model_dump(mode="json") if isinstance(value, Settings) else value)

    def table(self, given: Any) -> Part:
        return self._part(given, given, None)

    def world(self, text: str) -> Part:
        file = Path(path_and_settings(text)[0] if is_pomdp_file(text) else text)
        before = self.files.content([file]).stamps if is_file(text) and file.exists() else {}
        world = (self.study.mode == "exact" and search_in(text)) or as_env(text)
        described = registry.describe(world)
        if not isinstance(world, HostEnv):
            part = self._part(text, described, world, spelling="" if is_file(text) else text)
            return part._replace(watched=part.watched | before)
        # Any plug-in may have registered this world with Gymnasium.
        module, colon, _ = str(described.get("source")).partition(":")
        named = [module.partition(".")[0]] if colon and module[0] != "{" else []
        behind = self.plugins.behind("", everything=True, packages=[*named, *getattr(world, "packages", ())])
        return _joined(text, [text, described], behind, world)

    def objective(self, text: str) -> Part:
        if self.study.mode == "exact":
            return self._part(text, text, text)
        made = resolve(text, also=OWN_NAMES)
        return self._part(text, registry.describe(made) if isinstance(made, Objective) else text, made, text)

    def agent(self, text: str, network: Any = None) -> Part:
        agent = registry.build("agent", text)
        if getattr(agent, "network", None):
            raise SufficeError("A study has one network for all cells. Set it under [training], not [agent].")
        agent = agent.changed(network=network) if network else agent
        torso = network and registry.describe(network)
        return self._part({"call": text, "network": torso}, registry.describe(agent), agent, text)

    def source(self, dataset: Dataset) -> Source:
        Reading(**dataset.read)
        path = self.study.path(dataset.path)
        path = (not path.exists() and minari.locate(minari.root() / dataset.path)) or locate(path)
        given = {"path": str(path), "read": dataset.read}
        part = _joined(given, dataset.read, [self.files.content([path]), *self.plugins.behind("")])
        env = dataset.env and self.study.located(dataset.env)
        if not (path / storage.MANIFEST).exists():
            return Source(part, env, None)
        data = stored.load(path)
        if (world := world_of(data, env)) and not env:
            env = _spelling(world, data.origin["name"])
        return Source(part, env, data.spec)

    def _part(self, given: Any, described: Any, made: Any, spelling: str = "") -> Part:
        """A plug-in's function may keep its arguments out of the description, so its spelling counts."""
        behind = self.plugins.behind(json.dumps([described, spelling]))
        return _joined(given, [described, spelling * bool(behind)], behind, made)


def _joined(given: Any, described: Any, behind: Sequence[Content], made: Any = None) -> Part:
    watched = {file: stamp for content in behind for file, stamp in content.stamps.items()}
    return Part(given, digest([described, [content.digest for content in behind]]), watched, made)


def _spelling(world: Any, title: str) -> str:
    name, names = registry.name_of(world), registry.names("env")
    if name not in names or (title in names and registry.describe(as_env(title)) == registry.describe(world)):
        return title
    changed = world.model_dump(mode="json", exclude_defaults=True) if isinstance(world, Settings) else {}
    return registry.call(name, {key: repr(value) for key, value in changed.items()})
