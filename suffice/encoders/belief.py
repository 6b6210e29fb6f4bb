"""The exact Bayes belief of a finite POMDP: the reference that loses nothing of the history."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.encoders.base import Encoder
from suffice.envs.lookup import AWorld, as_partly_observed
from suffice.envs.pomdp.model import require_entries
from suffice.spaces import Observations, Spec

BELIEF = "belief"


class Belief(Encoder):
    """p(state | actions, observations). As in the field's solvers, rewards are not evidence."""

    tables: dict[str, Any]
    """`start`; `likelihoods`, [actions, observations, states]; and the model's moves, a column each."""

    @classmethod
    def of(cls, env: AWorld) -> Belief:
        """For a built-in POMDP, or a .pomdp file."""
        world = as_partly_observed(env, "The belief")
        model = world.model.normalised
        require_entries(model.states * model.actions * model.observations, f"The belief of {model.name}")
        state, action = np.divmod(model.moves.row.astype(np.int32), model.actions)
        likelihoods = model.emissions.astype(np.float32).toarray().reshape(model.states, model.actions, -1)
        tables = {
            "start": model.start.astype(np.float32),
            "likelihoods": np.moveaxis(likelihoods, 0, -1),
            "state": state,
            "action": action,
            "following": model.moves.following.astype(np.int32),
            "chance": model.moves.chance.astype(np.float32),
        }
        return cls(world.spec, tables)

    @property
    def features(self) -> Observations:
        return Observations(shape=self.tables["start"].shape)

    def start(self) -> Array:
        return jnp.asarray(self.tables["start"])

    def step(
        self, carry: Array, observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[Array, Array]:
        own = jax.tree.map(jnp.asarray, self.tables)
        flows = jnp.where(own["action"] == action, own["chance"], 0) * carry[own["state"]]
        likelihood = own["likelihoods"][action, observation.argmax()]
        joint = jax.ops.segment_sum(flows, own["following"], len(carry)) * likelihood
        # Float32 can round the true state's chance to zero. Then the observation alone is believed.
        joint = jnp.where(joint.any(), joint, likelihood)
        belief = jnp.where(action < 0, carry, joint / joint.sum())
        return belief, belief

    def check(self, spec: Spec) -> None:
        self.spec.require_same_interface(spec, "belief")
