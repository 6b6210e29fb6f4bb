"""Model-predictive control: plan by the cross-entropy method, take the first action, and plan again."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from pydantic import Field, PositiveInt

from suffice.actions import from_unit
from suffice.policy import TimeStep, check_interface
from suffice.rl.model_based.rollouts import Model, Propagation, assigned, rollout
from suffice.settings import Settings
from suffice.spaces import Discrete, Spec

_FIRST_SD, _INERTIA = 0.5, 0.1


class Planning(Settings):
    horizon: int = Field(default=20, gt=0, le=1000)
    population: int = Field(default=64, ge=2, multiple_of=2)
    """Sequences of actions that are tried in each iteration, in mirrored pairs."""
    selected: float = Field(default=0.1, gt=0, le=1)
    """The share of them that the next iteration is drawn round."""
    iterations: PositiveInt = 4
    first_searches: PositiveInt = 8
    """Searches at an episode's first step, which has no earlier plan to start from."""
    finest: float = Field(default=0.03, gt=0, le=1)
    """Continuous pairs range from the whole spread down to this share of it, which refines a good plan."""
    correlation: float = Field(default=0.7, ge=0, lt=1)
    """Between successive steps, in the coarser half of the pairs. Held pushes reach further."""
    particles: PositiveInt = 5
    """Rollouts behind each sequence's score."""
    propagation: Propagation = "tsinf"


class Planner(struct.PyTreeNode):
    """A policy that carries its plan, [horizon, action size]: means in [-1, 1], or each action's chances."""

    model: Model
    planning: Planning = struct.field(pytree_node=False, default=Planning())
    exploration: float = 0.0
    """The standard deviation of noise on the plan's first step, as it is taken."""
    plans = True

    @property
    def _is_discrete(self) -> bool:
        return isinstance(self.model.spec.actions, Discrete)

    @property
    def _neutral(self) -> Array:
        size = self.model.spec.actions.size
        return jnp.full((self.planning.horizon, size), self._is_discrete / size, jnp.float32)

    def start(self) -> tuple[Array, Array]:
        return self._neutral, jnp.int32(self.planning.first_searches)

    def act(self, carry: tuple[Array, Array], timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        plan_key, noise_key = jax.random.split(key)
        plan = self.planned(carry, timestep.observation, plan_key)
        taken = jnp.clip(plan[:1] + self.exploration * jax.random.normal(noise_key, plan[:1].shape), -1, 1)
        return (jnp.concatenate([plan[1:], self._neutral[:1]]), jnp.int32(1)), self.actions(taken)[0]

    def check(self, spec: Spec) -> None:
        check_interface(self.model.spec, spec)

    def actions(self, plan: Array) -> Array:
        """[horizon, ...], as the world takes them."""
        if self._is_discrete:
            return plan.argmax(1)
        return jax.vmap(from_unit, (None, 0))(self.model.spec.actions, plan)

    def planned(self, carry: tuple[Array, Array], observation: Array, key: Array) -> Array:
        def search(index: Array, plan: Array) -> Array:
            # The last search's certainty is dropped, or this one could never leave it.
            first = (
                (plan + self._neutral) / 2 if self._is_discrete else plan,
                jnp.full_like(plan, _FIRST_SD**2),
            )
            keys = jax.random.split(jax.random.fold_in(key, index), self.planning.iterations)
            return jax.lax.scan(lambda own, key: (self._refitted(*own, observation, key), None), first, keys)[
                0
            ][0]

        return jax.lax.fori_loop(0, carry[1], search, carry[0])

    def scores(self, observation: Array, sequences: Array, key: Array) -> Array:
        """Each sequence's undiscounted return, over the particles; minus infinity if it is not finite.

        All sequences meet the same members and the same noise, so luck does not rank them.
        """
        own, keys = self.planning, jax.random.split(key, self.planning.particles + 1)
        members = assigned(self.model, own.propagation, own.particles, own.horizon, keys[0])

        def total(actions: Array, members: Array, key: Array) -> Array:
            return rollout(self.model, observation, lambda time, _: actions[time], members, key).rewards.sum()

        totals = jax.vmap(jax.vmap(total, (0, None, None)), (None, 0, 0))(sequences, members, keys[1:]).mean(
            0
        )
        return jnp.where(jnp.isfinite(totals), totals, -jnp.inf)

    def _refitted(self, plan: Array, variance: Array, observation: Array, key: Array) -> tuple[Array, Array]:
        """One iteration. The plan is the selected sequences' mean: the best one owes most to model error."""
        own, (draw_key, score_key) = self.planning, jax.random.split(key)
        noise = self._noise(draw_key, plan.shape)
        reach = jnp.float32(np.tile(np.geomspace(1, own.finest, own.population // 2), 2))[:, None, None]
        if self._is_discrete:
            gumbel = -jnp.log(-jax.scipy.special.log_ndtr(noise))
            candidates = jax.nn.one_hot((jnp.log(plan)[None] + gumbel).argmax(-1), plan.shape[1])
        else:
            candidates = jnp.clip(plan[None] + reach * jnp.sqrt(variance)[None] * noise, -1, 1)
        scores = self.scores(observation, jax.vmap(self.actions)(candidates), score_key)
        best, chosen = jax.lax.top_k(scores, max(round(own.selected * own.population), 1))
        valid = jnp.isfinite(best)[:, None, None]

        def moved(old: Array, new: Array) -> Array:
            return jnp.where(valid.any(), _INERTIA * old + (1 - _INERTIA) * new, old)

        spread = ((candidates - plan[None]) / reach)[chosen].var(0, where=valid)
        return moved(plan, candidates[chosen].mean(0, where=valid)), moved(variance, spread)

    def _noise(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Standard normal, [population, horizon, action size]."""
        own, times = self.planning, np.arange(self.planning.horizon)
        mixing = np.linalg.cholesky(own.correlation ** np.abs(times[:, None] - times)).astype(np.float32)
        coarse, fine = jnp.array_split(jax.random.normal(key, (own.population // 2, *shape)), 2)
        half = jnp.concatenate([jnp.einsum("ts,psa->pta", mixing, coarse), fine])
        return jnp.concatenate([half, -half])
