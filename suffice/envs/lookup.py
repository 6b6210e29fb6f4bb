"""From whatever a user gives as a world, to the world."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from suffice import registry
from suffice.envs.base import Env
from suffice.envs.host import AnyEnv, HostEnv
from suffice.envs.mdp import MDP, load_mdp
from suffice.envs.outside.gymnax import Gymnax
from suffice.envs.pomdp.files import load_pomdp
from suffice.envs.pomdp.model import POMDP
from suffice.envs.pomdp.spelling import is_pomdp_file, path_and_settings
from suffice.envs.pomdp.world import GivenPOMDP, PartlyObserved
from suffice.envs.tabular import Given, Tabular
from suffice.errors import SufficeError, expect
from suffice.settings import parse_call

AWorld = AnyEnv | MDP | POMDP | str | os.PathLike[str] | Callable[[], Any]
AnMDP = Tabular | PartlyObserved | MDP | POMDP | str | os.PathLike[str]
_GYMNASIUM_ID = re.compile(r".*-v\d+|.+[/:].+")


def as_env(given: Any) -> AnyEnv:
    if is_pomdp_file(given):
        path, settings = path_and_settings(given)
        return GivenPOMDP(**settings | {"given": load_pomdp(path)})
    if is_file(given):
        given = load_mdp(given)
    elif isinstance(given, str) and (call := parse_call(given))[0] not in registry.names("env"):
        given = _gymnasium(call[0], **call[1]) if _GYMNASIUM_ID.fullmatch(call[0]) else given
    elif callable(given) and (not isinstance(given, type) or issubclass(given, _native_types())):
        return _gymnasium(given)
    world = registry.build("env", given)
    if isinstance(world, MDP):
        return Given(given=world)
    if isinstance(world, POMDP):
        return GivenPOMDP(given=world)
    if isinstance(world, _native_types()):
        return _gymnasium(world)
    if hasattr(world, "step_env"):
        return Gymnax(world)
    if isinstance(world, tuple) and world and hasattr(world[0], "step_env"):
        return Gymnax(*world)
    expect(world, Env | HostEnv, "a world, such as Catcher(), its name or a Gymnasium id")
    return world


def as_compiled(given: AWorld, purpose: str) -> Env:
    if isinstance(world := as_env(given), HostEnv):
        raise SufficeError(f"{purpose} needs a world in JAX, and {registry.spelled(world)} runs on the host.")
    return world


def as_mdp(given: AnMDP) -> MDP:
    world = as_env(given)
    if isinstance(world, PartlyObserved):
        return world.model.observed()
    if not isinstance(world, Tabular):
        raise SufficeError(
            f"Exact analysis needs a finite MDP, and {registry.spelled(world)} is not one. Give city, light, "
            "ring, periodic, gridworld, or a .npz of transitions and rewards."
        )
    return world.mdp


def as_partly_observed(given: AWorld, purpose: str) -> PartlyObserved:
    if not isinstance(world := as_env(given), PartlyObserved):
        raise SufficeError(
            f"{purpose} needs a POMDP's tables, and {registry.spelled(world)} has none. "
            f"Give {', '.join(registry.POMDPS)}, or a .pomdp file."
        )
    return world


def title_of(given: AWorld, world: AnyEnv) -> str:
    """What results call a world: what the user typed, if that was a name."""
    return given if isinstance(given, str) and not is_file(given) else registry.spelled(world)


def is_file(given: object) -> bool:
    is_npz = isinstance(given, str) and given.lower().endswith(".npz")
    return isinstance(given, os.PathLike) or is_npz or is_pomdp_file(given)


def _gymnasium(source: Any, /, **settings: Any) -> HostEnv:
    return registry.factory("env", "gymnasium")(source, **settings)


def _native_types() -> tuple[type, ...]:
    """Nothing can be one of Gymnasium's before it is imported, and importing it takes time."""
    gym = sys.modules.get("gymnasium")
    return (gym.Env, gym.vector.VectorEnv) if gym else ()
