"""The Agent contract."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
from jax import Array
from pydantic import Field, PositiveInt

from suffice.envs.driver import Transition
from suffice.errors import SufficeError
from suffice.fitting import Metrics
from suffice.policy import Policy
from suffice.rl.replay import Replay
from suffice.scaling import Scaling
from suffice.settings import Settings
from suffice.spaces import Discrete, Observations, Spec

_REPLAY_BYTES = 2**30


class Agent(Settings):
    """Settings with pure methods. The driver owns the worlds and the replay, and calls them."""

    steps: int | None = Field(default=None, gt=0, le=2_000_000_000)
    """In the world, warm-up included. By default 256,000 for discrete actions, 20,000 for continuous."""
    worlds: PositiveInt | None = None
    """Instances stepped together. By default 16 for discrete actions, 1 for continuous."""
    warm_up: PositiveInt = 1000
    """Steps of uniform actions before learning starts; at most half of `steps`."""
    capacity: PositiveInt | None = None
    """Transitions that the replay keeps. By default all of them, or as many as fit in 1 GiB."""

    traced: ClassVar[tuple[str, ...]] = ()
    """Settings that reach the compiled methods as arrays, so that a sweep of them compiles nothing."""

    def __init_subclass__(cls, **named: Any) -> None:
        super().__init_subclass__(**named)
        jax.tree_util.register_pytree_node(cls, _flattened, _unflattened)

    def defaults(self, spec: Spec) -> dict[str, Any]:
        """Values for the settings that were left as None."""
        discrete = isinstance(spec.actions, Discrete)
        return {
            "steps": 256_000 if discrete else 20_000,
            "worlds": 16 if discrete else 1,
            "capacity": _REPLAY_BYTES // (2 * spec.observations.nbytes),
        }

    def fitted_to(self, spec: Spec) -> Self:
        unset = {name: value for name, value in self.defaults(spec).items() if getattr(self, name) is None}
        agent = self.changed(**unset)
        assert agent.steps and agent.worlds and agent.capacity
        if min(agent.steps, agent.capacity) < 2 * agent.worlds:
            raise SufficeError(
                f"With {agent.worlds} worlds, steps and capacity must be at least {2 * agent.worlds}."
            )
        return agent

    def check_observations(self, observations: Observations) -> None:
        """Raise `SufficeError` if this agent cannot learn from these."""

    def check_warm_up(self, warm_up: Transition) -> None:
        """Raise `SufficeError` if real steps contradict these settings."""

    @abstractmethod
    def init(self, spec: Spec, scaling: Scaling | None, key: Array) -> Any:
        """The learner's state. `scaling` standardises the warm-up's observations; images get None."""

    @abstractmethod
    def policy(self, state: Any, *, greedy: bool) -> Policy:
        """How the agent acts now: exploring, or at its best."""

    @abstractmethod
    def update(self, state: Any, replay: Replay, key: Array, progress: Array) -> tuple[Any, Metrics]:
        """One step of learning. `progress` runs from 0 to 1."""


def _flattened(agent: Agent) -> tuple[list[Any], Agent]:
    return [getattr(agent, name) for name in agent.traced], _unflattened(agent, [None] * len(agent.traced))


def _unflattened(rest: Agent, values: Any) -> Agent:
    return rest.model_copy(update=dict(zip(rest.traced, values, strict=True)))
