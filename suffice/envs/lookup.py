"""From whatever a user gives as a world, to the world."""

import os
from typing import Any

from suffice import registry
from suffice.envs.base import Env
from suffice.envs.mdp import MDP, load_mdp
from suffice.envs.tabular import Given, Tabular
from suffice.errors import SufficeError, expect

AWorld = Env | MDP | str | os.PathLike[str]
AnMDP = Tabular | MDP | str | os.PathLike[str]


def as_env(given: AWorld) -> Env:
    world: Any = load_mdp(given) if is_file(given) else registry.build("env", given)  # type: ignore[arg-type]
    if isinstance(world, MDP):
        return Given(given=world)
    expect(world, Env, "a world, such as Catcher() or its name")
    return world


def as_mdp(given: AnMDP) -> MDP:
    world = as_env(given)
    if not isinstance(world, Tabular):
        raise SufficeError(
            f"Exact analysis needs a finite MDP, and {registry.name_of(world)} is not one. Give city, light, "
            "ring, periodic, gridworld, or a .npz of transitions and rewards."
        )
    return world.mdp


def is_file(given: object) -> bool:
    return isinstance(given, os.PathLike) or (isinstance(given, str) and given.lower().endswith(".npz"))
