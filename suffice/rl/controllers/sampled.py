"""Gradients from simulation alone: IState-GPOMDP and Exp-GPOMDP.

Both average r z over time, where the trace is z ← β z + ∇ log p of what was drawn. Summed the other way
round, that weights each ∇ log p by the rewards after it, discounted by β. So one backward pass gives the
estimate, and neither traces nor Jacobians are kept.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, PositiveInt

from suffice.encoders.controllers import Controller, Decision
from suffice.envs import driver, host
from suffice.envs.base import Env
from suffice.envs.host import AnyEnv, HostEnv
from suffice.errors import SufficeError
from suffice.fitting import Params
from suffice.rl.controllers.methods import Estimate, Estimator, Method
from suffice.rl.controllers.task import Task

_ENDLESS, _NEGLECTED, _HIGHEST_DISCOUNT = 2**31 - 1, 0.01, 0.9999
_SEGMENT, _MOST_NUMBERS = 128, 2**28


class Steps(NamedTuple):
    """[steps, worlds, ...]."""

    time: Array
    observation: Array
    decision: Decision
    reward: Array
    ended: Array
    real: Array
    """False where an outside world spent the step on a reset, or the step does not count."""


class Sampled(Method):
    needs_tables = False
    beta: float = Field(default=0.95, ge=0, lt=1)
    """For the average reward: 1 / (1 - beta) should pass the mixing time. A discount takes its place."""
    worlds: PositiveInt = 32
    """Instances stepped together. Each one's baseline is the mean of the others."""
    segment: PositiveInt | None = None
    """Steps of each trajectory behind one gradient: by default 128, or all that count under a discount."""

    @abstractmethod
    def log_chances(self, controller: Controller, steps: Steps) -> Array:
        """Of what one world drew at each step."""

    def check(self, task: Task, nodes: int) -> None:
        if task.has_model and _HIGHEST_DISCOUNT < task.discount < 1:
            raise SufficeError(
                f"The discount {task.discount} is too near 1 to simulate; the limit is {_HIGHEST_DISCOUNT}. "
                "Use the average criterion, or the exact gradient."
            )
        each = _world_of(task).spec.observations.size + nodes ** (1 + self.expected)
        size = self.worlds * self._length(task) * each
        if size > _MOST_NUMBERS:
            raise SufficeError(
                f"One {self.name} gradient would hold {size:,} numbers, and the limit is {_MOST_NUMBERS:,}. "
                f"Use fewer nodes, worlds or steps, as in '{self.name}(worlds=8, segment=64)'."
            )

    @contextmanager
    def simulator(self, task: Task, key: Array) -> Iterator[Callable[[Controller], Steps]]:
        """For the average reward each call goes on from the last. Under a discount it plays new episodes."""
        world, length, average = _world_of(task), self._length(task), task.discount == 1
        carried: Any = None

        def hosted(controller: Controller) -> Steps:
            nonlocal carried, key
            if carried is None or not average:
                runs.close()
                key, own = jax.random.split(key)
                carried = runs.enter_context(closing(host.Run(cast(HostEnv, world), self.worlds, own)))
            steps, over = list[Steps](), np.zeros(self.worlds, bool)
            while len(steps) < length and (average or not over.all()):
                steps.append(_hosted_step(carried, controller))
                over |= steps[-1].ended & steps[-1].real
            return host.stacked(steps + steps[-1:] * (length - len(steps)))

        def compiled(controller: Controller) -> Steps:
            nonlocal carried, key
            if carried is None or not average:
                carried, key = _begin(world, controller, key, self.worlds)
            carried, key, steps = _segment(world, controller, carried, key, length)
            return steps

        with ExitStack() as runs:
            simulate = hosted if isinstance(world, HostEnv) else compiled
            yield simulate if average else lambda controller: _first_episodes(simulate(controller))

    @contextmanager
    def estimator(self, task: Task, key: Array) -> Iterator[Estimator]:
        def estimate(controller: Controller) -> Estimate:
            own = jax.device_put(controller.replace(expected=self.expected))
            value, gradient = jax.device_get(_estimate(self, task.discount, own, simulate(own)))
            return Estimate(float(value), gradient)

        with self.simulator(task, key) as simulate:
            yield estimate

    def _length(self, task: Task) -> int:
        usual = (
            _SEGMENT
            if task.discount == 1
            else min(_world_of(task).spec.horizon, task.steps_that_count(_NEGLECTED))
        )
        return self.segment or usual


class IState(Sampled):
    """Draws the nodes: log p = log ω(h | g, y) + log μ(u | h, y)."""

    name = "istate"

    def log_chances(self, controller: Controller, steps: Steps) -> Array:
        before, after = steps.decision.before.argmax(-1), steps.decision.memory.argmax(-1)
        moves = jax.vmap(controller.log_move)(before, steps.observation, after)
        return moves + jax.vmap(controller.log_choice)(after, steps.observation, steps.decision.choice)


class Exp(Sampled):
    """Takes the expectation over paths of nodes: log p = log Σ_h memory(h) μ(u | h, y)."""

    name = "exp"
    expected = True

    def log_chances(self, controller: Controller, steps: Steps) -> Array:
        def step(memory: Array, now: Steps) -> tuple[Array, Array]:
            memory = jnp.where(now.time == 0, now.decision.before, memory)
            return (controller.spread(memory, now.observation),) * 2

        _, memories = jax.lax.scan(step, steps.decision.before[0], steps)
        of_each_node = jax.vmap(jax.vmap(controller.log_choice, (0, None, None)), (None, 0, 0))
        choices = of_each_node(jnp.arange(controller.nodes), steps.observation, steps.decision.choice)
        return jax.nn.logsumexp(choices + jnp.log(memories + 1e-30), axis=-1)


def _world_of(task: Task) -> AnyEnv:
    return task.lasting(_ENDLESS if task.discount == 1 else task.steps_that_count(_NEGLECTED))


@partial(jax.jit, static_argnames=("method", "discount"))
def _estimate(method: Sampled, discount: float, controller: Controller, steps: Steps) -> tuple[Array, Params]:
    """The discounted criterion weights a step by discount^time, and its credit stops with the episode."""
    average = discount == 1

    def back(later: Array, now: Steps) -> tuple[Array, Array]:
        return (now.reward + later * (method.beta if average else discount * ~now.ended),) * 2

    _, credit = jax.lax.scan(back, jnp.zeros(method.worlds), steps, reverse=True)
    if method.worlds > 1:
        credit -= (credit.sum(1, keepdims=True) - credit) / (method.worlds - 1)
    weights = (
        steps.real * jnp.float32(discount) ** steps.time / (steps.real.sum() if average else method.worlds)
    )

    def surrogate(params: Params) -> Array:
        of_a_world = partial(method.log_chances, controller.replace(params=params))
        return (weights * credit * jax.vmap(of_a_world, 1, 1)(steps)).sum()

    return (weights * steps.reward).sum(), jax.grad(surrogate)(controller.params)


@jax.jit
def _first_episodes(steps: Steps) -> Steps:
    """A later one could be cut short, and counting only those that fit would favour the quick."""
    endings = steps.ended & steps.real
    real = steps.real & (jnp.cumsum(endings, 0) == endings)
    return steps._replace(real=real, reward=jnp.where(real, steps.reward, 0))


def _hosted_step(run: host.Run, controller: Controller) -> Steps:
    time, observation = run.times.astype(np.int32), run.move.current.observation
    _, (after, stepped, *_) = run.step(controller)
    decision = run.carries[type(controller)]
    return Steps._make([time, observation, decision, after.reward * stepped, after.ended, stepped])


@partial(jax.jit, static_argnames="worlds")
def _begin(world: Env, controller: Controller, key: Array, worlds: int) -> tuple[driver.Instance, Array]:
    keys = jax.random.split(key, worlds + 1)
    return jax.vmap(partial(driver.begin, world, controller))(keys[1:]), keys[0]


@partial(jax.jit, static_argnames="length")
def _segment(
    world: Env, controller: Controller, instances: driver.Instance, key: Array, length: int
) -> tuple[driver.Instance, Array, Steps]:
    def step(before: driver.Instance, key: Array) -> tuple[driver.Instance, Steps]:
        act_keys, reset_keys = jax.random.split(key, (2, len(before.time)))
        after, _ = jax.vmap(partial(driver.act, world, controller))(before, act_keys)
        now, real = after.timestep, jnp.ones(len(before.time), bool)
        taken = Steps(before.time, before.timestep.observation, after.carry, now.reward, now.ended, real)
        return driver.restarted(world, controller, after, reset_keys), taken

    keys = jax.random.split(key, length + 1)
    instances, steps = jax.lax.scan(step, instances, keys[1:])
    return instances, keys[0], steps
