import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from suffice.encoders.emissions import Columns, find_levels

COLUMNS = Columns(((0.0, 1.0), (), (-1.0, 0.5, 2.0), (7.0,)))
SCALING = {"centre": jnp.array([0.0, 100, 0, 0]), "gain": jnp.array([1, 0.1, 1, 1])}
OUTPUTS = jnp.array([0.5, 0, 0, np.log(3), 9, 0, 0, np.log(2), 5, 5, 5])
SD = 10 * (0.01 + special.softplus(0))


def test_levels_are_found_however_late_a_value_comes():
    values = np.zeros((5000, 3), "f")
    values[-1, 0], values[-17:, 1] = 0.25, np.arange(17)
    assert find_levels(values) == ((0, 0.25), (), (0,))


def test_the_density_is_in_the_datas_units():
    emission = COLUMNS.emission(OUTPUTS, SCALING)
    expected = np.log(0.75) + stats.norm(105, SD).logpdf(99) + np.log(0.25)
    assert emission.log_density(jnp.array([1, 99, 0.5, 7])) == pytest.approx(expected)
    np.testing.assert_allclose(emission.expected(), [0.75, 105, 0.875, 7], rtol=1e-6)


def test_draws_are_exact_levels_and_still_have_a_gradient():
    def draws(outputs):
        return jax.vmap(COLUMNS.emission(outputs, SCALING).sample)(
            jax.random.split(jax.random.key(0), 20_000)
        )

    drawn = np.asarray(jax.jit(draws)(OUTPUTS))
    assert find_levels(drawn) == COLUMNS.levels
    np.testing.assert_allclose(drawn.mean(0), [0.75, 105, 0.875, 7], rtol=0.03)
    assert drawn[:, 1].std() == pytest.approx(SD, rel=0.03)
    assert jax.jit(jax.grad(lambda outputs: draws(outputs)[:, 0].mean()))(OUTPUTS)[3] > 0.1
