"""Soft actor-critic (Haarnoja et al. 2018), for continuous actions and, with exact sums, discrete ones."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field, PositiveFloat, PositiveInt

from suffice.actions import action_features
from suffice.encoders.networks import network_for
from suffice.encoders.neural import NetworkSetting
from suffice.fitting import Metrics, Params, descend, fresh_moments
from suffice.rl.actor import Actor, Torso, squashed_sample
from suffice.rl.agent import Agent
from suffice.rl.replay import Backup, Replay
from suffice.scaling import Scaling
from suffice.spaces import Discrete, Spec


class Learner(NamedTuple):
    params: Params  # actor, torso, critics and log_temperature
    target: Params  # the slow copy of torso and critics
    moments: optax.OptState
    shell: Actor  # without weights


class SAC(Agent):
    """On images it also trains a torso, by the critics' loss alone: the end-to-end baseline."""

    hidden: tuple[PositiveInt, ...] = (64, 64)
    batch: PositiveInt = 128
    updates: PositiveInt = 1
    """For each step of the worlds."""
    learning_rate: PositiveFloat = 2e-3
    discount: float = Field(default=0.99, ge=0, lt=1)
    lookahead: PositiveInt | None = None
    """Real rewards in each backup before it bootstraps (n-step returns, uncorrected).

    By default 5 for discrete actions, and 1 for continuous ones, where the bias costs more than it gains.
    """
    target_rate: float = Field(default=0.03, gt=0, le=1)
    temperature: PositiveFloat | None = None
    """Fixed if given. Otherwise it is tuned toward `target_entropy`."""
    target_entropy: float | None = None
    """In nats. By default 0.3 ln(actions), or -1 for each continuous dimension scaled to [-1, 1]."""
    network: NetworkSetting = None
    """The torso. By default `patches` for images, and none for the rest."""

    traced: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "discount",
        "target_rate",
        "temperature",
        "target_entropy",
    )

    def defaults(self, spec: Spec) -> dict[str, Any]:
        actions, observations = spec.actions, spec.observations
        has_torso = observations.has_pixels or self.network is not None
        return super().defaults(spec) | {
            "target_entropy": 0.3 * math.log(actions.count)
            if isinstance(actions, Discrete)
            else -actions.size,
            "lookahead": 5 if isinstance(actions, Discrete) else 1,
            "network": network_for(observations, self.network) if has_torso else None,
        }

    def init(self, spec: Spec, scaling: Scaling | None, key: Array) -> Learner:
        torso_key, actor_key, *critic_keys = jax.random.split(key, 4)
        shell = Actor(None, None, scaling, spec, self.network, self.hidden)
        features, torso = Torso(self.network, spec.observations).init_with_output(
            torso_key, jnp.zeros((1, *spec.observations.shape))
        )
        actions = jnp.zeros((1, 0 if isinstance(spec.actions, Discrete) else spec.actions.size))
        critic_input = jnp.concatenate([features, actions], -1)
        params = {
            "actor": shell.head.init(actor_key, features)["params"],
            "torso": torso.get("params", {}),
            "critics": {
                name: shell.critic.init(key, critic_input)["params"]
                for name, key in zip(("first", "second"), critic_keys, strict=True)
            },
            "log_temperature": jnp.log(jnp.float32(0.1 if self.temperature is None else self.temperature)),
        }
        return Learner(
            params, {name: params[name] for name in ("torso", "critics")}, fresh_moments(params), shell
        )

    def policy(self, state: Learner, *, greedy: bool) -> Actor:
        return state.shell.replace(
            params=state.params["actor"],
            torso=state.params["torso"],
            critics=state.params["critics"],
            greedy=greedy,
        )

    def update(self, state: Learner, replay: Replay, key: Array, progress: Array) -> tuple[Learner, Metrics]:
        return self.improved(state, lambda key: self.backups(replay, key, self.batch), key, progress)

    def backups(self, replay: Replay, key: Array, count: int) -> Backup:
        assert self.lookahead
        return replay.sample(key, count, self.discount, self.lookahead)

    def improved(
        self, state: Learner, sample: Callable[[Array], Backup], key: Array, progress: Array
    ) -> tuple[Learner, Metrics]:
        """After `updates` steps, each on a batch from `sample(key)`."""

        def once(state: Learner, key: Array) -> tuple[Learner, Metrics]:
            batch_key, loss_key = jax.random.split(key)
            gradient, losses = jax.grad(self._loss, has_aux=True)(
                state.params, state, sample(batch_key), loss_key
            )
            params, moments = descend(state.params, gradient, state.moments, self.learning_rate, progress)
            target = optax.incremental_update(
                {name: params[name] for name in state.target}, state.target, self.target_rate
            )
            return Learner(params, target, moments, state.shell), losses

        if self.updates == 1:
            return once(state, key)
        # A torso's gradient stays out of compiled loops, where convolutions are far slower.
        unroll = state.shell.spec.observations.has_pixels
        state, losses = jax.lax.scan(once, state, jax.random.split(key, self.updates), unroll=unroll)
        return state, jax.tree.map(jnp.mean, losses)

    def _soft_value(
        self, actor: Actor, critics: Params, temperature: Array, features: Array, key: Array
    ) -> tuple[Array, Array]:
        """V(s) = E_a[min(Q1, Q2)(s, a)] + temperature * H(pi(. | s)), and that entropy, each [batch]."""
        outputs = actor.outputs(features)
        if isinstance(actor.spec.actions, Discrete):
            log_chances = jax.nn.log_softmax(outputs)
            actions, chances = None, jnp.exp(log_chances)
            entropy = -(chances * log_chances).sum(-1)
        else:
            actions, log_density = squashed_sample(outputs, key)
            chances, entropy = jnp.ones((1, 1)), -log_density
        value = (chances * jnp.minimum(*actor.values(critics, features, actions))).sum(-1)
        return value + temperature * entropy, entropy

    def _loss(self, params: Params, state: Learner, batch: Backup, key: Array) -> tuple[Array, Metrics]:
        """The three losses in one sum. Each reaches only its own part of `params`; `state` is constant."""
        spec, (now_key, next_key) = state.shell.spec, jax.random.split(key)
        temperature = jnp.exp(state.params["log_temperature"])

        slow = state.shell.replace(params=state.params["actor"], torso=state.target["torso"])
        next_features = slow.features(batch.next_observation)
        next_value, _ = self._soft_value(slow, state.target["critics"], temperature, next_features, next_key)
        goal = batch.reward + batch.discount * next_value

        actor = state.shell.replace(params=params["actor"], torso=params["torso"])
        features, taken = actor.features(batch.observation), action_features(spec.actions, batch.action)
        if isinstance(spec.actions, Discrete):
            values = (actor.values(params["critics"], features, None) * taken[None]).sum(-1)
        else:
            values = actor.values(params["critics"], features, taken)[..., 0]

        features = jax.lax.stop_gradient(features)
        value, entropy = self._soft_value(actor, state.params["critics"], temperature, features, now_key)
        losses = {"critic loss": ((values - goal[None]) ** 2).mean(), "actor loss": -value.mean()}
        if self.temperature is None:
            assert self.target_entropy is not None
            excess = jax.lax.stop_gradient(entropy.mean()) - self.target_entropy
            losses["temperature loss"] = params["log_temperature"] * excess
        return jnp.stack(list(losses.values())).sum(), losses
