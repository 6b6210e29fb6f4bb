"""The loop of Kayalibay et al. (2021): act, refit the model, improve the policy in it, count regret."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from pydantic import Field, PositiveInt

from suffice import progress, seeds
from suffice.actions import action_features, from_unit
from suffice.data.collection import unpadded
from suffice.data.episodes import Episodes, concatenate
from suffice.encoders.online import EncodedPolicy
from suffice.envs.base import exploration_of
from suffice.envs.driver import episode_returns, play_episodes
from suffice.envs.lookup import AWorld, as_compiled
from suffice.errors import SufficeError
from suffice.objectives.base import Objective
from suffice.objectives.representations import resolve
from suffice.objectives.state_space import elbo_index, fit_model
from suffice.objectives.training import Training
from suffice.policy import Policy, RandomPolicy, TimeStep
from suffice.results import measured, number
from suffice.rl.backpropagation import Backpropagation, fresh_policy, improve
from suffice.rl.controlling import Control, concluded
from suffice.rl.imagined import Imagined
from suffice.rl.imagining import AGENT
from suffice.rl.references import best_reference
from suffice.rl.returns import EPISODES, final_returns, mean_return, require_episodes
from suffice.settings import Settings
from suffice.spaces import Discrete, Spec


class Loop(Settings):
    rounds: PositiveInt = 8
    """Of learning. A first round under the world's exploration policy comes before them."""
    episodes: int = Field(default=64, ge=3)
    """Played in each round."""
    model_steps: PositiveInt = 400
    policy_steps: PositiveInt = 200
    noise: float = Field(default=0.5, ge=0, le=1)
    """Exploration at first, falling to none by the last round: the standard deviation added to an action
    on [-1, 1], or the chance of a uniform discrete one."""

    def budgeted(self, training: Training, policy: Backpropagation) -> tuple[Training, Backpropagation]:
        if any(
            own.model_dump(include={"steps", "bottleneck"}, exclude_defaults=True)
            for own in (training, policy)
        ):
            raise SufficeError(
                "The loop has no bottleneck, and takes its steps from model_steps and policy_steps in its "
                "own settings. Remove steps and bottleneck from the others."
            )
        return training.changed(steps=self.model_steps), policy.changed(steps=self.policy_steps)


@dataclass(frozen=True, repr=False)
class Regret(Control):
    def __repr__(self) -> str:
        [reference] = (row for row in self.rows if row.metric == "reference_return")
        return (
            f"{reference.representation} on {reference.env}: cumulative regret "
            f"{number(self.final('cumulative_regret'))} after {self.steps:,} steps; final return "
            f"{number(self.final('return'))}, against {number(reference.value)} ({reference.target})"
        )


def model_objective(objective: Objective | str) -> Objective:
    chosen = resolve(objective)
    if isinstance(chosen, str) or elbo_index(chosen) is None:
        raise SufficeError(
            f"The loop needs a state-space model, and {objective} has none. Use filter or smoother."
        )
    return chosen


def regret(
    objective: Objective | str,
    env: AWorld,
    *,
    seed: int = 0,
    episodes: int = EPISODES,
    loop: Loop | None = None,
    training: Training | None = None,
    backpropagation: Backpropagation | None = None,
    on_truth: Policy | None = None,
) -> Regret:
    """Learn a world from scratch under an ELBO, and sum what each episode loses against a reference policy.

    The reference is the best of the world's yardsticks and a policy trained on the true system, which is
    `on_truth` if given. It plays the same episodes, so most of their luck cancels. Exploration counts.
    """
    world, chosen, loop = as_compiled(env, "The loop"), model_objective(objective), loop or Loop()
    require_episodes(episodes)
    fitting, improving = loop.budgeted(training or Training(), backpropagation or Backpropagation())
    title, reference = best_reference(world, on_truth)

    key, parts, total = seeds.key(seed, "loop"), list[Episodes](), 0.0
    rows, acting, start, policy = [], exploration_of(world), None, None
    with progress.track(f"{chosen.name} in the loop", loop.rounds) as report:
        for index in range(loop.rounds + 1):
            if index:
                own_seed = seeds.derived(seed, "round", index)
                inferrer, record = fit_model(chosen, concatenate(parts), fitting, own_seed, start=start)
                fitting, start = fitting.budgets(), inferrer.reader.replace(record=record)
                policy = policy or fresh_policy(world.spec, inferrer.reader.scaling, improving, seed)
                policy = improve(Imagined(inferrer.model), policy, improving, own_seed).policy
                acting = _Exploring(policy, loop.noise * (1 - index / loop.rounds))
                score = mean_return(world, policy, 100, seed, "learning curve")
                rows.append(measured("return", score, step=sum(part.steps for part in parts)))
                report(index, f"return {score:.2f}")
            numbers = index * loop.episodes + np.arange(loop.episodes)
            played = jax.device_get(play_episodes(world, acting, key, numbers))
            parts.append(unpadded(world.spec, played, played.length, {}))
            total += float(episode_returns(world, reference, key, numbers).sum()) - float(
                played.rewards.sum()
            )
            rows.append(measured("cumulative_regret", total, step=(index + 1) * loop.episodes))

    assert policy is not None
    rows.append(measured("cumulative_regret", total))
    rows.append(measured("reference_return", mean_return(world, reference, episodes, seed), target=title))
    agent = {"name": AGENT, **improving.model_dump(mode="json"), "loop": loop.model_dump()}
    steps = sum(part.steps for part in parts)
    returns = final_returns(world, policy, episodes, seed)
    return Regret(
        **vars(concluded(env, policy, returns, rows, name=chosen.name, agent=agent, seed=seed, steps=steps))
    )


class _Exploring(struct.PyTreeNode):
    """The policy remembers the action that was really taken."""

    policy: EncodedPolicy
    noise: float

    def start(self) -> Any:
        return self.policy.start()

    def act(self, carry: Any, timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        actions, (own_key, noise_key, chance_key) = self.policy.spec.actions, jax.random.split(key, 3)
        (*memories, _), action = self.policy.act(carry, timestep, own_key)
        if isinstance(actions, Discrete):
            _, other = RandomPolicy(actions).act((), timestep, noise_key)
            action = jnp.where(jax.random.bernoulli(chance_key, self.noise), other, action)
        else:
            moved = action_features(actions, action) + self.noise * jax.random.normal(noise_key, action.shape)
            action = from_unit(actions, jnp.clip(moved, -1, 1))
        return (*memories, action), action

    def check(self, spec: Spec) -> None:
        self.policy.check(spec)
