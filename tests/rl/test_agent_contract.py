import jax
import jax.numpy as jnp
import pytest
from worlds import Trio

from suffice import registry
from suffice.actions import no_action
from suffice.envs import driver
from suffice.policy import Policy, RandomPolicy
from suffice.rl.replay import Replay


def shapes(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", registry.names("agent"))
def test_agent_contract(name, continuous):
    """An update keeps the state's form, so it can run in a compiled loop; and both policies fit the world."""
    env, key = Trio(continuous=continuous), jax.random.key(0)
    agent, uniform = registry.build("agent", name).fitted_to(env.spec), RandomPolicy(env.spec.actions)

    def run():
        start = driver.begin(env, uniform, key)
        _, first = driver.advance(env, uniform, driver.repeated(start, agent.worlds), key)
        state = agent.init(env.spec, None, key)
        after, losses = agent.update(state, Replay.holding(first, agent.worlds, 64), key, jnp.float32(0.5))
        for policy in (agent.policy(after, greedy=own) for own in (False, True)):
            assert isinstance(policy, Policy)
            policy.check(env.spec)
            acted = policy.act(policy.start(), start.timestep, key)
            assert shapes(acted) == shapes((policy.start(), no_action(env.spec.actions)))
        return state, after, losses

    state, after, losses = jax.eval_shape(run)
    assert shapes(after) == shapes(state)
    assert {own.shape for own in losses.values()} == {()}
