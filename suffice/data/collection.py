"""Collecting a fixed dataset from a world."""

import os
import shutil
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax import Array

from suffice import progress, registry, seeds, storage
from suffice.data import stored
from suffice.data.episodes import Episodes, concatenate
from suffice.envs import host
from suffice.envs.base import exploration_of
from suffice.envs.driver import Episode, play_episodes
from suffice.envs.host import AnyEnv, HostEnv
from suffice.envs.lookup import AWorld, as_env, title_of
from suffice.errors import SufficeError, expect
from suffice.policy import Policy, plans
from suffice.spaces import OPEN_ENDED, Spec

_BYTES_AT_ONCE = 2**24


def collect(
    env: AWorld,
    steps: int,
    *,
    seed: int = 0,
    policy: Policy | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Episodes:
    """Exactly `steps` transitions, under `policy` or the world's exploration. The last episode may be cut.

    With `out`, the data streams to that folder and comes back memory-mapped.
    """
    world = as_env(env)
    if steps < 1:
        raise SufficeError(f"A dataset needs at least 1 step; got steps={steps}.")
    policy = exploration_of(world) if policy is None else policy
    expect(policy, Policy, "a policy (from control or load_policy)")
    policy.check(world.spec)
    _require_room(steps * world.spec.observations.nbytes, out)
    origin = {
        "name": title_of(env, world),
        "env": registry.describe(world),
        "policy": type(policy).__name__,
        "seed": int(seed),
    }
    parts = _parts(world, policy, steps, seeds.key(seed, "collection"), origin)
    if out is None:
        return _in_memory(parts, world.spec, steps)
    stored.write(parts, out, force=force)
    return stored.load(out)


def _in_memory(parts: Iterator[Episodes], spec: Spec, steps: int) -> Episodes:
    """Observations go straight to their place, in an array whose unused end takes no memory."""
    every, placed, rows = np.empty((2 * steps, *spec.observations.shape), spec.observations.dtype), [], 0
    for part in parts:
        own = every[rows : (rows := rows + len(part.observations))]
        own[:] = part.observations
        placed.append(replace(part, observations=own))
    return concatenate(placed, observations=every[:rows])


def _require_room(needed: int, out: str | os.PathLike[str] | None) -> None:
    if out is None:
        # An episode of one step has two observations.
        room, place, remedy = psutil.virtual_memory().available // 2, "memory", "stream it to disk with out="
    else:
        room, place, remedy = (
            shutil.disk_usage(storage.nearest_existing(Path(out))).free,
            "disk",
            "choose another",
        )
    if needed > room:
        raise SufficeError(
            f"This dataset needs {needed / 1e9:,.1f} GB, and the {place} has room for {room / 1e9:,.1f}. "
            f"Collect fewer steps, or {remedy}."
        )


def _parts(env: AnyEnv, policy: Policy, steps: int, key: Array, origin: dict[str, Any]) -> Iterator[Episodes]:
    spec, done, longest = env.spec, 0, 1
    with progress.track("collecting", steps) as report, closing(_played(env, policy, key, steps)) as batches:
        while done < steps:
            played = next(batches)
            before = np.cumsum(played.length) - played.length
            longest = max(longest, int(played.length.max()))
            own = spec.changed(horizon=longest) if spec.horizon == OPEN_ENDED else spec
            part = unpadded(own, played, np.clip(steps - done - before, 0, played.length), origin)
            yield part
            report(done := done + part.steps)


def _played(env: AnyEnv, policy: Policy, key: Array, steps: int) -> Generator[Episode]:
    """Batches of whole episodes, without end."""
    spec, (world, actor) = env.spec, host.paired(env, policy)
    at_once = int(np.clip(_BYTES_AT_ONCE // (spec.horizon * spec.observations.nbytes), 1, 256))
    at_once, lanes = (1, 1) if plans(actor) else (at_once, int(np.clip(steps // spec.horizon, 1, host.LANES)))
    if isinstance(world, HostEnv):
        with closing(host.episodes(world, actor, key, lanes, raw=world is not env)) as played:
            yield from (host.stacked([episode]) for episode in played)
    else:
        for first in count(0, at_once):
            yield jax.device_get(play_episodes(world, actor, key, first + np.arange(at_once)))


def unpadded(spec: Spec, played: Episode, lengths: np.ndarray, origin: dict[str, Any]) -> Episodes:
    """The first `lengths` steps of each played episode. Those left with none are dropped."""
    kept = lengths > 0
    is_row = (np.arange(played.observations.shape[1]) <= lengths[:, None]) & kept[:, None]
    is_step = is_row[:, 1:]
    arrays: dict[str, Any] = {
        "observations": np.asarray(played.observations)[is_row],
        "labels": played.labels[is_row],
        "visible": played.visible[is_row],
        "actions": played.actions[is_step],
        "rewards": played.rewards[is_step].astype(np.float32),
        "lengths": lengths[kept].astype(np.int64),
        "terminated": (played.terminated & (lengths == played.length))[kept],
    }
    return Episodes(spec, **arrays, origin=origin)
