import jax
import numpy as np
import pytest

from suffice import registry
from suffice.encoders import EncodedEnv, Truth
from suffice.envs import Catcher, MountainHike
from suffice.envs.base import Playable, exploration_of
from suffice.envs.driver import play_episodes

WORLDS = {name: registry.build("env", name) for name in registry.BUILT_IN_WORLDS}
WORLDS["drifting"] = Catcher(distractors=2, motion="drift")
WORLDS["encoded"] = EncodedEnv(Catcher(), Truth(Catcher().spec))


@pytest.mark.parametrize("env", WORLDS.values(), ids=WORLDS)
def test_env_contract(env):
    spec, key, policy = env.spec, jax.random.key(0), exploration_of(env)
    state, first = jax.jit(type(env).reset)(env, key)
    stepped = jax.eval_shape(env.step, state, policy.act(policy.start(), first, key)[1], key)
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
        low, high = (0, label.classes - 1) if label.classes else label.span or (-np.inf, np.inf)
        assert seen.min() < seen.max()
        # The hiker can leave the box that the data should cover.
        assert isinstance(env, MountainHike) or low <= seen.min() <= seen.max() <= high
    if isinstance(env, Playable):
        picture = jax.jit(env.picture)(state)
        assert (picture.dtype, picture.shape[2]) == (np.uint8, 3)
        assert np.ptp(picture) > 0
        assert jax.eval_shape(env.step, state, env.keyboard({"left"}), key) == stepped
