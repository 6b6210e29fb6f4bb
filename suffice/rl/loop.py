"""The learning loop: act, store, update. It is compiled whole unless the world runs on the host."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from suffice import seeds
from suffice.envs import driver, host
from suffice.envs.base import Env
from suffice.envs.host import AnyEnv, HostEnv
from suffice.fitting import Metrics, evenly_spaced, jit_for_one_call, joined, looped, require_finite
from suffice.policy import Policy, RandomPolicy
from suffice.resuming import in_stretches
from suffice.rl.agent import Agent
from suffice.rl.replay import Replay
from suffice.scaling import Scaling, scaling_for
from suffice.spaces import Spec

_ROUNDS_AT_ONCE, _PIXEL_ROUNDS = 250, 25


class _Run(NamedTuple):
    learner: Any
    replay: Replay
    instances: Any
    """Under the host driver, which keeps the worlds, only the policy's carries."""


class _Progress(NamedTuple):
    done: int
    """In rounds."""
    run: _Run
    taken: Any
    """The bytes of the host driver's actions. A world outside JAX is restored by taking them again."""


def learn(agent: Agent, env: AnyEnv, seed: int, checkpoints: int) -> Iterator[tuple[int, Policy]]:
    """Yield (steps taken, greedy policy) at evenly spaced points. Steps round down to whole rounds."""
    spec = env.spec
    agent.check_observations(spec.observations)
    agent = agent.fitted_to(spec)
    assert agent.steps and agent.worlds and agent.capacity
    worlds, rounds = agent.worlds, agent.steps // agent.worlds
    kept = min(agent.capacity // worlds, rounds)
    warm_rounds = min(-(-agent.warm_up // worlds), kept // 2)

    with ExitStack() as stack:
        if isinstance(env, HostEnv):
            outside = stack.enter_context(closing(host.Run(env, worlds, seeds.key(seed, "warm-up"))))
            warm = host.stacked([outside.round(RandomPolicy(spec.actions)) for _ in range(warm_rounds)])
            first, compiled, taken = _flattened(warm), None, outside.taken
        else:
            first = _warm_up(env, seeds.key(seed, "warm-up"), worlds, warm_rounds)
            compiled, taken = env, None
        agent.check_warm_up(first)
        scaling = scaling_for(spec.observations, np.asarray(first.observation), np.arange(len(first.reward)))
        agent = jax.device_put(agent)
        learner, instances = _start(agent, spec, compiled, scaling, seeds.key(seed, "agent"))
        run = _Run(learner, _holding(first, worlds, kept * worlds), instances)

        key = seeds.key(seed, "learning")

        def advance(state: _Progress, stop: int) -> _Progress:
            done, run, count, log = state.done, state.run, 1, []
            if compiled is None:
                outside.catch_up(state.taken, done)
                policy = agent.policy(run.learner, greedy=False)
                outside.carries[type(policy)] = run.instances
                transitions = outside.round(policy)
                run = run._replace(instances=outside.carries[type(policy)])
                run, losses = _host_round(agent, run, transitions, key, done, rounds)
                log.append(losses)
            elif spec.observations.has_pixels:
                # A torso's gradient stays out of compiled loops, where convolutions are far slower.
                count = min(_PIXEL_ROUNDS, stop - done)
                for index in range(done, done + count):
                    run, losses = _round(agent, compiled, run, key, index, rounds)
                    log.append(losses)
            else:
                count = min(_ROUNDS_AT_ONCE, stop - done)
                run, losses = _rounds(agent, compiled, run, key, done, count, rounds)
                log.append(losses)
            require_finite(joined(log, count), (done + 1 + np.arange(count)) * worlds, seed)
            return _Progress(done + count, run, taken)

        def show(state: _Progress) -> tuple[int, Policy]:
            return state.done * worlds, jax.tree.map(np.array, agent.policy(state.run.learner, greedy=True))

        stops = [warm_rounds + offset for offset in evenly_spaced(rounds - warm_rounds, checkpoints)]
        yield from in_stretches(_Progress(warm_rounds, run, taken), stops, advance, show)


def _flattened(rounds: driver.Transition) -> driver.Transition:
    return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:]), rounds)


def _begin(env: Env, policy: Policy, key: Array, worlds: int) -> driver.Instance:
    return jax.vmap(lambda key: driver.begin(env, policy, key))(jax.random.split(key, worlds))


@jax.jit(static_argnames=("worlds", "rounds"))
def _warm_up(env: Env, key: Array, worlds: int, rounds: int) -> driver.Transition:
    policy, keys = RandomPolicy(env.spec.actions), jax.random.split(key, rounds + 1)
    start = _begin(env, policy, keys[0], worlds)
    _, transitions = jax.lax.scan(lambda now, key: driver.advance(env, policy, now, key), start, keys[1:])
    # The agent starts new episodes, so no backup may run on from these.
    return _flattened(transitions._replace(ended=transitions.ended.at[-1].set(True)))


_holding = jax.jit(Replay.holding, static_argnums=(1, 2))


@jit_for_one_call(static_argnames="spec")
def _start(agent: Agent, spec: Spec, env: Env | None, scaling: Scaling | None, key: Array) -> tuple[Any, Any]:
    assert agent.worlds
    weights_key, worlds_key = jax.random.split(key)
    learner = agent.init(spec, scaling, weights_key)
    policy = agent.policy(learner, greedy=False)
    instances = (
        driver.repeated(policy.start(), agent.worlds)
        if env is None
        else _begin(env, policy, worlds_key, agent.worlds)
    )
    return learner, instances


@jax.jit(donate_argnames="run")
def _round(agent: Agent, env: Env, run: _Run, key: Array, index: Array, total: Array) -> tuple[_Run, Metrics]:
    act_key, update_key = jax.random.split(jax.random.fold_in(key, index))
    instances, transitions = driver.advance(
        env, agent.policy(run.learner, greedy=False), run.instances, act_key
    )
    return _learned(agent, run._replace(instances=instances), transitions, update_key, index / total)


@jax.jit(donate_argnames="run")
def _host_round(
    agent: Agent, run: _Run, transitions: driver.Transition, key: Array, index: Array, total: Array
) -> tuple[_Run, Metrics]:
    return _learned(agent, run, transitions, jax.random.fold_in(key, index), index / total)


def _learned(
    agent: Agent, run: _Run, transitions: driver.Transition, key: Array, progress: Array
) -> tuple[_Run, Metrics]:
    replay = run.replay.add(transitions)
    learner, losses = agent.update(run.learner, replay, key, progress)
    return _Run(learner, replay, run.instances), losses


@jax.jit(donate_argnames="run")
def _rounds(
    agent: Agent, env: Env, run: _Run, key: Array, first: Array, count: Array, total: Array
) -> tuple[_Run, Metrics]:
    return looped(
        lambda run, offset: _round(agent, env, run, key, first + offset, total), run, count, _ROUNDS_AT_ONCE
    )
