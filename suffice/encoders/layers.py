"""Dense and convolutional layers, in the forms that XLA runs fastest on a CPU. Their weights are Flax's."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_PATCH_BYTES = 2**22


@jax.custom_jvp
def times(x: Array, kernel: Array) -> Array:
    """x @ kernel. The kernel's gradient is found with its longer side last, which is twice as fast."""
    return x @ kernel


def _by_kernel(change: Array, _: Array, x: Array, kernel: Array) -> Array:
    return x @ (jax.lax.optimization_barrier(change.T).T if len(kernel) > kernel.shape[1] else change)


times.defjvps(lambda change, _, x, kernel: change @ kernel, _by_kernel)

Linear = partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: times(x, kernel))


def convolve(x: Array, kernel: Array, strides: tuple[int, int], padding: Any, **others: Any) -> Array:
    """`lax.conv_general_dilated` for a plain 2-D layer, as products with a few images' patches at a time.

    XLA unfolds the whole batch at once, which no cache holds, and finds the gradient slower still.
    """
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], strides, padding)
    edges = [(0, 0, 0), *((low, high, 0) for low, high in padding), (0, 0, 0)]
    shape = [
        (size + low + high - side) // stride + 1
        for size, (low, high), side, stride in zip(
            x.shape[1:3], padding, kernel.shape[:2], strides, strict=True
        )
    ]
    if min(shape) < 1:
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **others)
    # Where each stride divides its side, pixels are first gathered into blocks: fewer and longer slices.
    block = tuple(map(math.gcd, kernel.shape[:2], strides, strict=True))
    weights = jnp.moveaxis(_blocks(jnp.moveaxis(kernel, -1, 0), *block), 0, -1)
    down, across = (stride // side for stride, side in zip(strides, block, strict=True))

    @partial(jax.checkpoint, prevent_cse=False)
    def some(images: Array) -> Array:
        images = _blocks(jax.lax.pad(images, jnp.zeros((), x.dtype), edges), *block)
        shifted = (
            jax.lax.slice(
                images,
                (0, top, left, 0),
                (
                    len(images),
                    top + down * (shape[0] - 1) + 1,
                    left + across * (shape[1] - 1) + 1,
                    images.shape[3],
                ),
                (1, down, across, 1),
            )
            for top, left in product(*map(range, weights.shape[:2]))
        )
        patches = jnp.concatenate(list(shifted), -1)
        return times(patches.reshape(-1, patches.shape[-1]), weights.reshape(patches.shape[-1], -1))

    fitting = max(_PATCH_BYTES // (4 * math.prod(shape) * kernel[..., 0].size), 1)
    at_once = next(count for count in range(fitting, 0, -1) if len(x) % count == 0)
    outputs = some(x) if at_once == len(x) else jax.lax.map(some, x.reshape(-1, at_once, *x.shape[1:]))
    return outputs.reshape(len(x), *shape, -1)


def _blocks(images: Array, height: int, width: int) -> Array:
    """[batch, rows, columns, channels], with each block of pixels as one. A ragged edge is dropped."""
    rows, columns = images.shape[1] // height, images.shape[2] // width
    whole = images[:, : rows * height, : columns * width].reshape(len(images), rows, height, columns, -1)
    return whole.swapaxes(2, 3).reshape(len(images), rows, columns, -1)


def with_fast_convolutions(method: Callable[..., Any], given: Any, named: Any, context: Any) -> Any:
    """For `nn.intercept_methods`, so that it reaches a user's own layers too."""
    layer = context.module
    if isinstance(layer, nn.Conv) and _is_plain(layer) and jax.default_backend() == "cpu":
        object.__setattr__(layer, "conv_general_dilated", convolve)
    return method(*given, **named)


def _is_plain(layer: nn.Conv) -> bool:
    ones = (layer.input_dilation, layer.kernel_dilation, layer.feature_group_count)
    return (
        not isinstance(layer.kernel_size, int)
        and len(layer.kernel_size) == 2
        and layer.conv_general_dilated is None
        and all(own in (None, 1, (1, 1)) for own in ones)
    )
