"""Running an encoder over a whole dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from suffice import progress, seeds
from suffice.actions import no_action
from suffice.data.episodes import Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import Foreign, ForeignEncoder, as_encoder
from suffice.encoders.plain import Truth
from suffice.encoders.read_outs import Smoothed
from suffice.envs.driver import select
from suffice.errors import expect
from suffice.spaces import Actions

AnEncoder = Encoder | Smoothed | Foreign | Callable[..., Any] | str
_LANES, _BYTES_AT_ONCE = 64, 2**23


class _Input(NamedTuple):
    row: Any
    is_first: Any
    observation: Any
    action: Any
    reward: Any


def encode(encoder: AnEncoder, data: Episodes, *, seed: int = 0) -> np.ndarray:
    """z for every observation, [steps + episodes, features], in the dataset's order.

    Whole episodes are laid end to end in parallel lanes, so an encoder with memory costs no padding.
    """
    encoder = as_encoder(encoder, data.spec)
    if isinstance(encoder, Smoothed):
        return encoder.encode(data)
    expect(encoder, Encoder, "an encoder (from train or load_encoder), or a callable")
    assert isinstance(encoder, Encoder)
    encoder.check(data.spec)
    if isinstance(encoder, ForeignEncoder):
        return _on_the_host(encoder, data)
    seen = data.labels if isinstance(encoder, Truth) else data.observations
    episode = data.episode_of_row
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


def _on_the_host(encoder: ForeignEncoder, data: Episodes) -> np.ndarray:
    """In the dataset's order: a row at a time with memory, and else in batches."""
    features, places = np.empty((len(data.observations), encoder.size), np.float32), data.first_step
    before = np.asarray(no_action(data.spec.actions))
    actions, rewards = np.insert(data.actions, places, before, axis=0), np.insert(data.rewards, places, 0)
    stride = (
        1
        if encoder.foreign.start
        else int(np.clip(_BYTES_AT_ONCE // 8 // data.observations[0].nbytes, 8, 1024))
    )
    firsts, memories = set(data.first_row.tolist()), [None]
    with progress.track("encoding", len(features)) as report:
        for row in range(0, len(features), stride):
            rows, memories = slice(row, row + stride), [encoder.start()] if row in firsts else memories
            memories, features[rows] = encoder.steps(
                memories, data.observations[rows], actions[rows], rewards[rows]
            )
            report(row)
    return features


def _next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


@partial(jax.jit, static_argnames="actions")
@jax.default_matmul_precision("highest")
def _run(actions: Actions, encoder: Encoder, carries: Any, inputs: _Input, key: Array) -> tuple[Any, Array]:
    def step(carry: Any, now: _Input) -> tuple[Any, Array]:
        fresh = (encoder.start(), no_action(actions), 0)
        carry, action, reward = select(now.is_first, fresh, (carry, now.action, now.reward))
        return encoder.step(carry, now.observation, action, reward, jax.random.fold_in(key, now.row))

    return jax.lax.scan(jax.vmap(step), carries, inputs)
