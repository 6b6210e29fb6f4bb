import jax
import jax.numpy as jnp
import numpy as np
import pytest

from suffice.errors import DivergedError
from suffice.fitting import fit


def test_finds_a_minimum_with_one_compilation_for_any_budget():
    traces = []

    def loss(params, average, given, batch, key, progress):
        traces.append(1)
        return ((params - batch) ** 2).mean(), {}

    def sample(random):
        return random.normal(3, 0.1, 64).astype("f")

    for steps, rate, seed in ((300, 0.1, 0), (401, 0.2, 1)):
        points = list(
            fit(loss, jnp.float32(0), None, sample, steps=steps, learning_rate=rate, seed=seed, checkpoints=4)
        )
        assert (len(points), points[-1].step) == (4, steps)
        assert points[-1].params == pytest.approx(3, abs=0.02)
    assert len(traces) == 1


def test_divergence_names_the_first_step_the_seed_and_the_term():
    def loss(params, average, given, batch, key, progress):
        bad = jnp.log(batch) * params
        return params**2 + bad, {"good/loss": params**2, "bad/loss": bad}

    batches = iter(np.float32([1, 1, 1, 1, -1, 1, 1, 1, 1, 1]))
    with pytest.raises(DivergedError, match="'bad/loss' is not finite at step 5 of seed 7"):
        list(
            fit(
                loss,
                jnp.float32(1),
                None,
                lambda _: next(batches),
                steps=10,
                learning_rate=0.1,
                seed=7,
                checkpoints=1,
            )
        )


def test_steps_taken_together_are_the_steps_taken_singly():
    def loss(params, average, given, batch, key, progress):
        return (params - given * batch + jax.random.normal(key)) ** 2, {}

    def run(batches, together):
        settings = {"steps": 20, "learning_rate": 0.1, "seed": 0, "checkpoints": 2, "average_rate": 0.5}
        points = fit(loss, jnp.float32(0), 2.0, lambda _: next(batches), together=together, **settings)
        return np.array(list(points))

    values = np.arange(20, dtype="f")
    # Each checkpoint's ten steps are a stack of seven and a stack of three, whose padding must not count.
    stacks = (np.pad(own, (0, 7 - len(own)), constant_values=np.nan) for own in np.split(values, [7, 10, 17]))
    np.testing.assert_allclose(run(stacks, 7), run(iter(values), 0), rtol=1e-5)
