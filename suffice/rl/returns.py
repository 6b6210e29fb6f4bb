"""What a policy earns on fresh episodes."""

from collections.abc import Generator
from contextlib import closing
from itertools import count, islice

import numpy as np
from jax import Array

from suffice import progress, seeds
from suffice.envs import host
from suffice.envs.driver import episode_returns
from suffice.envs.host import AnyEnv, HostEnv
from suffice.errors import SufficeError
from suffice.policy import Policy, plans

EPISODES, EPISODES_AT_ONCE = 500, 100


def require_episodes(episodes: int) -> None:
    if episodes < 1:
        raise SufficeError(f"A return needs at least 1 episode; got episodes={episodes}.")


def mean_return(
    env: AnyEnv, policy: Policy, episodes: int, seed: int = 0, purpose: str = "evaluation"
) -> float:
    """The undiscounted return, averaged over episodes that depend on the seed and the purpose alone."""
    return float(final_returns(env, policy, episodes, seed, purpose).mean())


def final_returns(
    env: AnyEnv, policy: Policy, episodes: int, seed: int, purpose: str = "evaluation"
) -> np.ndarray:
    key, (env, policy), totals = seeds.key(seed, purpose), host.paired(env, policy), list[float]()
    with (
        closing(_played(env, policy, key, episodes)) as played,
        progress.track("playing", episodes) as report,
    ):
        for total in islice(played, episodes):
            totals.append(total)
            report(len(totals))
    return np.array(totals)


def _played(env: AnyEnv, policy: Policy, key: Array, wanted: int) -> Generator[float]:
    if isinstance(env, HostEnv):
        lanes = 1 if plans(policy) else min(wanted, host.LANES)
        with closing(host.episodes(env, policy, key, lanes, rewards_only=True)) as played:
            yield from (float(episode.rewards.sum(dtype=float)) for episode in played)
    else:
        at_once = 1 if plans(policy) else EPISODES_AT_ONCE
        for first in count(0, at_once):
            yield from episode_returns(env, policy, key, first + np.arange(at_once)).tolist()
