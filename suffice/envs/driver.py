"""The compiled driver: all stepping and resetting of JAX worlds, for agents, collection and evaluation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from suffice.envs.base import Env, stack_labels
from suffice.policy import Policy, TimeStep


class Instance(NamedTuple):
    """A world and a policy part-way through an episode. With a leading axis, many of them."""

    state: Any
    timestep: TimeStep
    carry: Any
    time: Array


class Transition(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    """Always of the same episode, also at its end."""
    terminated: Array
    """False at a time limit, where the value of `next_observation` still counts."""
    ended: Array


class Episode(NamedTuple):
    """Padded to the horizon: only the first `length` steps, and one more observation, are real."""

    observations: Array
    labels: Array
    visible: Array
    actions: Array
    rewards: Array
    length: Array
    terminated: Array


def begin(env: Env, policy: Policy, key: Array) -> Instance:
    return Instance(*env.reset(key), policy.start(), jnp.int32(0))


def take(env: Env, instance: Instance, action: Array, key: Array) -> Instance:
    """Step with a given action. An episode that reaches the horizon is truncated."""
    state, timestep = env.step(instance.state, action, key)
    time = instance.time + 1
    timestep = timestep._replace(truncated=timestep.truncated | (time >= env.spec.horizon))
    return Instance(state, timestep, instance.carry, time)


def act(env: Env, policy: Policy, instance: Instance, key: Array) -> tuple[Instance, Array]:
    policy_key, env_key = jax.random.split(key)
    carry, action = policy.act(instance.carry, instance.timestep, policy_key)
    return take(env, instance._replace(carry=carry), action, env_key), action


def advance(env: Env, policy: Policy, instances: Instance, key: Array) -> tuple[Instance, Transition]:
    """Step many instances once, and restart those whose episode ended."""
    act_keys, reset_keys = jax.random.split(key, (2, len(instances.time)))
    after, action = jax.vmap(lambda instance, key: act(env, policy, instance, key))(instances, act_keys)
    now = after.timestep
    transition = Transition(
        instances.timestep.observation, action, now.reward, now.observation, now.terminated, now.ended
    )
    return restarted(env, policy, after, reset_keys), transition


def restarted(env: Env, policy: Policy, instances: Instance, keys: Array) -> Instance:
    """Many instances, with a new episode in those whose episode ended."""

    def restart(instance: Instance, key: Array) -> Instance:
        return select(instance.timestep.ended, begin(env, policy, key), instance)

    # A reset may run an encoder, so it is skipped on the steps where nothing ended.
    return jax.lax.cond(
        instances.timestep.ended.any(), lambda: jax.vmap(restart)(instances, keys), lambda: instances
    )


@jax.jit
def play_episodes(env: Env, policy: Policy, key: Array, numbers: Array) -> Episode:
    """Whole episodes, [numbers, time, ...]. Each depends on `key` and its own number alone."""

    def play(number: Array) -> Episode:
        reset_key, steps_key = jax.random.split(jax.random.fold_in(key, number))

        def step(instance: Instance, key: Array) -> tuple[Instance, Any]:
            instance, action = act(env, policy, instance, key)
            return instance, (instance.timestep, action)

        first = begin(env, policy, reset_key)
        _, (later, actions) = jax.lax.scan(step, first, jax.random.split(steps_key, env.spec.horizon))
        every = jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), first.timestep, later)
        last = jnp.argmax(later.ended)
        rewards = jnp.where(jnp.arange(env.spec.horizon) <= last, later.reward, 0)
        labels, visible = jax.vmap(lambda timestep: stack_labels(env.spec, timestep))(every)
        return Episode(every.observation, labels, visible, actions, rewards, last + 1, later.terminated[last])

    return jax.vmap(play)(numbers)


@jax.jit
def episode_returns(env: Env, policy: Policy, key: Array, numbers: Array) -> Array:
    return play_episodes(env, policy, key, numbers).rewards.sum(1)


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), tree)
