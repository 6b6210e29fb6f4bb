"""Collecting a fixed dataset from a world."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from suffice import progress, registry, seeds, storage
from suffice.data import stored
from suffice.data.episodes import Episodes, concatenate
from suffice.envs.base import Env, exploration_of
from suffice.envs.driver import Episode, play_episodes
from suffice.envs.lookup import AWorld, as_env
from suffice.errors import SufficeError, expect
from suffice.policy import Policy
from suffice.spaces import Spec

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
    parts = _parts(world, policy, steps, seed)
    if out is None:
        return concatenate(list(parts))
    stored.write(parts, out, force=force)
    return stored.load(out)


def _require_room(needed: int, out: str | os.PathLike[str] | None) -> None:
    if out is None:
        # Joining the parts holds the data twice.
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


def _parts(env: Env, policy: Policy, steps: int, seed: int) -> Iterator[Episodes]:
    spec, key = env.spec, seeds.key(seed, "collection")
    origin = {
        "name": registry.spelled(env),
        "env": registry.describe(env),
        "policy": type(policy).__name__,
        "seed": int(seed),
    }
    at_once = int(np.clip(_BYTES_AT_ONCE // (spec.horizon * spec.observations.nbytes), 1, 256))
    numbers, done = np.arange(at_once), 0
    with progress.track("collecting", steps) as report:
        while done < steps:
            played = jax.device_get(play_episodes(env, policy, key, numbers))
            before = np.cumsum(played.length) - played.length
            part = unpadded(spec, played, np.clip(steps - done - before, 0, played.length), origin)
            yield part
            numbers, done = numbers + at_once, done + part.steps
            report(done)


def unpadded(spec: Spec, played: Episode, lengths: np.ndarray, origin: dict[str, Any]) -> Episodes:
    """The first `lengths` steps of each played episode. Those left with none are dropped."""
    played, kept = jax.device_get(played), lengths > 0
    is_row = (np.arange(played.observations.shape[1]) <= lengths[:, None]) & kept[:, None]
    is_step = is_row[:, 1:]
    arrays: dict[str, Any] = {
        "observations": played.observations[is_row],
        "labels": played.labels[is_row],
        "visible": played.visible[is_row],
        "actions": played.actions[is_step],
        "rewards": played.rewards[is_step].astype(np.float32),
        "lengths": lengths[kept].astype(np.int64),
        "terminated": (played.terminated & (lengths == played.length))[kept],
    }
    return Episodes(spec, **arrays, origin=origin)
