"""What an agent achieves on a representation."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from suffice import progress, registry
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import encoded
from suffice.encoders.offline import AnEncoder
from suffice.encoders.online import EncodedPolicy
from suffice.encoders.read_outs import require_causal
from suffice.envs.base import yardsticks_of
from suffice.envs.host import LANES, AnyEnv, HostEnv
from suffice.envs.lookup import AWorld, as_env, title_of
from suffice.errors import expect
from suffice.policy import Policy, RandomPolicy
from suffice.results import Results, Row, labelled, mean_and_error, measured, number
from suffice.rl.actor import Actor
from suffice.rl.agent import Agent
from suffice.rl.loop import learn
from suffice.rl.model_based.exploitation import exploitation_rows
from suffice.rl.model_based.mbpo import MBPO
from suffice.rl.model_based.planner import Planner, Planning
from suffice.rl.model_based.rollouts import TrueDynamics
from suffice.rl.returns import EPISODES, EPISODES_AT_ONCE, final_returns, mean_return, require_episodes
from suffice.rl.sac import SAC
from suffice.rl.stored import save_policy

END_TO_END = "end-to-end"
_CHECKPOINTS = 10
_PLANNED_STEPS = {10_000: (10, 100), 1000: (1, 16)}
"""For a planner's final return, and a point of its curve: the steps to spend, and a span of episodes."""
_BESIDE = {
    "control_return": "SAC at the same updates",
    "true_dynamics_return": "the same planner on the true dynamics",
}


@dataclass(frozen=True, repr=False)
class Control(Results):
    policy: Policy
    """The final greedy policy, encoder included: it acts in the world itself."""
    steps: int
    origin: dict[str, Any]

    def __repr__(self) -> str:
        row = self.rows[-1]
        finals = [own for own in self.rows if own.step is None]
        others = [
            f"; {_BESIDE.get(own.metric, own.target)} {number(own.value)}"
            for own in finals
            if own.metric in ("yardstick_return", *_BESIDE)
        ]
        others += [
            f"\nIts model promises {number(own.value)} {own.unit}, where the world pays "
            f"{number(self.final('paid_return'))}"
            for own in finals
            if own.metric == "promised_return"
        ]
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
    baselines: bool = True,
    **settings: Any,
) -> Control:
    """Train an agent on a frozen encoder's z or, given None, on the world's own observations.

    "truth", "raw" and, in a POMDP, "belief" name the references that need no training.
    `settings`, such as `steps`, change the agent's. The final return is the last policy's, acting greedily
    on `episodes` fresh episodes: by default 500, or 100 under the host driver. Each point of the
    learning curve uses 100 others, or 16. A planner, whose every step is slow, plays fewer.

    With `baselines`, MBPO is also set beside plain SAC at the same updates, PETS beside its planner on the
    true dynamics if the world has `state_of`, and each one's model beside what the world pays.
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
    if episodes is not None:
        require_episodes(episodes)

    policy, steps, rows, returns = _evaluated(chosen, seen, seed, episodes, name, "return")
    if baselines and isinstance(chosen, MBPO):
        _, _, curve, own = _evaluated(chosen.only(SAC), seen, seed, episodes, name, "control_return")
        rows += [*curve, *mean_and_error("control_return", own)]
    if baselines and isinstance(policy, Planner) and hasattr(world, "state_of"):
        own = final_returns(world, policy.replace(model=TrueDynamics(world)), len(returns), seed)
        rows += mean_and_error("true_dynamics_return", own)
    if baselines and isinstance(policy, Planner | Actor) and policy.model:
        rows += exploitation_rows(seen, policy, seed)
    acting = EncodedPolicy(encoder, policy, world.spec) if isinstance(encoder, Encoder) else policy
    return concluded(
        env, acting, returns, rows, name=name, agent=registry.describe(chosen), seed=seed, steps=steps
    )


def _evaluated(
    agent: Agent, seen: AnyEnv, seed: int, episodes: int | None, name: str, metric: str
) -> tuple[Policy, int, list[Row], np.ndarray]:
    """The final policy, its steps, the learning curve, and the final returns."""
    usual, few = (100, LANES) if isinstance(seen, HostEnv) else (EPISODES, EPISODES_AT_ONCE)
    if isinstance(agent, Planning):
        usual, few = (
            int(np.clip(steps // seen.spec.horizon, *span)) for steps, span in _PLANNED_STEPS.items()
        )
    rows = []
    with progress.track(f"{registry.name_of(agent)} on {name}", agent.steps or 0) as report:
        for steps, policy in learn(agent, seen, seed, _CHECKPOINTS):
            score = mean_return(seen, policy, few, seed, "learning curve")
            rows.append(measured(metric, score, step=steps))
            report(steps, f"return {score:.2f}")
    return policy, steps, rows, final_returns(seen, policy, episodes or usual, seed)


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
    named = labelled(
        [*rows, *finals], seed, env=title_of(env, world), representation=name, agent=agent["name"]
    )
    origin = {"env": registry.describe(world), "agent": agent, "seed": int(seed)}
    return Control(named, policy, steps, origin)
