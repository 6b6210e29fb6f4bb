"""An encoder under the host driver: round a world that cannot be compiled, or one that cannot be itself."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

from suffice.actions import no_action
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import ForeignEncoder
from suffice.encoders.online import EncodedEnv, encode_step, encoded_spec
from suffice.envs.driver import select
from suffice.envs.host import AnyEnv, Fleet, HostEnv, Move, Seeds, fleet_of, lane_keys
from suffice.policy import TimeStep
from suffice.spaces import Spec


def encoded(env: AnyEnv, encoder: Encoder) -> AnyEnv:
    """`env`, with z as its observation: compiled if both can be."""
    if isinstance(env, HostEnv) or isinstance(encoder, ForeignEncoder):
        return _EncodedHost(env, encoder.bare())
    return EncodedEnv(env, encoder.bare())


class Lanes:
    """An encoder's memory of several episodes at once."""

    def __init__(self, encoder: Encoder, lanes: int) -> None:
        self.encoder, self.times = encoder, np.zeros(lanes, np.uint32)
        self.before = np.array([no_action(encoder.spec.actions)] * lanes)
        self.z = np.zeros((lanes, *encoder.features.shape), encoder.features.dtype)
        starts = [encoder.start() for _ in range(lanes)]
        is_foreign = isinstance(encoder, ForeignEncoder)
        self.memories: Any = starts if is_foreign else jax.tree.map(lambda *own: np.stack(own), *starts)

    def begin(self, which: np.ndarray, timestep: TimeStep, seeds: np.ndarray) -> TimeStep:
        """Start the chosen lanes afresh. The others keep their memory and their z."""
        self.seeds, self.times = seeds, np.where(which, np.uint32(0), self.times)
        return self.step(which, timestep, self.before)

    def step(self, which: np.ndarray, timestep: TimeStep, actions: np.ndarray) -> TimeStep:
        encoder, lanes = self.encoder, np.flatnonzero(which)
        if not len(lanes):
            z = self.z[lanes]
        elif isinstance(encoder, ForeignEncoder):
            memories = [self.memories[lane] if self.times[lane] else encoder.start() for lane in lanes]
            memories, z = encoder.steps(
                memories, timestep.observation[lanes], actions[lanes], timestep.reward[lanes]
            )
            for lane, memory in zip(lanes, memories, strict=True):
                self.memories[lane] = memory
        else:
            self.memories, every = _step(
                encoder, self.memories, timestep, actions, which, self.seeds, self.times
            )
            z = np.asarray(every)[lanes]
        self.z, self.times = self.z.copy(), self.times + which
        self.z[lanes] = z
        return timestep._replace(observation=self.z)


@jax.jit
def _step(
    encoder: Encoder,
    carries: Any,
    timestep: TimeStep,
    actions: Array,
    which: Array,
    seeds: Array,
    times: Array,
) -> tuple[Any, Array]:
    def step(
        carry: Any, own: TimeStep, action: Array, chosen: Array, time: Array, key: Array
    ) -> tuple[Any, Array]:
        after, own = encode_step(encoder, select(time == 0, encoder.start(), carry), own, action, key)
        return select(chosen, after, carry), own.observation

    return jax.vmap(step)(carries, timestep, actions, which, times, lane_keys(seeds, times, 2))


@dataclass(frozen=True)
class _EncodedHost:
    env: AnyEnv
    encoder: Encoder

    @property
    def spec(self) -> Spec:
        return encoded_spec(self.encoder, self.env.spec)

    def fleet(self, lanes: int) -> Fleet:
        return _EncodedFleet(fleet_of(self.env, lanes), Lanes(self.encoder, lanes))


@dataclass
class _EncodedFleet:
    inner: Fleet
    lanes: Lanes

    def start(self, seeds: Seeds) -> Move:
        move = self.inner.start(seeds)
        return self._begun(move, move.after, seeds)

    def step(self, actions: np.ndarray, seeds: Seeds) -> Move:
        move = self.inner.step(actions, seeds)
        return self._begun(move, self.lanes.step(move.stepped, move.after, actions), seeds)

    def close(self) -> None:
        self.inner.close()

    def _begun(self, move: Move, after: TimeStep, seeds: Seeds) -> Move:
        current = self.lanes.begin(move.fresh, move.current, seeds(np.zeros_like(move.fresh)))
        return move._replace(after=after, current=current, raw=move)
