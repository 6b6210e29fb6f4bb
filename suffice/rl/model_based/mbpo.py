"""MBPO (Janner et al. 2019): SAC on short rollouts of an ensemble, which branch from real states."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from pydantic import Field, PositiveInt

from suffice.actions import no_action
from suffice.envs import driver
from suffice.errors import SufficeError
from suffice.fitting import Metrics
from suffice.policy import TimeStep
from suffice.rl.actor import Actor
from suffice.rl.model_based.base import Fit, ModelBased
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.replay import Backup, Replay
from suffice.rl.sac import SAC, Learner
from suffice.scaling import Scaling
from suffice.spaces import Discrete, Spec

_IMAGINED_BYTES = 2**28


class Branches(struct.PyTreeNode):
    """A model as a world, whose episodes start at real observations and are cut after `length` steps."""

    model: Dynamics
    replay: Replay
    length: Array

    @property
    def spec(self) -> Spec:
        return self.model.spec

    def reset(self, key: Array) -> tuple[tuple[Array, Array], TimeStep]:
        row = jax.random.randint(key, (), 0, jnp.minimum(self.replay.added, self.replay.capacity))
        observation = jnp.float32(self.replay.transitions.observation[row])
        return (observation, jnp.int32(0)), TimeStep.first(observation)

    def step(self, state: tuple[Array, Array], action: Array, key: Array) -> tuple[Any, TimeStep]:
        (observation, time), (member_key, noise_key, ending_key) = state, jax.random.split(key, 3)
        # Asking every elite is cheaper than gathering one's weights for each rollout.
        elites, luck = jnp.arange(self.model.elites), self.model.luck(noise_key)
        every = jax.vmap(self.model.step, (0, None, None, None))(elites, observation, action, luck)
        member = jax.random.choice(member_key, elites)
        after = jax.tree.map(lambda own: own[member], every)
        terminated = jax.random.bernoulli(ending_key, after.ending)
        timestep = TimeStep(after.observation, after.reward, terminated, time + 1 >= self.length, {}, {})
        return (after.observation, time + 1), timestep


class Imagination(NamedTuple):
    learner: Learner
    fit: Fit
    rollouts: driver.Instance
    imagined: Replay


class MBPO(ModelBased, SAC):
    warm_up: PositiveInt = 500
    updates: PositiveInt = 16
    rollouts: PositiveInt = 256
    """That run side by side. Each steps when the real worlds do, and is replaced when it ends."""
    first_length: PositiveInt = 1
    last_length: PositiveInt | None = None
    """By default 5 for continuous actions, and 25 for discrete ones, of which each one changes little."""
    growth: tuple[float, float] = (0, 0.3)
    """The shares of the run between which rollouts grow from the first length to the last."""
    real_share: float = Field(default=0.2, ge=0, le=1)
    """Of each batch."""

    traced = (*SAC.traced, "model_learning_rate")

    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        if not 0 <= self.growth[0] < self.growth[1] <= 1:
            raise SufficeError(
                f"growth is two rising shares of the run, such as [0.1, 0.5]; got {self.growth}."
            )

    def fitted_to(self, spec: Spec) -> Self:
        agent = super().fitted_to(spec)
        assert agent.steps and agent.worlds
        if agent.steps // agent.worlds * agent.rollouts >= 2**31:
            raise SufficeError("MBPO counts up to 2 billion imagined steps. Use fewer steps or rollouts.")
        return agent

    def defaults(self, spec: Spec) -> dict[str, Any]:
        if isinstance(spec.actions, Discrete):
            # As in the paper, it explores more than SAC does: the model knows only the failures that it met.
            entropy = {"target_entropy": 0.5 * math.log(spec.actions.count)}
            return super().defaults(spec) | entropy | {"steps": 30_000, "worlds": 4, "last_length": 25}
        return super().defaults(spec) | {"steps": 5000, "worlds": 1, "last_length": 5}

    def length(self, progress: Array) -> Array:
        lengths = jnp.array([self.first_length, self.last_length], jnp.float32)
        return jnp.floor(jnp.interp(progress, jnp.array(self.growth), lengths)).astype(jnp.int32)

    def init(self, spec: Spec, scaling: Scaling | None, key: Array) -> Any:
        """The rollouts start out ended, so that the first update begins them at real states."""
        observation, action = jnp.zeros(spec.observations.shape), no_action(spec.actions)
        ended = TimeStep.first(observation)._replace(truncated=jnp.array(True))
        blank = driver.Transition(observation, action, ended.reward, observation, ended.ended, ended.ended)
        rounds = min(self.refit, max(_IMAGINED_BYTES // (8 * observation.size * self.rollouts), 1))
        rollout = driver.Instance((observation, jnp.int32(0)), ended, (), jnp.int32(0))
        return Imagination(
            super().init(spec, scaling, key),
            self.unfitted(spec, jax.random.fold_in(key, 1)),
            driver.repeated(rollout, self.rollouts),
            Replay(driver.repeated(blank, rounds * self.rollouts), jnp.int32(0), self.rollouts),
        )

    def policy(self, state: Any, *, greedy: bool) -> Actor:
        return super().policy(state.learner, greedy=greedy).replace(model=state.fit.model if greedy else None)

    def update(self, state: Any, replay: Replay, key: Array, progress: Array) -> tuple[Any, Metrics]:
        fit_key, start_key, step_key, learning_key = jax.random.split(key, 4)
        fit, policy = self.refitted(state.fit, replay, fit_key), self.policy(state, greedy=False)
        world = Branches(fit.model, replay, self.length(progress))
        rollouts = driver.restarted(world, policy, state.rollouts, jax.random.split(start_key, self.rollouts))
        rollouts, transitions = driver.advance(world, policy, rollouts, step_key)
        imagined, real = state.imagined.add(transitions), round(self.real_share * self.batch)

        def mixed(key: Array) -> Backup:
            parts = map(
                self.backups,
                (replay, imagined),
                jax.random.split(key),
                (real, self.batch - real),
                strict=True,
            )
            return jax.tree.map(lambda *own: jnp.concatenate(own), *parts)

        learner, losses = self.improved(state.learner, mixed, learning_key, progress)
        return Imagination(learner, fit, rollouts, imagined), losses | {"model loss": fit.loss}


def as_in_the_paper(**settings: Any) -> MBPO:
    """The sizes of the paper's pendulum experiments."""
    model = {"model_hidden": (200,) * 4, "model_batch": 256, "model_learning_rate": 1e-3}
    agent = {"hidden": (256, 256), "batch": 256, "learning_rate": 3e-4, "target_rate": 0.005, "lookahead": 1}
    schedule = {"worlds": 1, "updates": 10, "rollouts": 400, "last_length": 1, "real_share": 0.05}
    return MBPO(**model | agent | schedule | settings)
