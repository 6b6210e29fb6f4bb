"""A recurrent policy, trained by backpropagation through a differentiable world."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from pydantic import Field, PositiveFloat, PositiveInt

from suffice import progress, seeds
from suffice.actions import action_features, from_unit, no_action
from suffice.encoders.emissions import hardened
from suffice.encoders.neural import Architecture, untrained
from suffice.encoders.online import EncodedPolicy
from suffice.envs.base import Env
from suffice.envs.driver import play_episodes
from suffice.fitting import Metrics, Params, fit
from suffice.policy import TimeStep
from suffice.rl.actor import Actor
from suffice.rl.returns import mean_return
from suffice.scaling import Scaling
from suffice.settings import Settings
from suffice.spaces import Discrete, Spec

_CHECKPOINTS, _JUDGING_EPISODES = 10, 1000
_SATURATION = 0.005


class Backpropagation(Settings):
    steps: PositiveInt = 2000
    batch: PositiveInt = 128
    """Episodes for each update."""
    learning_rate: PositiveFloat = 1.5e-3
    memory: PositiveInt = 32
    hidden: tuple[PositiveInt, ...] = (32,)
    damping: float = Field(default=0.98, gt=0, le=1)
    """The share of the gradient that passes back through each step. At 1 it can explode, as on a pendulum."""


def fresh_policy(spec: Spec, scaling: Scaling | None, settings: Backpropagation, seed: int) -> EncodedPolicy:
    """A recurrent encoder and an actor, which train together.

    It reads a clock, as the best policy for a finite horizon does. Without one, training stalls in Dark Room.
    """
    architecture = Architecture(memory=settings.memory, latent=settings.memory, clock=True)
    encoder = untrained(spec, scaling, architecture, seed)
    encoded = spec.changed(observations=encoder.features)
    actor = Actor(None, {}, None, encoded, None, settings.hidden, greedy=True)
    params = actor.head.init(seeds.key(seed, "actor weights"), np.zeros((1, encoder.latent), "f"))["params"]
    return EncodedPolicy(encoder, actor.replace(params=params), spec)


class Improved(NamedTuple):
    policy: EncodedPolicy
    returns: dict[int, float]
    """In the world that it was trained in, by the number of updates."""


def improve(world: Env, policy: EncodedPolicy, settings: Backpropagation, seed: int) -> Improved:
    """Training can collapse late, so the best checkpoint is kept. It is judged in `world` alone."""
    own: Any = policy
    checkpoints = fit(
        _Loss(settings.batch),
        (own.encoder.params, own.policy.params),
        (_Damped(world, settings.damping), _with(policy, (None, None))),
        lambda _: None,
        steps=settings.steps,
        learning_rate=settings.learning_rate,
        seed=seed,
        checkpoints=_CHECKPOINTS,
        clip=True,
    )
    returns: dict[int, float] = {}
    with progress.track("training a policy", settings.steps) as report:
        for checkpoint in checkpoints:
            candidate = _with(policy, jax.device_get(checkpoint.params))
            score = mean_return(world, candidate, _JUDGING_EPISODES, seed, "judging")
            if score > max(returns.values(), default=-np.inf):
                policy = candidate
            returns[checkpoint.step] = score
            report(checkpoint.step, f"return {score:.2f}")
    return Improved(policy, returns)


def _with(policy: Any, params: Params) -> EncodedPolicy:
    return policy.replace(
        encoder=policy.encoder.replace(params=params[0]), policy=policy.policy.replace(params=params[1])
    )


def _damp(tree: Any, share: Array | float) -> Any:
    """The same values, with that share of their gradient."""

    def damp(x: Array) -> Array:
        held = jax.lax.stop_gradient(x)
        return held + share * (x - held) if jnp.issubdtype(x.dtype, jnp.floating) else x

    return jax.tree.map(damp, tree)


class _Damped(struct.PyTreeNode):
    world: Env
    share: float

    @property
    def spec(self) -> Spec:
        return self.world.spec

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        return self.world.reset(key)

    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, TimeStep]:
        return self.world.step(_damp(state, self.share), action, key)


class _Practising(struct.PyTreeNode):
    """The policy, damped. A discrete action is drawn as a one-hot vector with a straight-through gradient."""

    inner: Any
    share: float

    def start(self) -> tuple[Any, Array]:
        actions = self.inner.spec.actions
        before = jnp.zeros(actions.size) if isinstance(actions, Discrete) else no_action(actions)
        return self.inner.encoder.start(), before

    def act(self, carry: tuple[Any, Array], timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        actions = self.inner.spec.actions
        (memory, before), observation = _damp((carry, timestep.observation), self.share)
        memory, z = self.inner.encoder.step(memory, observation, before, timestep.reward, key)
        outputs = self.inner.policy.outputs(z)[: actions.size]
        if isinstance(actions, Discrete):
            action = hardened(outputs + jax.random.gumbel(key, outputs.shape))
        else:
            action = from_unit(actions, jnp.tanh(outputs))
        return (memory, action), action

    def check(self, spec: Spec) -> None:
        self.inner.check(spec)


@dataclass(frozen=True)
class _Loss:
    batch: int

    def __call__(
        self,
        params: Params,
        average: None,
        given: tuple[_Damped, EncodedPolicy],
        _: None,
        key: Array,
        done: Array,
    ) -> tuple[Array, Metrics]:
        world, acting = given[0], _Practising(_with(given[1], params), given[0].share)
        played = play_episodes(world, acting, key, jnp.arange(self.batch))
        loss = -played.rewards.sum()
        if not isinstance(world.spec.actions, Discrete):
            # A saturated tanh has no gradient to come back by, so the bounds cost a little.
            room = 1 + 1e-5 - action_features(world.spec.actions, played.actions) ** 2
            loss -= _SATURATION * jax.lax.stop_gradient(played.rewards.std()) * jnp.log(room).sum()
        return loss / self.batch, {}
