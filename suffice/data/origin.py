"""The world that a dataset came from."""

import json
from contextlib import suppress

from suffice import registry
from suffice.data.episodes import Episodes
from suffice.envs.host import AnyEnv
from suffice.envs.lookup import AWorld, as_env
from suffice.errors import SufficeError
from suffice.spaces import Spec


def world_of(data: Episodes, given: AWorld | None) -> AnyEnv | None:
    """The given world, or else the one that the data was collected from, if that has a name."""
    if given is None:
        world = _origin_of(data)
        return world if world and world.spec.changed(horizon=1) == data.spec.changed(horizon=1) else None
    world = as_env(given)
    data.spec.observations.require(world.spec.observations, "dataset's encoder")
    mine, theirs = data.spec.actions, world.spec.actions
    if (type(mine), mine.size) != (type(theirs), theirs.size):
        raise SufficeError(f"The dataset has {mine}, but this world has {theirs}. Give the one it came from.")
    if data.spec.labels and _names(data.spec) != _names(world.spec):
        raise SufficeError(
            f"The dataset's labels are {_names(data.spec)}, but this world's are {_names(world.spec)}. "
            "Give the world that the data came from."
        )
    return world


def _origin_of(data: Episodes) -> AnyEnv | None:
    """Only a registered name is built. A Gymnasium id with a colon would import the module that it names."""
    described, title = data.origin.get("env", {}), data.origin.get("name", "")
    source = described.get("source")
    candidates = [(described, described.get("name"))] * (not isinstance(source, str) or ":" not in source)
    for own, name in [*candidates, (title, title)]:
        if name in registry.names("env"):
            with suppress(SufficeError):
                world = as_env(own)
                if json.dumps(registry.describe(world)) == json.dumps(described):
                    return world
    return None


def _names(spec: Spec) -> list[str]:
    return [label.name for label in spec.labels]
