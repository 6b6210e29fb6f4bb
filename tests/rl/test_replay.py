import jax
import jax.numpy as jnp
import numpy as np

from suffice.envs.driver import Transition
from suffice.rl.replay import Replay


def round_(time):
    """Two worlds that show their time. World 0 terminates on step 4; world 1 is truncated on step 3."""
    now = jnp.array([time, 100 + time])
    return Transition(now, now, 1.0 * now, now + 1, now == 4, (now == 4) | (now == 103))


def test_backups_by_hand_after_the_ring_has_wrapped():
    replay = Replay.holding(round_(0), worlds=2, capacity=12)
    for time in range(1, 7):
        replay = replay.add(round_(time))
    backup = replay.sample(jax.random.key(0), 500, discount=0.5, steps=3)
    np.testing.assert_array_equal(backup.action, backup.observation)
    drawn = np.stack([backup.observation, backup.reward, backup.discount, backup.next_observation], 1)
    assert np.unique(drawn, axis=0).tolist() == [
        [1, 1 + 2 / 2 + 3 / 4, 1 / 8, 4],
        [2, 2 + 3 / 2 + 4 / 4, 0, 5],
        [3, 3 + 4 / 2, 0, 5],
        [4, 4, 0, 5],
        [5, 5 + 6 / 2, 1 / 4, 7],
        [6, 6, 1 / 2, 7],
        [101, 101 + 102 / 2 + 103 / 4, 1 / 8, 104],
        [102, 102 + 103 / 2, 1 / 4, 104],
        [103, 103, 1 / 2, 104],
        [104, 104 + 105 / 2 + 106 / 4, 1 / 8, 107],
        [105, 105 + 106 / 2, 1 / 4, 107],
        [106, 106, 1 / 2, 107],
    ]
