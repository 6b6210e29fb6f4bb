"""Names for worlds, objectives, agents and other parts. Entries are strings, so listing imports nothing."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator, PlainSerializer

from suffice.errors import SufficeError, unknown
from suffice.settings import Settings, parse_call

_entries: dict[str, dict[str, str | Callable[..., Any]]] = {
    "env": {
        "catcher": "suffice.envs.catcher:Catcher",
        "catcher-distractors": "suffice.envs.catcher:with_distractors",
        "catcher-grip": "suffice.envs.catcher:with_gripper",
        "pendulum": "suffice.envs.pendulum:Pendulum",
        "pendulum-mass": "suffice.envs.pendulum_mass:PendulumMass",
        "cartpole-swing-up": "suffice.envs.cart_pole:CartPoleSwingUp",
        "dark-room": "suffice.envs.dark_room:DarkRoom",
        "heaven-hell": "suffice.envs.heaven_hell:HeavenHell",
        "mountain-hike": "suffice.envs.mountain_hike:MountainHike",
        "linear-gaussian": "suffice.envs.linear_gaussian:LinearGaussian",
        "city": "suffice.envs.small_worlds:City",
        "light": "suffice.envs.small_worlds:Light",
        "ring": "suffice.envs.small_worlds:Ring",
        "periodic": "suffice.envs.small_worlds:Periodic",
        "gridworld": "suffice.envs.small_worlds:Gridworld",
        "load-unload": "suffice.envs.pomdp.classics:LoadUnload",
        "heaven-hell-maze": "suffice.envs.pomdp.classics:HeavenHellMaze",
        "tiger": "suffice.envs.pomdp.classics:Tiger",
        "gymnasium": "suffice.envs.outside.gymnasium:Gymnasium",
        "ple": "suffice.envs.outside.ple:ple",
    },
    "network": {
        "patches": "suffice.encoders.networks:Patches",
        "convolutional": "suffice.encoders.networks:Convolutional",
        "dense": "suffice.encoders.networks:Dense",
        "flat": "suffice.encoders.networks:Flat",
    },
    "objective": {
        "forward": "suffice.objectives.forward:Forward",
        "inverse": "suffice.objectives.inverse:Inverse",
        "state": "suffice.objectives.state:State",
        "multi-step-inverse": "suffice.objectives.multi_step_inverse:MultiStepInverse",
        "self-prediction": "suffice.objectives.self_prediction:SelfPrediction",
        "reward": "suffice.objectives.reward:Reward",
        "curl": "suffice.objectives.curl:Curl",
        "vae": "suffice.objectives.vae:VAE",
        "acdf": "suffice.objectives.sums:acdf",
        "markov": "suffice.objectives.sums:markov",
        "filter": "suffice.objectives.elbo:Filter",
        "smoother": "suffice.objectives.elbo:Smoother",
    },
    "exact-objective": {
        name: f"suffice.analysis.exact.objectives:{name.replace('-', '_')}"
        for name in ("forward", "state", "inverse", "multi-step-inverse", "reward", "kept")
    },
    "encoder": {},
    "agent": {
        "sac": "suffice.rl.sac:SAC",
        "pets": "suffice.rl.model_based.pets:PETS",
        "mbpo": "suffice.rl.model_based.mbpo:MBPO",
        "pets-paper": "suffice.rl.model_based.pets:as_in_the_paper",
        "mbpo-paper": "suffice.rl.model_based.mbpo:as_in_the_paper",
    },
    "reward": {
        "pendulum": "suffice.envs.pendulum:reward",
        "cartpole-swing-up": "suffice.envs.cart_pole:reward",
    },
}
KINDS = tuple(_entries)
BUILT_IN_WORLDS = tuple(name for name in _entries["env"] if name not in ("gymnasium", "ple"))
POMDPS = tuple(name for name, entry in _entries["env"].items() if ".pomdp." in str(entry))
REFERENCES = ("truth", "supervised", "random", "raw")


def names(kind: str) -> list[str]:
    if kind not in _entries:
        raise unknown("kind", kind, _entries)
    return list(_entries[kind])


def register[T: Callable[..., Any]](kind: str, name: str) -> Callable[[T], T]:
    """Decorate a class or a function to name it for the command line, study files and stored encoders."""

    def add(factory: T) -> T:
        if name in REFERENCES or (
            name in names(kind) and _address(_entries[kind][name]) != _address(factory)
        ):
            raise SufficeError(f"The {kind} name '{name}' is taken. Register yours under another name.")
        _entries[kind][name] = factory
        return factory

    return add


def added() -> list[tuple[str, Callable[..., Any]]]:
    """The names that were registered from outside, each with its class or function."""
    return [
        (name, own) for kind in _entries.values() for name, own in kind.items() if not isinstance(own, str)
    ]


def build(kind: str, given: Any) -> Any:
    """Make a part from `"name(key=value)"` or `{"name": ..., key: value}`. A made part passes through."""
    if isinstance(given, str):
        name, settings = parse_call(given)
    elif isinstance(given, Mapping):
        settings = dict(given)
        name = str(settings.pop("name", ""))
    elif isinstance(given, type):
        raise SufficeError(f"{given.__name__} is a class. Call it to make one: {given.__name__}().")
    else:
        return given
    maker = factory(kind, name)
    known = inspect.signature(maker).parameters
    if all(own.kind != own.VAR_KEYWORD for own in known.values()) and not (
        isinstance(maker, type) and issubclass(maker, Settings)
    ):
        for key in settings.keys() - known.keys():
            raise unknown(f"{name} setting", key, known)
    return maker(**settings)


def factory(kind: str, name: str) -> Callable[..., Any]:
    """The class or the function that is registered under a name."""
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    entry = _entries[kind][name]
    if isinstance(entry, str):
        module, attribute = entry.split(":")
        return getattr(importlib.import_module(module), attribute)
    return entry


def name_of(part: object) -> str:
    """The name that a function, or a part's class, is registered under; or else its own name."""
    maker = part if inspect.isfunction(part) else type(part)
    entries = ((name, entry) for kind in _entries.values() for name, entry in kind.items())
    found = (name for name, entry in entries if entry is part or _address(entry) == _address(maker))
    return next(found, maker.__name__)


def spelled(part: object) -> str:
    """The name, with any settings that differ from the defaults: `inverse(k=3)`. Or its own `spelling`."""
    if own := getattr(part, "spelling", ""):
        return str(own)
    settings = part.model_dump(exclude_defaults=True) if isinstance(part, Settings) else {}
    return call(name_of(part), settings)


def call(name: str, settings: Mapping[str, Any]) -> str:
    changed = ", ".join(f"{key}={value}" for key, value in settings.items())
    return name + (f"({changed})" if changed else "")


def describe(part: object) -> dict[str, Any]:
    """The table that `build` turns back into this part, defaults included. Or its own `description`."""
    if own := getattr(part, "description", None):
        return dict(own)
    settings = part.model_dump(mode="json") if isinstance(part, Settings) else {}
    return {"name": name_of(part), **settings}


def named(kind: str) -> BeforeValidator:
    """Annotation for a settings field that holds a part, which may be given by name."""
    return BeforeValidator(lambda given: build(kind, given))


def function(kind: str) -> BeforeValidator:
    """Annotation for a settings field that holds a function, which may be given by name."""
    return BeforeValidator(lambda given: factory(kind, given) if isinstance(given, str) else given)


BY_NAME = PlainSerializer(name_of, when_used="unless-none")
DESCRIBED = PlainSerializer(describe, when_used="unless-none")
"""Annotation that dumps a part whole. Pydantic alone would drop a subclass's fields."""


def load_plugin(path: Path) -> None:
    """Run a user's Python file, so that its `register` calls take effect."""
    spec = importlib.util.spec_from_file_location(f"suffice_plugin_{path.stem}", path)
    if not path.is_file() or spec is None:
        raise SufficeError(f"No plug-in at {path}. Give the path of a .py file.")
    # Last, so that a file beside it can be imported but shadows no library.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # Cached bytecode would hide an edit of the same length within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except ModuleNotFoundError as error:
        raise SufficeError(
            f"The plug-in {path} cannot import '{error.name}'. Install it, or put it beside the plug-in."
        ) from error
    except Exception as error:
        lines = [own.lineno for own in traceback.extract_tb(error.__traceback__) if own.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise SufficeError(f"The plug-in {path} fails{place}. {type(error).__name__}: {error}") from error


def _address(entry: str | Callable[..., Any]) -> str:
    return entry if isinstance(entry, str) else f"{entry.__module__}:{getattr(entry, '__qualname__', entry)}"
