"""What a policy achieves that was trained in a learned model alone."""

from typing import Any

from suffice import registry
from suffice.encoders.base import Encoder
from suffice.encoders.read_outs import Smoothed, source_of
from suffice.envs.lookup import AWorld, as_env
from suffice.results import measured
from suffice.rl.backpropagation import Backpropagation, fresh_policy, improve
from suffice.rl.controlling import Control, concluded
from suffice.rl.imagined import Imagined
from suffice.rl.returns import EPISODES, final_returns, require_episodes

POLICY, AGENT = "policy", "backpropagation"


def imagine(
    encoder: Encoder | Smoothed, env: AWorld, *, seed: int = 0, episodes: int = EPISODES, **settings: Any
) -> Control:
    """Train a recurrent policy by backpropagation through the model behind a filter or a smoother.

    It sees only observations that the model generates. The world is used once, for the final return.
    `settings` are the fields of `Backpropagation`.
    """
    source, world, chosen = source_of(encoder), as_env(env), Backpropagation(**settings)
    source.model.spec.require_same_interface(world.spec, "model")
    require_episodes(episodes)
    name, imagined = f"{source.record.name}-{POLICY}", Imagined(source.model.replace(spec=world.spec))
    policy, returns = improve(
        imagined, fresh_policy(world.spec, source.reader.scaling, chosen, seed), chosen, seed
    )
    rows = [measured("imagined_return", score, step=updates) for updates, score in returns.items()]
    rows.append(measured("imagined_return", max(returns.values())))
    agent = registry.describe(chosen) | {"name": AGENT}
    real = final_returns(world, policy, episodes, seed)
    return concluded(env, policy, real, rows, name=name, agent=agent, seed=seed, steps=0)
