"""Our worlds and encoders, for Gymnasium. Importing this registers `suffice/Catcher-v0` and the rest."""

from typing import Any

import gymnasium as gym
import jax
import numpy as np

from suffice import registry
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import Lanes
from suffice.encoders.plain import Truth
from suffice.encoders.read_outs import require_causal
from suffice.envs import driver
from suffice.envs.base import Playable
from suffice.envs.lookup import as_compiled
from suffice.envs.outside.spaces import actions_of, conversion_of, converted, our_action
from suffice.errors import SufficeError, expect
from suffice.policy import RandomPolicy, TimeStep
from suffice.spaces import OPEN_ENDED, Discrete, Observations, Spec

_begin = jax.jit(
    lambda world, seed: driver.begin(world, RandomPolicy(world.spec.actions), jax.random.key(seed))
)
_take = jax.jit(lambda world, now, action, seed: driver.take(world, now, action, jax.random.key(seed)))


class World(gym.Env[np.ndarray, Any]):
    """One of our worlds. Its labels are in `info`, where they are visible. `settings` go with a name."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, world: Any, render_mode: str | None = None, **settings: Any) -> None:
        world = {"name": world, **settings} if settings else world
        self.world = as_compiled(world, "This adapter")
        self.render_mode, actions = render_mode, self.world.spec.actions
        if not isinstance(self.world, Playable):
            self.metadata = {"render_modes": []}
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise SufficeError(f"{registry.spelled(self.world)} has no render mode '{render_mode}'.")
        self.observation_space = _box(self.world.spec.observations)
        if isinstance(actions, Discrete):
            self.action_space = gym.spaces.Discrete(actions.count)
        else:
            self.action_space = gym.spaces.Box(np.array(actions.low, "f"), np.array(actions.high, "f"))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.instance = _begin(self.world, _seed(self))
        timestep = jax.device_get(self.instance.timestep)
        return np.array(timestep.observation), _info(timestep)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.instance = _take(self.world, self.instance, our_action(self.action_space, action), _seed(self))
        now = jax.device_get(self.instance.timestep)
        return (
            np.array(now.observation),
            float(now.reward),
            bool(now.terminated),
            bool(now.truncated),
            _info(now),
        )

    def render(self) -> Any:
        assert isinstance(self.world, Playable) or self.render_mode is None
        return self.render_mode and np.array(_picture(self.world, self.instance.state))


_picture = jax.jit(lambda world, state: world.picture(state))


class Encoded(gym.Wrapper[np.ndarray, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """`env`, with a frozen encoder's z as its observation. Memory and sampling noise follow `reset`."""

    def __init__(self, env: gym.Env[Any, Any], encoder: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, encoder=encoder, _disable_deepcopy=True)
        super().__init__(env)
        self.conversion = conversion_of(env.observation_space)
        spec = Spec(
            observations=self.conversion.space, actions=actions_of(env.action_space)[0], horizon=OPEN_ENDED
        )
        require_causal(encoder := as_encoder(encoder, spec))
        expect(encoder, Encoder, "an encoder (from train or load_encoder), or a callable")
        if isinstance(encoder, Truth):
            raise SufficeError("The truth reference reads labels, and this wrapper has only observations.")
        encoder.check(spec)
        self.lanes, self.observation_space = Lanes(encoder.bare(), 1), _box(encoder.features)
        self.noise = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.noise = self.noise if seed is None else np.random.default_rng([seed, 1])
        seeds = self.noise.integers(2**32, size=1, dtype=np.uint32)
        return np.array(self.lanes.begin(_ONE, self._timestep(observation, 0), seeds).observation[0]), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, *rest = self.env.step(action)
        z = self.lanes.step(
            _ONE, self._timestep(observation, reward), our_action(self.action_space, action)[None]
        )
        return np.array(z.observation[0]), reward, *rest  # type: ignore[return-value]

    def _timestep(self, observation: Any, reward: Any) -> TimeStep:
        rewards = np.array(reward, "f").reshape(1)
        return TimeStep._make([converted(self.conversion, [observation]), rewards, ~_ONE, ~_ONE, {}, {}])


_ONE = np.ones(1, bool)


def _box(observations: Observations) -> gym.spaces.Box:
    if observations.dtype == "uint8":
        return gym.spaces.Box(0, 255, observations.shape, np.uint8)
    largest = np.finfo(np.float32).max
    return gym.spaces.Box(-largest, largest, observations.shape, np.float32)


def _seed(env: gym.Env[Any, Any]) -> np.uint32:
    return env.np_random.integers(2**32, dtype=np.uint32)


def _info(timestep: TimeStep) -> dict[str, Any]:
    return {name: own.item() for name, own in timestep.labels.items() if timestep.visible.get(name, True)}


for _name in registry.BUILT_IN_WORLDS:
    gym.register(f"suffice/{_name.title().replace('-', '')}-v0", "suffice.gym:World", kwargs={"world": _name})
