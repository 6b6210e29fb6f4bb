"""Running an encoder over a whole dataset."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from suffice import progress, seeds
from suffice.data.episodes import Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.plain import Truth
from suffice.encoders.read_outs import Smoothed
from suffice.envs.driver import select
from suffice.policy import no_action
from suffice.spaces import Actions

_LANES, _BYTES_AT_ONCE = 64, 2**23


class _Input(NamedTuple):
    row: Any
    is_first: Any
    observation: Any
    action: Any
    reward: Any


def encode(encoder: Encoder | Smoothed, data: Episodes, *, seed: int = 0) -> np.ndarray:
    """z for every observation, [steps + episodes, features], in the dataset's order.

    Whole episodes are laid end to end in parallel lanes, so an encoder with memory costs no padding.
    """
    if isinstance(encoder, Smoothed):
        return encoder.encode(data)
    encoder.check(data.spec)
    seen = data.labels if isinstance(encoder, Truth) else data.observations
    episode = np.repeat(np.arange(len(data)), data.lengths + 1)
    starts = np.unique(data.first_row[episode[np.arange(_LANES) * len(seen) // _LANES]])
    stops = np.append(starts[1:], len(seen))
    starts, stops = (np.pad(edge, (0, _next_power_of_two(len(edge)) - len(edge))) for edge in (starts, stops))
    stride = int(np.clip(_BYTES_AT_ONCE // (len(starts) * seen[0].nbytes), 1, 64))
    longest = int((stops - starts).max())

    features = np.empty((len(seen), *encoder.features.shape), encoder.features.dtype)
    carries = jax.tree.map(lambda leaf: np.stack([leaf] * len(starts)), encoder.start())
    key = seeds.key(seed, "encoding")
    with progress.track("encoding", longest) as report:
        for offset in range(0, longest, stride):
            wanted = starts + np.arange(offset, offset + stride)[:, None]
            real, rows = wanted < stops, np.minimum(wanted, len(seen) - 1)
            previous = np.maximum(rows - episode[rows] - 1, 0)
            is_first = rows == data.first_row[episode[rows]]
            inputs = _Input(rows, is_first, seen[rows], data.actions[previous], data.rewards[previous])
            carries, z = _run(data.spec.actions, encoder.bare(), carries, inputs, key)
            features[rows[real]] = np.asarray(z)[real]
            report(min(offset + stride, longest))
    return features


def _next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


@partial(jax.jit, static_argnames="actions")
def _run(actions: Actions, encoder: Encoder, carries: Any, inputs: _Input, key: Array) -> tuple[Any, Array]:
    def step(carry: Any, now: _Input) -> tuple[Any, Array]:
        fresh = (encoder.start(), no_action(actions), 0)
        carry, action, reward = select(now.is_first, fresh, (carry, now.action, now.reward))
        return encoder.step(carry, now.observation, action, reward, jax.random.fold_in(key, now.row))

    return jax.lax.scan(jax.vmap(step), carries, inputs)
