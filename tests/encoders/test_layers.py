import flax.linen as nn
import jax
import numpy as np
import pytest

from suffice.encoders import layers

RANDOM = np.random.default_rng(0)


def assert_alike(ours, theirs):
    for own, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert own.shape == wanted.shape
        np.testing.assert_allclose(own, wanted, atol=2e-5 * np.abs(wanted).max(initial=0))


def with_gradients(function, *arguments):
    """Its outputs, and its gradients for a direction in which no two outputs weigh alike."""
    outputs, back = jax.vjp(function, *arguments)
    return outputs, back(np.cos(np.arange(outputs.size, dtype="f")).reshape(outputs.shape))


@pytest.mark.parametrize("shape", [(7, 3), (3, 7)])
def test_times_has_the_derivatives_of_a_product(shape):
    x, kernel = RANDOM.standard_normal((2, 5, shape[0]), "f"), RANDOM.standard_normal(shape, "f")
    assert_alike(with_gradients(layers.times, x, kernel), with_gradients(jax.numpy.matmul, x, kernel))
    assert_alike(jax.jacfwd(layers.times, 1)(x, kernel), jax.jacfwd(jax.numpy.matmul, 1)(x, kernel))


@pytest.mark.parametrize(
    ("layer", "batch", "is_ours"),
    [
        (nn.Conv(4, (8, 8), 4), 6, True),
        (nn.Conv(4, (4, 6), (2, 4), "VALID"), 7, True),
        (nn.Conv(4, (3, 3), 2, 1), 12, True),
        (nn.Conv(4, (1, 1), 3), 1, True),
        (nn.Conv(4, (2, 5), (3, 1), ((0, 3), (2, 1))), 5, True),
        (nn.Conv(4, (3, 3), padding="CIRCULAR", use_bias=False), 4, True),
        (nn.Conv(4, (3, 3), kernel_dilation=2), 2, False),
        (nn.Conv(6, (3, 3), feature_group_count=3), 2, False),
        (nn.Conv(4, 3), 2, False),
    ],
)
def test_a_convolution_keeps_xlas_values_and_gradients(layer, batch, is_ours, monkeypatch):
    monkeypatch.setattr(layers, "_PATCH_BYTES", 60_000)
    x = RANDOM.standard_normal((batch, 17, 22, 3), "f")
    params = layer.init(jax.random.key(0), x)

    def fast(params, x):
        with nn.intercept_methods(layers.with_fast_convolutions):
            return layer.apply(params, x)

    assert_alike(with_gradients(fast, params, x), with_gradients(layer.apply, params, x))
    is_ours &= jax.default_backend() == "cpu"
    assert ("conv_general_dilated" not in str(jax.make_jaxpr(fast)(params, x))) == is_ours
