"""What an agent achieves on a representation."""

import os
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from suffice import progress, registry, seeds
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import encoded
from suffice.encoders.offline import AnEncoder
from suffice.encoders.online import EncodedPolicy
from suffice.encoders.read_outs import require_causal
from suffice.envs import host
from suffice.envs.base import yardsticks_of
from suffice.envs.driver import episode_returns
from suffice.envs.host import AnyEnv, HostEnv
from suffice.envs.lookup import AWorld, as_env, title_of
from suffice.errors import SufficeError, expect
from suffice.policy import Policy, RandomPolicy
from suffice.results import Results, Row, mean_and_error, measured, number
from suffice.rl.agent import Agent
from suffice.rl.loop import learn
from suffice.rl.stored import save_policy

END_TO_END = "end-to-end"
_CHECKPOINTS, _EPISODES_AT_ONCE, _LANES = 10, 100, 16


@dataclass(frozen=True, repr=False)
class Control(Results):
    policy: Policy
    """The final greedy policy, encoder included: it acts in the world itself."""
    steps: int
    origin: dict[str, Any]

    def __repr__(self) -> str:
        row = self.rows[-1]
        others = (
            f"; {own.target} {number(own.value)}" for own in self.rows if own.metric == "yardstick_return"
        )
        return (
            f"{row.agent} on {row.representation}: return {number(self.final('return'))} after "
            f"{self.steps:,} steps of {row.env}; uniform actions get {number(self.final('uniform_return'))}"
        ) + "".join(others)

    def to_json(self) -> dict[str, Any]:
        return {"return": self.final("return"), "steps": self.steps, **super().to_json()}

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Store the policy, with its encoder and these results. `load_policy` opens it."""
        save_policy(self.policy, path, {"origin": self.origin, **self.to_json()}, force=force)


def control(
    encoder: AnEncoder | None,
    env: AWorld,
    *,
    agent: Agent | str = "sac",
    seed: int = 0,
    episodes: int | None = None,
    **settings: Any,
) -> Control:
    """Train an agent on a frozen encoder's z or, given None, on the world's own observations.

    "truth", "raw" and, in a POMDP, "belief" name the references that need no training.
    `settings`, such as `steps`, change the agent's. The final return is the last policy's, acting greedily
    on `episodes` fresh episodes: by default 500, or 100 under the host driver. Each point of the
    learning curve uses 100 others, or 16.
    """
    world = as_env(env)
    require_causal(encoder := as_encoder(encoder, world.spec, world))
    expect(
        encoder, Encoder | None, 'an encoder (from train or load_encoder), a callable, "truth", "raw" or None'
    )
    chosen: Agent = registry.build("agent", agent).changed(**settings)
    if not isinstance(encoder, Encoder):
        seen, name = world, END_TO_END if world.spec.observations.has_pixels else "raw"
    else:
        encoder.check(world.spec)
        seen, name = encoded(world, encoder), encoder.name
    chosen = chosen.fitted_to(seen.spec)
    usual, few = (100, _LANES) if isinstance(seen, HostEnv) else (500, _EPISODES_AT_ONCE)
    require_episodes(episodes := usual if episodes is None else episodes)

    rows = []
    with progress.track(f"{registry.name_of(chosen)} on {name}", chosen.steps or 0) as report:
        for steps, policy in learn(chosen, seen, seed, _CHECKPOINTS):
            score = mean_return(seen, policy, few, seed, "learning curve")
            rows.append(measured("return", score, step=steps))
            report(steps, f"return {score:.2f}")
    acting = EncodedPolicy(encoder, policy, world.spec) if isinstance(encoder, Encoder) else policy
    returns = final_returns(seen, policy, episodes, seed)
    return concluded(
        env, acting, returns, rows, name=name, agent=registry.describe(chosen), seed=seed, steps=steps
    )


def require_episodes(episodes: int) -> None:
    if episodes < 1:
        raise SufficeError(f"A return needs at least 1 episode; got episodes={episodes}.")


def concluded(
    env: AWorld,
    policy: Policy,
    returns: np.ndarray,
    rows: list[Row],
    *,
    name: str,
    agent: dict[str, Any],
    seed: int,
    steps: int,
) -> Control:
    """Add the final return of a policy to its rows, beside those of uniform actions and the yardsticks."""
    world, episodes = as_env(env), len(returns)
    finals = [
        *mean_and_error("return", returns),
        *mean_and_error(
            "uniform_return", final_returns(world, RandomPolicy(world.spec.actions), episodes, seed)
        ),
        *(
            measured("yardstick_return", mean_return(world, own, episodes, seed), target=title)
            for title, own in yardsticks_of(world).items()
        ),
    ]
    columns: dict[str, Any] = {
        "env": title_of(env, world),
        "representation": name,
        "agent": agent["name"],
        "seed": int(seed),
    }
    origin = {"env": registry.describe(world), "agent": agent, "seed": int(seed)}
    return Control(tuple(replace(row, **columns) for row in (*rows, *finals)), policy, steps, origin)


def mean_return(
    env: AnyEnv, policy: Policy, episodes: int, seed: int = 0, purpose: str = "evaluation"
) -> float:
    """The undiscounted return, averaged over episodes that depend on the seed and the purpose alone."""
    return float(final_returns(env, policy, episodes, seed, purpose).mean())


def final_returns(
    env: AnyEnv, policy: Policy, episodes: int, seed: int, purpose: str = "evaluation"
) -> np.ndarray:
    key, (env, policy) = seeds.key(seed, purpose), host.paired(env, policy)
    if isinstance(env, HostEnv):
        played, totals = host.episodes(env, policy, key, min(episodes, _LANES), rewards_only=True), []
        with closing(played), progress.track("playing", episodes) as report:
            for episode in islice(played, episodes):
                totals.append(episode.rewards.sum(dtype=np.float64))
                report(len(totals))
        return np.array(totals)
    returns = [
        episode_returns(env, policy, key, np.arange(first, first + _EPISODES_AT_ONCE))
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    return np.concatenate(returns, dtype=np.float64)[:episodes]
