import jax
import numpy as np
from worlds import Clock

from suffice.envs import driver
from suffice.policy import RandomPolicy


def test_auto_reset_never_puts_two_episodes_in_one_transition():
    env, keys = Clock(), jax.random.split(jax.random.key(0), 60)
    policy = RandomPolicy(env.spec.actions)
    start = jax.vmap(lambda key: driver.begin(env, policy, key))(keys[:4])
    _, seen = jax.device_get(
        jax.lax.scan(lambda now, key: driver.advance(env, policy, now, key), start, keys)
    )
    (identity, time, _), (next_identity, next_time, action) = seen.observation.T, seen.next_observation.T
    np.testing.assert_array_equal(next_identity, identity)
    np.testing.assert_array_equal(next_time, time + 1)
    np.testing.assert_array_equal(action, seen.action.T)
    np.testing.assert_array_equal(seen.ended.T, next_time == identity // 2 % 6 + 1)
    np.testing.assert_array_equal(seen.terminated.T, seen.ended.T & (identity % 2 == 0))
    np.testing.assert_array_equal(time[:, 1:], np.where(seen.ended.T, 0, next_time)[:, :-1])
