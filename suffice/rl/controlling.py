"""What an agent achieves on a representation."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suffice import progress, registry, seeds
from suffice.encoders.base import Encoder
from suffice.encoders.online import EncodedEnv, EncodedPolicy
from suffice.envs.base import Env
from suffice.envs.driver import episode_returns
from suffice.errors import SufficeError
from suffice.policy import Policy, RandomPolicy
from suffice.results import Results, measured, number
from suffice.rl.agent import Agent
from suffice.rl.loop import learn
from suffice.rl.stored import save_policy

END_TO_END = "end-to-end"
_CHECKPOINTS, _EPISODES_AT_ONCE = 10, 100


@dataclass(frozen=True, repr=False)
class Control(Results):
    policy: Policy
    """The final greedy policy, encoder included: it acts in the world itself."""
    steps: int
    origin: dict[str, Any]

    def __repr__(self) -> str:
        row = self.rows[-1]
        return (
            f"{row.agent} on {row.representation}: return {number(self.final('return'))} after "
            f"{self.steps:,} steps of {row.env}; uniform actions get {number(self.final('uniform_return'))}"
        )

    def to_json(self) -> dict[str, Any]:
        return {"return": self.final("return"), "steps": self.steps, **super().to_json()}

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Store the policy, with its encoder and these results. `load_policy` opens it."""
        save_policy(self.policy, path, {"origin": self.origin, **self.to_json()}, force=force)


def control(
    encoder: Encoder | None,
    env: Env | str,
    *,
    agent: Agent | str = "sac",
    seed: int = 0,
    episodes: int = 500,
    **settings: Any,
) -> Control:
    """Train an agent on a frozen encoder's z or, given None, on the world's own observations.

    `settings`, such as `steps`, change the agent's. The final return is the last policy's, acting greedily
    on `episodes` fresh episodes. Each point of the learning curve uses 100 others.
    """
    world: Env = registry.build("env", env)
    chosen: Agent = registry.build("agent", agent).changed(**settings)
    if episodes < 1:
        raise SufficeError(f"A return needs at least 1 episode; got episodes={episodes}.")
    if encoder is None:
        seen, name = world, END_TO_END if world.spec.observations.is_image else "raw"
    else:
        encoder.check(world.spec)
        seen, name = EncodedEnv(world, encoder.bare()), encoder.name
    chosen = chosen.fitted_to(seen.spec)

    rows = []
    with progress.track(f"{registry.name_of(chosen)} on {name}", chosen.steps or 0) as report:
        for steps, policy in learn(chosen, seen, seed, _CHECKPOINTS):
            score = mean_return(seen, policy, _EPISODES_AT_ONCE, seed, "learning curve")
            rows.append(measured("return", score, step=steps))
            report(steps, f"return {score:.2f}")
    rows += [
        measured("return", mean_return(seen, policy, episodes, seed)),
        measured("uniform_return", mean_return(world, RandomPolicy(world.spec.actions), episodes, seed)),
    ]
    columns: dict[str, Any] = {
        "env": registry.name_of(world),
        "agent": registry.name_of(chosen),
        "seed": seed,
    }
    return Control(
        tuple(replace(row, representation=name, **columns) for row in rows),
        policy if encoder is None else EncodedPolicy(encoder, policy, world.spec),
        steps,
        origin={"env": registry.describe(world), "agent": registry.describe(chosen), "seed": int(seed)},
    )


def mean_return(env: Env, policy: Policy, episodes: int, seed: int = 0, purpose: str = "evaluation") -> float:
    """The undiscounted return, averaged over episodes that depend on the seed and the purpose alone."""
    key = seeds.key(seed, purpose)
    returns = [
        episode_returns(env, policy, key, np.arange(first, first + _EPISODES_AT_ONCE))
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    return float(np.concatenate(returns)[:episodes].mean(dtype=np.float64))
