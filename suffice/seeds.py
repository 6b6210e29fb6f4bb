"""Every random stream derives from (seed, purpose), so adding one never shifts another."""

import hashlib
import operator

import jax
import numpy as np


def key(seed: int, purpose: str) -> jax.Array:
    return jax.random.wrap_key_data(jax.numpy.asarray(_words(seed, purpose)), impl="threefry2x32")


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    return np.random.default_rng([*_words(seed, purpose), step])


def derived(seed: int, purpose: str, step: int = 0) -> int:
    """The seed of a whole run within another."""
    return int(generator(seed, purpose, step).integers(2**31))


def _words(seed: int, purpose: str) -> np.ndarray:
    digest = hashlib.sha256(f"{operator.index(seed)}/{purpose}".encode()).digest()
    return np.frombuffer(digest[:8], "<u4")
