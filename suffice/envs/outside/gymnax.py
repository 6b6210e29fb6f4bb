"""Worlds in the style of gymnax, by duck typing. They are pure JAX, so they compile like our own."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.envs.outside.labels import columns, labels_in
from suffice.errors import SufficeError
from suffice.policy import TimeStep
from suffice.spaces import Actions, Continuous, Discrete, Observations, Spec

_WIDEST_LABEL = 16


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Gymnax:
    """`labels` is a function from the state to a dict; by default, the state's small fields but `time`.

    It calls `reset_env` and `step_env`, since `step` resets at an ending, and the last state is lost.
    """

    env: Any
    params: Any = None
    labels: Callable[[Any], Mapping[str, Any]] | None = None
    classes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    horizon: int | None = None

    def __post_init__(self) -> None:
        if missing := [
            name for name in ("reset_env", "step_env", "action_space") if not hasattr(self.env, name)
        ]:
            raise SufficeError(f"A gymnax world needs {', '.join(missing)}, and this one has none.")
        if self.params is None:
            object.__setattr__(self, "params", self.env.default_params)
        if not (self.horizon or getattr(self.params, "max_steps_in_episode", None)):
            raise SufficeError(
                "These params have no max_steps_in_episode. Give a horizon: Gymnax(env, horizon=N)."
            )

    @property
    def spelling(self) -> str:
        return str(getattr(self.env, "name", type(self.env).__name__))

    @cached_property
    def spec(self) -> Spec:
        observation, state = jax.eval_shape(lambda: self.env.reset_env(jax.random.key(0), self.params))
        seen, values = jax.eval_shape(self._seen, observation), jax.eval_shape(self._labels, state)
        example = jax.tree.map(lambda own: np.zeros(own.shape, own.dtype), values)
        return Spec(
            observations=Observations(shape=seen.shape, dtype=str(seen.dtype)),
            actions=_actions(self.env.action_space(self.params)),
            labels=labels_in([example], self.classes),
            horizon=self.horizon or int(self.params.max_steps_in_episode),
        )

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        observation, state = self.env.reset_env(key, self.params)
        # Their first state often has weaker types than later ones, which a compiled loop would refuse.
        action = (
            jnp.zeros((), int)
            if isinstance(self.spec.actions, Discrete)
            else jnp.zeros(self.spec.actions.size)
        )
        later = jax.eval_shape(self._stepped, state, action, key)[1]
        state = jax.tree.map(lambda own, like: jnp.asarray(own, like.dtype).reshape(like.shape), state, later)
        return (state, jnp.int32(0)), self._timestep(observation, state, 0, False, False)

    def step(self, state: tuple[Any, Array], action: Array, key: Array) -> tuple[Any, TimeStep]:
        observation, inner, reward, done, _ = self._stepped(state[0], action, key)
        time = state[1] + 1
        if hasattr(self.env, "is_truncated"):
            terminated, truncated = done, self.env.is_truncated(inner, self.params)
        else:
            # Before gymnax 1.0, the one flag is also raised by the time limit.
            truncated = time >= getattr(self.params, "max_steps_in_episode", self.spec.horizon)
            terminated = jnp.logical_and(done, ~truncated)
        return (inner, time), self._timestep(observation, inner, reward, terminated, truncated)

    def _stepped(self, state: Any, action: Array, key: Array) -> Any:
        shape = getattr(self.env.action_space(self.params), "shape", ())
        return self.env.step_env(key, state, action.reshape(shape or ()), self.params)

    def _timestep(
        self, observation: Any, state: Any, reward: Any, terminated: Any, truncated: Any
    ) -> TimeStep:
        labels = {name: jnp.float32(value) for name, value in columns(self._labels(state), jnp)}
        endings = (jnp.asarray(own, bool).reshape(()) for own in (terminated, truncated))
        return TimeStep._make(
            [self._seen(observation), jnp.float32(reward).reshape(()), *endings, labels, {}]
        )

    def _seen(self, observation: Any) -> Array:
        """A uint8 image as it is, a Discrete one-hot, and anything else as one vector."""
        if hasattr(space := self.env.observation_space(self.params), "n"):
            return jax.nn.one_hot(jnp.reshape(observation, ()), space.n)
        [first, *others] = members = list(map(jnp.asarray, jax.tree.leaves(observation)))
        if not others and first.dtype == jnp.uint8 and first.ndim == 3:
            return first
        return jnp.concatenate([own.ravel() for own in members], dtype=jnp.float32)

    def _labels(self, state: Any) -> Mapping[str, Any]:
        if self.labels:
            return self.labels(state)
        fields = (
            state._asdict() if hasattr(state, "_asdict") else getattr(state, "__dict__", {"state": state})
        )
        return {
            name: own
            for name, own in fields.items()
            if name != "time" and isinstance(own, Array) and own.size <= _WIDEST_LABEL and _is_number(own)
        }


def _is_number(value: Array) -> bool:
    return not jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _actions(space: Any) -> Actions:
    if hasattr(space, "n"):
        return Discrete(count=int(space.n))
    low, high = (np.broadcast_to(corner, space.shape).ravel().tolist() for corner in (space.low, space.high))
    return Continuous(low=low, high=high)
