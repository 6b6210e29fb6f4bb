"""An encoder in the loop: round a world it makes a world, and in front of a policy it makes a policy."""

from typing import Any

import jax
from flax import struct
from jax import Array

from suffice.actions import no_action
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import ForeignEncoder
from suffice.encoders.plain import Truth
from suffice.envs.base import Env, stack_labels
from suffice.envs.host import AnyEnv
from suffice.policy import Policy, TimeStep, plans
from suffice.spaces import Spec


class EncodedEnv(struct.PyTreeNode):
    """`env`, with z as its observation."""

    env: Env
    encoder: Encoder

    @property
    def spec(self) -> Spec:
        return encoded_spec(self.encoder, self.env.spec)

    def reset(self, key: Array) -> tuple[tuple[Any, Any], TimeStep]:
        env_key, encoder_key = jax.random.split(key)
        state, timestep = self.env.reset(env_key)
        action = no_action(self.spec.actions)
        carry, timestep = encode_step(self.encoder, self.encoder.start(), timestep, action, encoder_key)
        return (state, carry), timestep

    def step(self, state: tuple[Any, Any], action: Array, key: Array) -> tuple[tuple[Any, Any], TimeStep]:
        env_key, encoder_key = jax.random.split(key)
        inner, timestep = self.env.step(state[0], action, env_key)
        carry, timestep = encode_step(self.encoder, state[1], timestep, action, encoder_key)
        return (inner, carry), timestep


class EncodedPolicy(struct.PyTreeNode):
    """A policy that was learned on z, acting in the world itself."""

    encoder: Encoder
    policy: Policy
    spec: Spec = struct.field(pytree_node=False)

    @property
    def plans(self) -> bool:
        return plans(self.policy)

    def start(self) -> tuple[Any, Any, Array]:
        return self.encoder.start(), self.policy.start(), no_action(self.spec.actions)

    def act(self, carry: tuple[Any, Any, Array], timestep: TimeStep, key: Array) -> tuple[Any, Array]:
        encoder_carry, policy_carry, action = carry
        encoder_key, policy_key = jax.random.split(key)
        encoder_carry, timestep = encode_step(self.encoder, encoder_carry, timestep, action, encoder_key)
        policy_carry, action = self.policy.act(policy_carry, timestep, policy_key)
        return (encoder_carry, policy_carry, action), action

    def check(self, spec: Spec) -> None:
        self.encoder.check(spec)
        self.policy.check(encoded_spec(self.encoder, spec))

    def hosted(self, env: AnyEnv) -> tuple[AnyEnv, Policy]:
        from suffice.encoders.hosted import encoded

        return (
            (encoded(env, self.encoder), self.policy)
            if isinstance(self.encoder, ForeignEncoder)
            else (env, self)
        )


def encoded_spec(encoder: Encoder, spec: Spec) -> Spec:
    return spec.model_copy(update={"observations": encoder.features})


# At a GPU's default precision, z would depend in its fourth digit on how many are encoded at once.
@jax.default_matmul_precision("highest")
def encode_step(
    encoder: Encoder, carry: Any, timestep: TimeStep, action: Array, key: Array
) -> tuple[Any, TimeStep]:
    seen = stack_labels(encoder.spec, timestep)[0] if isinstance(encoder, Truth) else timestep.observation
    if seen.dtype == "uint8":
        # A loop makes XLA draw the picture once. Fused into the network, drawing doubles the cost of a step.
        seen = jax.lax.fori_loop(0, 2, lambda _, pixels: ~pixels, seen)
    carry, z = encoder.step(carry, seen, action, timestep.reward, key)
    return carry, timestep._replace(observation=z)
