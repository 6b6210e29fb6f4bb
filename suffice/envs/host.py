"""The host driver: all stepping of what cannot be compiled, such as Gymnasium worlds and foreign encoders."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import count, cycle
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.actions import no_action
from suffice.envs import driver
from suffice.envs.base import Env, stack_labels
from suffice.envs.driver import Episode, Transition
from suffice.policy import Policy, TimeStep
from suffice.spaces import Spec

LANES = 16
"""The most episodes that are played side by side."""

Seeds = Callable[[np.ndarray], np.ndarray]
"""Gives every lane's seed: a new one for those in the mask, which start an episode now."""


class Move(NamedTuple):
    """One step of every lane, as NumPy arrays."""

    after: TimeStep
    """What the action led to: at an ending, the true last observation."""
    stepped: np.ndarray
    """False where the action was ignored, because the lane spent this step on a reset."""
    current: TimeStep
    """What to act on next."""
    fresh: np.ndarray
    """Whether `current` begins an episode."""
    raw: Move | None = None
    """The same step before an encoder, if there is one."""

    @classmethod
    def first(cls, timestep: TimeStep) -> Move:
        every = np.ones(len(timestep.reward), bool)
        return cls(timestep, ~every, timestep, every)


class Fleet(Protocol):
    """Instances of a world, in lanes that start a new episode by themselves."""

    def start(self, seeds: Seeds) -> Move: ...

    def step(self, actions: np.ndarray, seeds: Seeds) -> Move: ...

    def close(self) -> None: ...


@runtime_checkable
class HostEnv(Protocol):
    @property
    def spec(self) -> Spec: ...

    def fleet(self, lanes: int) -> Fleet: ...


AnyEnv = Env | HostEnv


def fleet_of(env: AnyEnv, lanes: int) -> Fleet:
    return env.fleet(lanes) if isinstance(env, HostEnv) else _Compiled(env, lanes)


def paired(env: AnyEnv, policy: Any) -> tuple[AnyEnv, Policy]:
    """A policy with a part that cannot be compiled moves that part into the world, by its `hosted` method."""
    return policy.hosted(env) if hasattr(policy, "hosted") else (env, policy)


def lane_keys(seeds: Array, times: Array, purpose: int) -> Array:
    """They depend on an episode's seed and the time in it, so the number of lanes changes no episode."""
    return jax.vmap(lambda seed, time: jax.random.fold_in(jax.random.key(seed), 4 * time + purpose))(
        seeds, times
    )


class Run:
    """A fleet under a policy. Episodes are numbered as they begin, and each one's seed follows from that."""

    def __init__(self, env: HostEnv, lanes: int, key: Array) -> None:
        self.fleet, self.lanes = env.fleet(lanes), lanes
        self.entropy, self.counter = np.asarray(jax.random.key_data(key)).tolist(), count()
        self.numbers, self.seeds, self.times = np.zeros((3, lanes), np.uint32)
        self.move, self.carries = self.fleet.start(self._seeds), dict[type, Any]()
        self.waiting: list[deque[Transition]] = [deque() for _ in range(lanes)]
        self.idle, self.rounds, self.taken = np.asarray(no_action(env.spec.actions)), 0, bytearray()

    def _seeds(self, fresh: np.ndarray) -> np.ndarray:
        self.numbers, self.seeds = self.numbers.copy(), self.seeds.copy()
        for lane in np.flatnonzero(fresh):
            self.numbers[lane] = number = next(self.counter)
            self.seeds[lane] = np.random.SeedSequence([*self.entropy, number]).generate_state(1)[0]
        return self.seeds

    def step(self, policy: Policy | Iterator[np.ndarray]) -> tuple[np.ndarray, Move]:
        if isinstance(policy, Iterator):
            actions = next(policy)
        else:
            kind = type(policy)
            self.carries[kind], chosen = _act(
                policy, self.carries.get(kind), self.move.current, self.seeds, self.times
            )
            actions = np.asarray(chosen)
        self.taken += actions.astype(self.idle.dtype).tobytes()
        self.move = self.fleet.step(actions, self._seeds)
        self.times = np.where(self.move.fresh, np.uint32(0), self.times + 1)
        return actions, self.move

    def catch_up(self, taken: Any, rounds: int) -> None:
        """Go on to where a run with the same key was after these actions and that many rounds."""
        if self.rounds < rounds:
            ahead = np.frombuffer(taken, self.idle.dtype, offset=len(self.taken))
            # A world that ignores its seed can spend other steps on resets, and so need more actions.
            actions = cycle(ahead.reshape(-1, self.lanes, *self.idle.shape))
            while self.rounds < rounds:
                self.round(actions)

    def round(self, policy: Policy | Iterator[np.ndarray]) -> Transition:
        """The next transition of every lane. Lanes wait for one that spends a step on a reset."""
        self.rounds += 1
        while not all(self.waiting):
            before = self.move.current.observation
            actions, (after, stepped, *_) = self.step(policy)
            taken = Transition._make(
                [before, actions, after.reward, after.observation, after.terminated, after.ended]
            )
            if stepped.all() and not any(self.waiting):
                return taken
            for lane in np.flatnonzero(stepped):
                self.waiting[lane].append(Transition(*(part[lane] for part in taken)))
        return stacked([lane.popleft() for lane in self.waiting])

    def close(self) -> None:
        self.fleet.close()


def episodes(
    env: HostEnv, policy: Policy, key: Array, lanes: int, *, rewards_only: bool = False, raw: bool = False
) -> Generator[Episode]:
    """Whole episodes with no padding, without end. They come in the order they began, so none is favoured.

    With `raw`, an encoded world gives the observations that its encoder read.
    """
    finished: dict[int, Episode] = {}
    due = 0

    def row(timestep: TimeStep, lane: Any) -> tuple[Any, ...]:
        if rewards_only:
            return (), (), ()
        own = timestep._replace(
            labels=lane_of(timestep.labels, lane), visible=lane_of(timestep.visible, lane)
        )
        return timestep.observation[lane], *stack_labels(env.spec, own, np)

    with closing(Run(env, lanes, key)) as run:
        rows = [[row(((raw and run.move.raw) or run.move).current, lane)] for lane in range(lanes)]
        steps: list[list[Any]] = [[] for _ in range(lanes)]
        while True:
            numbers = run.numbers
            actions, move = run.step(policy)
            after, stepped, current, fresh, _ = (raw and move.raw) or move
            for lane in np.flatnonzero(stepped):
                rows[lane].append(row(after, lane))
                steps[lane].append((actions[lane], after.reward[lane]))
            for lane in np.flatnonzero(stepped & after.ended):
                columns: Any = map(
                    np.array, (*zip(*rows[lane], strict=True), *zip(*steps[lane], strict=True))
                )
                finished[int(numbers[lane])] = Episode._make(
                    [*columns, len(steps[lane]), after.terminated[lane]]
                )
            for lane in np.flatnonzero(fresh):
                rows[lane], steps[lane] = [row(current, lane)], []
            while due in finished:
                yield finished.pop(due)
                due += 1


def stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def lane_of(tree: dict[str, Any], lane: int) -> dict[str, Any]:
    return {name: values[lane] for name, values in tree.items()}


@jax.jit
def _act(policy: Policy, carries: Any, timestep: TimeStep, seeds: Array, times: Array) -> tuple[Any, Array]:
    def act(carry: Any, own: TimeStep, time: Array, key: Array) -> tuple[Any, Array]:
        carry = policy.start() if carries is None else driver.select(time == 0, policy.start(), carry)
        return policy.act(carry, own, key)

    return jax.vmap(act)(carries, timestep, times, lane_keys(seeds, times, 0))


class _Compiled:
    """A JAX world, a step at a time."""

    def __init__(self, env: Env, lanes: int) -> None:
        self.env, self.lanes = env, lanes

    def start(self, seeds: Seeds) -> Move:
        self.seeds = seeds(np.ones(self.lanes, bool))
        self.instances = _begin(self.env, self.seeds)
        return Move.first(jax.device_get(self.instances.timestep))

    def step(self, actions: np.ndarray, seeds: Seeds) -> Move:
        self.instances = _take(self.env, self.instances, actions, self.seeds)
        current = after = jax.device_get(self.instances.timestep)
        if after.ended.any():
            self.seeds = seeds(after.ended)
            self.instances = _restart(self.instances, _begin(self.env, self.seeds))
            current = jax.device_get(self.instances.timestep)
        return Move(after, np.ones(self.lanes, bool), current, after.ended)

    def close(self) -> None:
        pass


@jax.jit
def _begin(env: Env, seeds: Array) -> driver.Instance:
    return jax.vmap(lambda key: driver.Instance(*env.reset(key), (), jnp.int32(0)))(
        lane_keys(seeds, 0 * seeds, 1)
    )


@jax.jit
def _take(env: Env, instances: driver.Instance, actions: Array, seeds: Array) -> driver.Instance:
    keys = lane_keys(seeds, instances.time + 1, 1)
    return jax.vmap(driver.take, (None, 0, 0, 0))(env, instances, actions, keys)


@jax.jit
def _restart(instances: driver.Instance, fresh: driver.Instance) -> driver.Instance:
    return jax.vmap(driver.select)(instances.timestep.ended, fresh, instances)
