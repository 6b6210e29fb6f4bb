"""Q* of the true state, as the yardstick of the value probe: exact, or from an agent that saw the labels."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from flax import struct
from jax import Array

from suffice.actions import from_unit
from suffice.encoders.online import EncodedPolicy
from suffice.encoders.plain import Truth
from suffice.envs.base import stack_labels
from suffice.envs.tabular import Tabular
from suffice.errors import SufficeError
from suffice.policy import Policy, TimeStep, check_actions
from suffice.rl.actor import Actor
from suffice.rl.dynamic_programming import q_star
from suffice.spaces import Actions, Discrete, Spec

_LEVELS, _SPREAD_OUT = {1: 9, 2: 5, 3: 3}, 64


def choices(actions: Actions) -> Array:
    """The actions that are valued: every discrete one, or a fixed spread of continuous ones."""
    if isinstance(actions, Discrete):
        return jnp.arange(actions.count)
    return jax.vmap(lambda unit: from_unit(actions, unit))(_spread(actions.size))


def _spread(size: int) -> np.ndarray:
    if levels := _LEVELS.get(size):
        return np.indices((levels,) * size).reshape(size, -1).T * 2 / (levels - 1) - 1
    return 2 * scipy.stats.qmc.Sobol(size, scramble=False).random(_SPREAD_OUT) - 1


class Critic(struct.PyTreeNode):
    """As a policy, it acts greedily on the labels."""

    spec: Spec = struct.field(pytree_node=False)

    @abstractmethod
    def values(self, labels: Array) -> Array:
        """[choices], from one step's labels."""

    def start(self) -> tuple[()]:
        return ()

    def act(self, carry: tuple[()], timestep: TimeStep, key: Array) -> tuple[tuple[()], Array]:
        return carry, choices(self.spec.actions)[self.values(stack_labels(self.spec, timestep)[0]).argmax()]

    def check(self, spec: Spec) -> None:
        Truth(self.spec).check(spec)
        check_actions(self.spec.actions, spec)


class ExactCritic(Critic):
    table: Any
    """[*factors, actions]."""

    @classmethod
    def of(cls, world: Tabular) -> ExactCritic:
        q = q_star(world.mdp)
        # An offset changes no choice and no score, and float32 would lose the gaps beside a large one.
        return cls(world.spec, (q - q.mean()).astype("f").reshape(*world.mdp.factors.values(), -1))

    def values(self, labels: Array) -> Array:
        return jnp.asarray(self.table)[tuple(labels.astype(jnp.int32))]


class LearnedCritic(Critic):
    """The smaller of SAC's two critics."""

    actor: Actor

    @classmethod
    def of(cls, policy: Policy) -> LearnedCritic:
        if not (
            isinstance(policy, EncodedPolicy)
            and isinstance(policy.encoder, Truth)
            and isinstance(policy.policy, Actor)
            and policy.policy.critics
        ):
            raise SufficeError(
                "The critic must be a policy that SAC learned on the true state: "
                "suffice control ENV --encoder truth --out DIR."
            )
        return cls(policy.spec, policy.policy)

    def values(self, labels: Array) -> Array:
        features, actions = self.actor.features(Truth(self.spec).encoded(labels)[None]), None
        if not isinstance(self.spec.actions, Discrete):
            actions = jnp.asarray(_spread(self.spec.actions.size))
            features = jnp.repeat(features, len(actions), 0)
        return self.actor.values(self.actor.critics, features, actions).min(0).ravel()
