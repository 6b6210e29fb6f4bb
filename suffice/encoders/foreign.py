"""Encoders from outside JAX: any callable on NumPy arrays."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from flax import struct
from jax import Array

from suffice import progress, registry
from suffice.actions import no_action
from suffice.encoders.base import Encoder
from suffice.encoders.belief import BELIEF, Belief
from suffice.encoders.plain import PLAIN
from suffice.errors import SufficeError
from suffice.spaces import Observations, Spec

_LONGEST_TRIAL = 256


@dataclass(frozen=True)
class Foreign:
    """A function from a batch of observations to z. One that cannot take a batch is given one at a time.

    With `start`, which gives the memory at the beginning of an episode, it is recurrent. It then takes one
    step of one episode, (memory, observation), with the previous action and reward too if it has parameters
    for them, and returns (memory, z).
    """

    function: Callable[..., Any]
    start: Callable[[], Any] | None = None
    _: KW_ONLY
    name: str = ""
    batched: bool | None = None
    registered: bool = False
    """Whether `name` rebuilds it, so that a policy can be stored with it."""

    @cached_property
    def _extras(self) -> dict[str, int]:
        """Which parameters take the action (2) and the reward (3): by name, or else by order."""
        parameters = list(
            inspect.signature(getattr(self.function, "forward", self.function)).parameters.values()
        )
        places = {}
        for place, own in enumerate(parameters[2:4], 2):
            if "rew" in own.name or "action" in own.name:
                places[own.name] = 3 if "rew" in own.name else 2
            elif own.default is own.empty and own.kind == own.POSITIONAL_OR_KEYWORD:
                places[own.name] = place
        return places

    def stepped(self, *step: Any) -> tuple[Any, Any]:
        """From the memory, the observation, the action and the reward."""
        return self.function(*step[:2], **{name: step[place] for name, place in self._extras.items()})

    def on(self, spec: Spec) -> ForeignEncoder:
        """Try it on made-up observations, for the size of z and for how to call it."""
        seen, random = spec.observations, np.random.default_rng(0)
        # With more rows than a vector has numbers, a slice of one observation cannot pass for a batch.
        rows = max(seen.size + 1 if seen.size < _LONGEST_TRIAL else 0, 5)
        sample = random.uniform(0.1, 1, (rows, *seen.shape)) * (255 if seen.dtype == "uint8" else 1)
        name = self.name or getattr(self.function, "__name__", type(self.function).__name__).strip("<>")
        if hasattr(self.function, "reset") and not self.start:
            raise SufficeError(
                f"The encoder {name} has a reset method, so it may hide a memory that episodes would share. "
                "Pass the memory in and out, with Foreign(step, start). If it has none, wrap it in a lambda."
            )
        working, faults = [], []
        for batched in (False,) if self.start else (True, False) if self.batched is None else (self.batched,):
            encoder = ForeignEncoder(spec, replace(self, name=name, batched=batched), 0)
            try:
                working.append(
                    encoder.replace(size=_tried(encoder, sample[: rows if batched else 2].astype(seen.dtype)))
                )
            except Exception as error:
                faults.append(error)
        if not working:
            raise SufficeError(
                f"The encoder {name} fails on observations of {seen}: {faults[0]}"
            ) from faults[0]
        if working[0].size != working[-1].size:
            progress.console.print(
                f"The encoder {name} is given batches, and z has {working[0].size} numbers. If it takes one "
                "observation, wrap it as Foreign(function, batched=False)."
            )
        return working[0]


class ForeignEncoder(Encoder):
    """It runs under the host driver."""

    foreign: Foreign = struct.field(pytree_node=False)
    size: int = struct.field(pytree_node=False)

    @property
    def features(self) -> Observations:
        return Observations(shape=(self.size,))

    @property
    def name(self) -> str:
        return self.foreign.name

    def start(self) -> Any:
        return self.foreign.start() if self.foreign.start else None

    def step(
        self, carry: Any, observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[Any, Array]:
        raise SufficeError(
            f"The encoder {self.name} is not written in JAX, so it cannot run in compiled code."
        )

    def require_registered(self) -> None:
        if not self.foreign.registered:
            raise SufficeError(
                f"The encoder {self.name} has no name, so it could not be loaded again. Return it from a "
                'function under @suffice.register("encoder", "a-name"), and give that name.'
            )

    def steps(self, memories: list[Any], *inputs: Any) -> tuple[list[Any], np.ndarray]:
        """One step of several episodes, from their observations, actions and rewards."""
        # A copy, since the function may write to its argument, and datasets are read-only.
        function, observations = self.foreign.function, np.array(inputs[0])
        if self.foreign.start:
            results = [
                self.foreign.stepped(*own) for own in zip(memories, observations, *inputs[1:], strict=True)
            ]
            memories = [memory for memory, _ in results]
            z = np.array([np.asarray(own, np.float32) for _, own in results])
        elif self.foreign.batched:
            z = np.array(np.asarray(function(observations)), np.float32)
        else:
            z = np.array([np.asarray(function(own), np.float32) for own in observations])
        if z.shape[:1] != observations.shape[:1] or not z.size:
            raise SufficeError(f"It gave the shape {list(z.shape)} for {len(observations)} observations.")
        return memories, z.reshape(len(z), -1)


def as_encoder(given: Any, spec: Spec, world: Any = None) -> Any:
    """Fit a callable, a `Foreign` or a name to a world or a dataset. Anything else passes through.

    Only the belief needs the `world` itself.
    """
    if is_belief(given):
        if world is None:
            raise SufficeError("The belief needs its POMDP. Name that with --env, or give Belief.of(world).")
        return Belief.of(world)
    if isinstance(given, str) and given in PLAIN:
        return PLAIN[given](spec)
    if is_named(given):
        made = registry.build("encoder", given)
        given = replace(made if isinstance(made, Foreign) else Foreign(made), name=given, registered=True)
    elif callable(given) and not isinstance(given, type):
        given = Foreign(given)
    return given.on(spec) if isinstance(given, Foreign) else given


def is_belief(given: object) -> bool:
    """A plug-in's encoder of that name comes first."""
    return isinstance(given, str) and given == BELIEF and not is_named(given)


def is_named(given: object) -> bool:
    return isinstance(given, str) and given.partition("(")[0].strip() in registry.names("encoder")


def _tried(encoder: ForeignEncoder, sample: np.ndarray) -> int:
    """The size of z. A batch must give each row what it would give alone, or z would not be causal."""
    before = np.asarray(no_action(encoder.spec.actions))

    def run(rows: np.ndarray) -> np.ndarray:
        memories = [encoder.start() for _ in rows]
        return encoder.steps(memories, rows, np.array([before] * len(rows)), np.zeros(len(rows), "f"))[1]

    z = run(sample)
    if encoder.foreign.batched:
        again, fewer = run(sample), run(sample[1:3])
        noise = 3 * _largest(z - again) + 1e-2 * _largest(z)
        if fewer.shape[1] != z.shape[1] or _largest(fewer - z[1:3]) > noise:
            raise SufficeError(
                "One row's z depends on the others in its batch. For PyTorch, call .eval() first."
            )
    return z.shape[1]


def _largest(values: np.ndarray) -> float:
    sizes = np.abs(values)
    return float(np.nan_to_num(sizes).max())
