from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Lamp

from suffice import resuming
from suffice.envs.lookup import as_env
from suffice.fitting import fit
from suffice.rl import SAC
from suffice.rl.loop import learn


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(resuming, "SECONDS_WORTH_KEEPING", 0)
    monkeypatch.setattr(resuming, "BYTES_A_SECOND", np.inf)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def loss(params, average, given, batch, key, progress):
    return ((params - batch + jax.random.normal(key)) ** 2).mean() + average, {}


def two_fits(drawn, killed_at=None):
    def sample(random):
        if len(drawn) == killed_at:
            raise KeyboardInterrupt
        drawn.append(1)
        return random.normal(3, 1, 8).astype("f")

    settings = {"steps": 500, "learning_rate": 0.1, "checkpoints": 2, "average_rate": 0.1}
    return [list(fit(loss, jnp.float32(0), None, sample, seed=seed, **settings)) for seed in (0, 1)]


def test_fitting_goes_on_from_between_its_checkpoints(tmp_path):
    with resuming.checkpoints_in(tmp_path), pytest.raises(KeyboardInterrupt):
        two_fits([], killed_at=880)
    with resuming.checkpoints_in(tmp_path):
        resumed = two_fits(drawn := [])
    assert len(drawn) == 150  # The second fit had saved at 100, 200, 250 and 350 of its 500 steps.
    assert same(resumed, two_fits([]))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data[:200] + bytes(900) + data[1100:]]
)
def test_a_torn_checkpoint_starts_over(tmp_path, damage):
    with resuming.checkpoints_in(tmp_path):
        whole = two_fits([])
    (file := tmp_path / "loop-0" / "state.npz").write_bytes(damage(file.read_bytes()))
    with resuming.checkpoints_in(tmp_path):
        assert same(two_fits(drawn := []), whole)
    assert len(drawn) == 500


@pytest.mark.parametrize(("env", "steps"), [(Lamp(), 160), ("CartPole-v1", 160), ("Pendulum-v1", 40)])
def test_an_agent_goes_on_with_its_replay_and_its_worlds(tmp_path, capsys, env, steps):
    def learning():
        return learn(SAC(steps=steps, worlds=2, warm_up=8, hidden=(4,), batch=8), as_env(env), 0, 4)

    with resuming.checkpoints_in(tmp_path):
        list(islice(learning(), 2))
    with resuming.checkpoints_in(tmp_path):
        resumed = list(learning())
    assert f"Resuming from the checkpoint at {steps // 4 + 2}" in capsys.readouterr().err
    assert same(resumed, list(learning()))
