"""Stepping Gymnasium worlds: a list of plain ones, or vectors under any of the three autoreset modes."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils

from suffice.envs.host import Move, Seeds
from suffice.errors import SufficeError
from suffice.policy import TimeStep
from suffice.spaces import OPEN_ENDED, Spec

Outcome = tuple[float, bool, bool]
"""A reward, and whether the episode terminated and was truncated."""
_BEGUN: Outcome = 0.0, False, False


class Seen(NamedTuple):
    observation: np.ndarray
    labels: dict[str, Any]


class Reader(Protocol):
    @property
    def spec(self) -> Spec: ...

    def native(self, action: np.ndarray) -> Any: ...

    def see(self, observation: Any, info: dict[str, Any], env: gym.Env[Any, Any] | None) -> Seen: ...

    def timestep(self, seen: list[Seen], outcomes: list[Outcome]) -> TimeStep: ...


class _Lanes:
    def __init__(self, reader: Reader, envs: list[Any], lanes: int) -> None:
        self.reader, self.envs, self.times = reader, envs, np.zeros(lanes, int)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _timed_out(self, ended: Any) -> np.ndarray:
        over = (self.times >= self.reader.spec.horizon) & ~ended
        if over.any() and self.reader.spec.horizon == OPEN_ENDED:
            raise SufficeError(
                f"An episode has not ended after {OPEN_ENDED:,} steps. Give the world a horizon=N."
            )
        return over

    def _move(self, after: TimeStep, seen: list[Seen], begun: dict[int, Seen], stepped: np.ndarray) -> Move:
        fresh, current = (
            np.isin(np.arange(len(seen)), list(begun)) if begun else np.zeros(len(seen), bool),
            after,
        )
        if begun:
            outcomes = zip(
                after.reward.tolist(), after.terminated.tolist(), after.truncated.tolist(), strict=True
            )
            current = self.reader.timestep(
                [begun.get(lane, own) for lane, own in enumerate(seen)],
                [_BEGUN if lane in begun else own for lane, own in enumerate(outcomes)],
            )
        self.times[fresh] = 0
        return Move(after, stepped, current, fresh)


class Plain(_Lanes):
    def __init__(self, reader: Reader, envs: list[gym.Env[Any, Any]]) -> None:
        super().__init__(reader, envs, len(envs))

    def start(self, seeds: Seeds) -> Move:
        seen = list(self._reset(self.times == 0, seeds).values())
        return Move.first(self.reader.timestep(seen, [_BEGUN] * len(seen)))

    def step(self, actions: np.ndarray, seeds: Seeds) -> Move:
        seen, outcomes = [], []
        for env, action in zip(self.envs, actions, strict=True):
            observation, reward, terminated, truncated, info = env.step(self.reader.native(action))
            seen.append(self.reader.see(observation, info, env))
            outcomes.append((np.asarray(reward, float).item(), bool(terminated), bool(truncated)))
        self.times += 1
        after = self.reader.timestep(seen, outcomes)
        after = after._replace(truncated=after.truncated | self._timed_out(after.ended))
        return self._move(after, seen, self._reset(np.asarray(after.ended), seeds), np.ones(len(seen), bool))

    def _reset(self, which: np.ndarray, seeds: Seeds) -> dict[int, Seen]:
        chosen, begun = seeds(which), {}
        for lane in np.flatnonzero(which).tolist():
            observation, info = self.envs[lane].reset(seed=int(chosen[lane]))
            begun[lane] = self.reader.see(observation, info, self.envs[lane])
        return begun


class Vectorised(_Lanes):
    """As many vectors as hold the lanes. Any spare worlds of the last are stepped, and ignored."""

    def __init__(self, reader: Reader, envs: list[VectorEnv[Any, Any, Any]], lanes: int) -> None:
        super().__init__(reader, envs, lanes)
        self.width, self.resetting = envs[0].num_envs, np.zeros(lanes, bool)
        # Vectors of one world can share their metadata, so a vector's own attribute comes first.
        declared = envs[0].metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(envs[0].unwrapped, "autoreset_mode", declared))

    def start(self, seeds: Seeds) -> Move:
        chosen = seeds(self.times == 0)[:: self.width].tolist()
        seen = [
            own
            for env, seed in zip(self.envs, chosen, strict=True)
            for own in self._seen(env, *env.reset(seed=seed))
        ]
        return Move.first(self.reader.timestep(seen[: len(self.times)], [_BEGUN] * len(self.times)))

    def step(self, actions: np.ndarray, seeds: Seeds) -> Move:
        lanes, seen, outcomes, begun = len(actions), [], [], dict[int, Seen]()
        for index, env in enumerate(self.envs):
            first, space = index * self.width, env.single_action_space
            empty: Any = utils.create_empty_array(space, self.width)
            own = [
                self.reader.native(actions[min(first + offset, lanes - 1)]) for offset in range(self.width)
            ]
            observations, *outcome, infos = env.step(utils.concatenate(space, own, empty))
            outcomes += list(zip(*outcome, strict=True))
            seen += self._seen(env, observations, infos)
            ended = np.logical_or(*outcome[1:])
            if self.mode == AutoresetMode.DISABLED and ended.any():
                restarted = self._seen(env, *env.reset(options={"reset_mask": ended}))
                begun |= {first + offset: restarted[offset] for offset in np.flatnonzero(ended).tolist()}
            for offset in np.flatnonzero(ended).tolist() if self.mode == AutoresetMode.SAME_STEP else ():
                final = self.reader.see(
                    infos["final_obs"][offset], _info_of(infos["final_info"], offset), None
                )
                begun[first + offset], seen[first + offset] = seen[first + offset], final
        after, stepped = self.reader.timestep(seen[:lanes], outcomes[:lanes]), ~self.resetting
        if self.mode == AutoresetMode.NEXT_STEP:
            begun = {lane: seen[lane] for lane in np.flatnonzero(self.resetting).tolist()}
            self.resetting = np.asarray(after.ended)
        self.times += stepped
        if self._timed_out(after.ended | ~stepped).any():
            raise SufficeError(
                "A vector of worlds has to end its own episodes. Give it max_episode_steps, not horizon."
            )
        move = self._move(
            after, seen[:lanes], {lane: own for lane, own in begun.items() if lane < lanes}, stepped
        )
        # A vector seeds its own later episodes, but they still have to be counted.
        seeds(move.fresh)
        return move

    def _seen(self, env: VectorEnv[Any, Any, Any], observations: Any, infos: dict[str, Any]) -> list[Seen]:
        return [self.reader.see(*own) for own in _each(env, observations, infos)]


def first_steps(env: Any, steps: int) -> Iterator[tuple[Any, dict[str, Any], Any]]:
    """The observation, the info and the world, from a reset and some random actions."""
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    ended = False
    for _ in range(steps):
        yield from _each(env, observation, info) if isinstance(env, VectorEnv) else [(observation, info, env)]
        if ended:
            return
        observation, _, terminated, truncated, info = env.step(env.action_space.sample())
        ended = bool(np.any([terminated, truncated]))


def _each(
    env: VectorEnv[Any, Any, Any], observations: Any, infos: dict[str, Any]
) -> Iterator[tuple[Any, dict[str, Any], None]]:
    for lane, observation in enumerate(utils.iterate(env.observation_space, observations)):
        yield observation, _info_of(infos, lane), None


def _info_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    """A vector fills a missing entry with a zero, which would pass for a label. Its mask tells."""
    return {
        key: _info_of(values, lane) if isinstance(values, dict) else values[lane]
        for key, values in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][lane])
    }
