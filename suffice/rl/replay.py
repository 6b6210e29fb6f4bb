"""A ring of transitions that lives inside the compiled loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from suffice.envs.driver import Transition


class Backup(NamedTuple):
    """Q(observation, action) should be reward + discount * V(next_observation)."""

    observation: Array
    action: Array
    reward: Array
    discount: Array
    """Zero after a termination, and not after a time limit."""
    next_observation: Array


class Replay(struct.PyTreeNode):
    """Rounds of one transition from each world, so a row's successor lies `worlds` rows on."""

    transitions: Transition  # [capacity, ...], where the capacity is a whole number of rounds
    added: Array
    worlds: int = struct.field(pytree_node=False)

    @classmethod
    def holding(cls, first: Transition, worlds: int, capacity: int) -> Replay:
        count = len(first.reward)
        ring = jax.tree.map(
            lambda rows: jnp.pad(rows, [(0, capacity - count)] + [(0, 0)] * (rows.ndim - 1)), first
        )
        return cls(ring, jnp.int32(count), worlds)

    @property
    def capacity(self) -> int:
        return len(self.transitions.reward)

    def add(self, round_: Transition) -> Replay:
        def write(ring: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(
                ring, new.astype(ring.dtype), self.added % self.capacity, 0
            )

        return self.replace(
            transitions=jax.tree.map(write, self.transitions, round_), added=self.added + self.worlds
        )

    def sample(self, key: Array, batch: int, discount: float, steps: int = 1) -> Backup:
        """Backups over up to `steps` transitions, stopping at the end of an episode or of the data."""
        first = jax.random.randint(key, (batch, 1), jnp.maximum(self.added - self.capacity, 0), self.added)
        ahead = jnp.arange(steps)[None]
        serial = first + self.worlds * ahead
        rows, ring = serial % self.capacity, self.transitions
        stops = ring.ended[rows] | (serial + self.worlds >= self.added) | (ahead == steps - 1)
        extra = stops.argmax(1)
        last = rows[jnp.arange(batch), extra]
        return Backup(
            ring.observation[rows[:, 0]],
            ring.action[rows[:, 0]],
            jnp.where(ahead <= extra[:, None], discount**ahead * ring.reward[rows], 0).sum(1),
            jnp.where(ring.terminated[last], 0, discount ** (extra + 1)),
            ring.next_observation[last],
        )
