"""Any Gymnasium world."""

import copy
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, InstanceOf, PlainSerializer, PositiveInt

from suffice import registry
from suffice.envs.host import Fleet
from suffice.envs.outside.fleets import Plain, Seen, Vectorised, first_steps
from suffice.envs.outside.labels import columns, labels_in
from suffice.envs.outside.spaces import (
    actions_of,
    class_counts,
    conversion_of,
    converted,
    require_as_declared,
)
from suffice.errors import SufficeError
from suffice.observations import Conversion
from suffice.policy import TimeStep
from suffice.settings import Settings
from suffice.spaces import OPEN_ENDED, Spec

Native = gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]
_BY_NAME = PlainSerializer(lambda own: own if isinstance(own, str | tuple) else {"object": _name(own)})
_LABEL_STEPS = 200
_ONLY_INFO = "A vector shows only observations and info. To read the world itself, give a single one."


class Gymnasium(Settings):
    """`source` is an id, a function that makes a world or a vector of them, or a world to copy."""

    source: Annotated[
        str | Callable[[], Any] | InstanceOf[gym.Env] | InstanceOf[gym.vector.VectorEnv], _BY_NAME
    ]
    labels: Annotated[
        tuple[str, ...] | Callable[[Any, dict[str, Any], Any], Mapping[str, Any]],
        BeforeValidator(lambda own: (own,) if isinstance(own, str) else own),
        _BY_NAME,
    ] = ()
    """A function of (observation, info, unwrapped world) to a dict; or names of keys of info, of attributes
    of the unwrapped world, or "observation". A label that is missing or NaN is masked."""
    classes: dict[str, PositiveInt] = Field(default_factory=dict)
    """The number of classes of each label that is a category."""
    pixels: PositiveInt | None = None
    """If given, the observation is the rendered picture, this many pixels a side."""
    horizon: PositiveInt | None = None
    """By default the world's own time limit."""
    options: dict[str, Any] = Field(default_factory=dict)
    """For `gymnasium.make`."""

    def __init__(self, source: Any = None, /, **values: Any) -> None:
        super().__init__(**values if source is None else {"source": source, **values})

    @property
    def spelling(self) -> str:
        shown = self.model_dump(include={"pixels", "horizon", "options"}, exclude_defaults=True)
        return registry.call(self.source if isinstance(self.source, str) else _name(self.source), shown)

    def make(self) -> Native:
        try:
            if isinstance(self.source, str):
                limit = {"max_episode_steps": self.horizon} if self.horizon else {}
                rendering = {"render_mode": "rgb_array"} if self.pixels else {}
                return gym.make(self.source, **limit | rendering | self.options)  # type: ignore[arg-type]
            env = self.source() if callable(self.source) else copy.deepcopy(self.source)
        except (gym.error.Error, ImportError, TypeError) as error:
            remedy = " Give a function that makes it." * isinstance(
                self.source, gym.Env | gym.vector.VectorEnv
            )
            raise SufficeError(f"Cannot make the world {self.spelling}: {error}{remedy}") from error
        if not isinstance(env, gym.Env | gym.vector.VectorEnv):
            raise SufficeError(f"{self.spelling} gives a {type(env).__name__}, which is no Gymnasium world.")
        return env

    def fleet(self, lanes: int) -> Fleet:
        first: Any = self.make()
        envs: list[Any] = [
            first,
            *(
                self.make()
                for _ in range((lanes - 1) // (1 if isinstance(first, gym.Env) else first.num_envs))
            ),
        ]
        return Plain(self, envs) if isinstance(first, gym.Env) else Vectorised(self, envs, lanes)

    @property
    def spec(self) -> Spec:
        try:
            return self._survey[0]
        except AttributeError as error:
            hint = f" {_ONLY_INFO}" * (error.obj is None)
            # Python would report it as this property being missing.
            raise SufficeError(f"The world {self.spelling} or its labels fail: {error}.{hint}") from error

    @cached_property
    def packages(self) -> list[str]:
        """That the world's classes and attributes come from, its simulator among them."""
        with closing(self.make()) as env:
            kinds = *type(env.unwrapped).__mro__, *map(type, vars(env.unwrapped).values())
        return sorted({own.__module__.partition(".")[0] for own in kinds})

    def native(self, action: np.ndarray) -> Any:
        return self._survey[2](action)

    def see(self, observation: Any, info: dict[str, Any], env: gym.Env[Any, Any] | None) -> Seen:
        """Read a world at once, before its next step changes the arrays that it handed over."""
        labels = self._label_values(observation, info, env)
        seen = converted(self._survey[1], [self._picture(env) if self.pixels else observation])[0]
        return Seen(seen, dict(columns(labels)))

    def timestep(self, seen: list[Seen], outcomes: list[tuple[float, bool, bool]]) -> TimeStep:
        """One lane for each of `seen`, with its reward and its two endings."""
        rewards, terminated, truncated = np.transpose(outcomes)
        values = {
            label.name: np.array([own.labels.get(label.name, np.nan) for own in seen], np.float32)
            for label in self.spec.labels
        }
        for name in {name for own in seen for name in own.labels} - values.keys():
            raise SufficeError(
                f"The label {name} is new. Give it from the first step, as NaN until it is known."
            )
        for label in self.spec.labels:
            own = values[label.name]
            if label.classes and (wrong := np.isfinite(own) & ~np.isin(own, range(label.classes))).any():
                raise SufficeError(
                    f"The label {label.name} is {own[wrong][0]:g}, not a class below {label.classes}."
                )
        visible = {name: np.isfinite(own) for name, own in values.items()}
        labels = {name: np.where(visible[name], own, 0) for name, own in values.items()}
        parts: Any = (
            np.stack([own.observation for own in seen]),
            rewards.astype("f"),
            terminated > 0,
            truncated > 0,
            labels,
            visible,
        )
        return TimeStep(*parts)

    @cached_property
    def _survey(self) -> tuple[Spec, Conversion, Callable[[np.ndarray], Any]]:
        """The spaces, and the labels that the first few steps show."""
        with closing(self.make()) as env, closing(self.make()) as other:
            if env.unwrapped is other.unwrapped:
                raise SufficeError(f"{self.spelling} gives the same world each time. Have it make a new one.")
            _require_settled(env, self.spelling)
            examples = [
                self._label_values(*own) for own in first_steps(env, _LABEL_STEPS if self.labels else 0)
            ]
            seen = getattr(env, "single_observation_space", env.observation_space)
            named = not callable(self.labels) and "observation" in self.labels
            classes = {
                name: n for name, n in columns({"observation": class_counts(seen)} if named else {}) if n
            }
            if self.pixels:
                seen = gym.spaces.Box(0, 255, (self.pixels, self.pixels, 3), np.uint8)
            actions, native = actions_of(getattr(env, "single_action_space", env.action_space))
            # A vector's own spec keeps the registered limit, whatever it was made with.
            stated = env.spec and (env.spec.kwargs.get("max_episode_steps") or env.spec.max_episode_steps)
            limit, conversion = self.horizon or stated or OPEN_ENDED, conversion_of(seen)
            for observation, *_ in first_steps(env, 0 if self.pixels else 1):
                require_as_declared(conversion, observation)
        for name in () if callable(self.labels) else self.labels:
            if all(own[name] is None for own in examples):
                raise SufficeError(
                    f"{self.spelling} has no '{name}' in its info or among its attributes."
                    + f" {_ONLY_INFO}" * isinstance(env, gym.vector.VectorEnv)
                )
        labels = labels_in(examples, classes | self.classes)
        return (
            Spec(observations=conversion.space, actions=actions, labels=labels, horizon=limit),
            conversion,
            native,
        )

    def _label_values(self, observation: Any, info: dict[str, Any], env: gym.Env[Any, Any] | None) -> Any:
        inner = None if env is None else env.unwrapped
        if callable(self.labels):
            return copy.deepcopy(self.labels(observation, info, inner))
        known = {"observation": observation, **info}
        return {name: copy.deepcopy(known.get(name, getattr(inner, name, None))) for name in self.labels}

    def _picture(self, env: gym.Env[Any, Any] | None) -> np.ndarray:
        if env is None or env.render_mode != "rgb_array":
            raise SufficeError('pixels needs a single world, made with render_mode="rgb_array".')
        assert self.pixels
        return np.asarray(
            Image.fromarray(np.asarray(env.render())).resize((self.pixels,) * 2, Image.Resampling.BOX)
        )


def _require_settled(env: Any, name: str) -> None:
    """Each evaluation makes new worlds, whose statistics would not be those that the agent learned under."""
    while env is not env.unwrapped:
        if getattr(env, "update_running_mean", False):
            raise SufficeError(
                f"{name} has a {type(env).__name__} wrapper, which would rescale each episode differently. "
                "Remove it: observations are standardised here, and returns should be the world's own."
            )
        env = env.env


def _name(thing: Any) -> str:
    spec = getattr(thing, "spec", None)
    return str(spec.id if spec else getattr(thing, "__name__", type(thing).__name__))
