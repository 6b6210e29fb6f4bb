import jax
import numpy as np
import pytest

from suffice import registry
from suffice.encoders import EncodedEnv, Truth
from suffice.envs import Catcher
from suffice.envs.driver import play_episodes
from suffice.policy import RandomPolicy

WORLDS = {name: registry.build("env", name) for name in registry.names("env")}
WORLDS["drifting"] = Catcher(distractors=2, motion="drift")
WORLDS["encoded"] = EncodedEnv(Catcher(), Truth(Catcher().spec))


@pytest.mark.parametrize("env", WORLDS.values(), ids=WORLDS)
def test_env_contract(env):
    spec, key, policy = env.spec, jax.random.key(0), RandomPolicy(env.spec.actions)
    state, first = jax.jit(type(env).reset)(env, key)
    stepped = jax.eval_shape(env.step, state, policy.act((), first, key)[1], key)
    assert jax.tree.map(lambda x: (x.shape, x.dtype), stepped) == jax.tree.map(
        lambda x: (x.shape, x.dtype), (state, first)
    )
    assert (first.observation.shape, first.observation.dtype) == (
        spec.observations.shape,
        spec.observations.dtype,
    )
    assert (first.reward, first.terminated, first.truncated) == (0, False, False)
    assert set(first.visible) <= set(first.labels) == {label.name for label in spec.labels}

    played = jax.device_get(play_episodes(env, policy, key, np.array([0, 1, 2, 3, 4, 5, 6, 0])))
    np.testing.assert_array_equal(played.observations[0], played.observations[7])
    assert not np.array_equal(played.observations[0], played.observations[1])
    for index, label in enumerate(spec.labels):
        seen = played.labels[..., index][played.visible[..., index]]
        low, high = label.span or (0, label.classes - 1)
        assert low <= seen.min() < seen.max() <= high
