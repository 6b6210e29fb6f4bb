import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import suffice
import suffice.gym

IDS = [name for name in gym.registry if name.startswith("suffice/")]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", IDS)
def test_our_worlds_pass_the_checker(name):
    check_env(gym.make(name).unwrapped)


def test_settings_labels_and_the_time_limit():
    env = gym.make("suffice.gym:suffice/Ring-v0", states=9, horizon=3)
    observation, info = env.reset(seed=0)
    steps = [env.step(1) for _ in range(3)]
    assert [own[4]["state"] for own in steps] == [(info["state"] + ahead) % 9 for ahead in (1, 2, 3)]
    assert [own[2:4] for own in steps] == [(False, False), (False, False), (False, True)]
    assert observation.argmax() == info["state"]


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|different from the unwrapped)")
def test_the_wrapper_gives_the_z_that_a_dataset_gets():
    data = suffice.collect("Pendulum-v1(horizon=8)", 80)
    encoder = suffice.train("random", data, frames=2, memory=4, latent=3)
    env, plain = suffice.gym.Encoded(gym.make("Pendulum-v1"), encoder), gym.make("Pendulum-v1")
    check_env(env, skip_render_check=True)
    actions = data.actions[:8]
    z, seen = ([own.reset(seed=1)[0], *(own.step(action)[0] for action in actions)] for own in (env, plain))
    episode = suffice.load([{"observations": np.array(seen), "actions": actions}], action_bounds=(-2, 2))
    np.testing.assert_allclose(z, suffice.encode(encoder, episode), atol=1e-5)
