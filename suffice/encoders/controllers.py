"""Stochastic finite-state controllers (Aberdeen and Baxter, 2002), and their memory as an encoder.

From node g and observation y, a controller draws its next node h ~ ω(· | g, y), then an action
u ~ μ(· | h, y). It starts in node 0.
"""

from abc import abstractmethod
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from scipy.special import softmax

from suffice.actions import from_unit, no_action
from suffice.encoders.base import Encoder
from suffice.encoders.networks import MLP
from suffice.fitting import Params
from suffice.policy import TimeStep
from suffice.scaling import Scaling, scaled
from suffice.spaces import Discrete, Observations, Spec

Part = Literal["nodes", "actions"]
"""ω and μ."""
PARTS: tuple[Part, Part] = ("nodes", "actions")
_LEAST_SPREAD, _SHARPENING = 0.02, 1e6


class Decision(NamedTuple):
    """One step of a controller. A memory is a distribution over nodes: one-hot, unless it is `expected`."""

    before: Array
    memory: Array
    choice: Array
    """The action. A continuous one is in units of its range, and not yet clipped."""


class Controller(struct.PyTreeNode):
    """A Policy. Subclasses say how the logits follow from a node and an observation."""

    spec: Spec = struct.field(pytree_node=False)
    params: Params
    allowed: dict[Part, Any]
    """Booleans that mask the logits. A sparse controller forbids most successors for good."""
    expected: bool = struct.field(pytree_node=False, default=False, kw_only=True)
    """Whether it keeps the distribution over nodes in place of a draw. That is another policy."""

    @abstractmethod
    def outputs(self, part: Part, node: Array, observation: Array) -> Array:
        """Masked logits, or for continuous actions the means and then the raw spreads."""

    @abstractmethod
    def rounded(self) -> Controller:
        """The controller that always takes this one's likeliest node, and its likeliest discrete action."""

    @property
    def nodes(self) -> int:
        return len(self.allowed["nodes"])

    def start(self) -> Decision:
        first = jax.nn.one_hot(0, self.nodes)
        return Decision(first, first, no_action(self.spec.actions))

    def act(self, carry: Decision, timestep: TimeStep, key: Array) -> tuple[Decision, Array]:
        actions, (memory_key, node_key, action_key) = self.spec.actions, jax.random.split(key, 3)
        memory = self.remember(carry.memory, timestep.observation, memory_key)
        node = _draw(memory, node_key) if self.expected else memory.argmax()
        outputs = self.outputs("actions", node, timestep.observation)
        if isinstance(actions, Discrete):
            action = choice = _draw(jax.nn.softmax(outputs), action_key)
        else:
            mean, spread = _gaussian(outputs)
            choice = mean + spread * jax.random.normal(action_key, mean.shape)
            action = from_unit(actions, choice.clip(-1, 1))
        return Decision(carry.memory, memory, choice), action

    def check(self, spec: Spec) -> None:
        self.spec.require_same_interface(spec, "controller")

    def remember(self, memory: Array, observation: Array, key: Array) -> Array:
        if self.expected:
            return self.spread(memory, observation)
        chances = jax.nn.softmax(self.outputs("nodes", memory.argmax(), observation))
        return jax.nn.one_hot(_draw(chances, key), self.nodes)

    def spread(self, memory: Array, observation: Array) -> Array:
        """The next distribution over nodes: Σ_g memory(g) ω(· | g, y)."""
        logits = jax.vmap(lambda node: self.outputs("nodes", node, observation))(jnp.arange(self.nodes))
        return (memory[:, None] * jax.nn.softmax(logits)).sum(0)

    def log_move(self, node: Array, observation: Array, following: Array) -> Array:
        """log ω(following | node, y)."""
        return jax.nn.log_softmax(self.outputs("nodes", node, observation))[following]

    def log_choice(self, node: Array, observation: Array, choice: Array) -> Array:
        """log μ(choice | node, y)."""
        outputs = self.outputs("actions", node, observation)
        if isinstance(self.spec.actions, Discrete):
            return jax.nn.log_softmax(outputs)[choice]
        return jax.scipy.stats.norm.logpdf(choice, *_gaussian(outputs)).sum()


class Tables(Controller):
    """For one-hot observations. Each part's logits are [nodes, observations + 1, nodes or actions].

    The last observation is the dummy one before the first action, which a world shows as all zeros.
    """

    @classmethod
    def deterministic(cls, spec: Spec, successors: np.ndarray, actions: np.ndarray) -> Tables:
        """From the choice in each row of the two tables, [nodes, observations + 1]."""
        allowed: dict[Part, Any] = {
            "nodes": successors[..., None] == np.arange(len(successors)),
            "actions": actions[..., None] == np.arange(spec.actions.size),
        }
        return cls(spec, {part: np.zeros(own.shape) for part, own in allowed.items()}, allowed)

    def outputs(self, part: Part, node: Array, observation: Array) -> Array:
        row = node, jnp.append(observation, 0.5).argmax()
        return jnp.where(jnp.asarray(self.allowed[part])[row], jnp.asarray(self.params[part])[row], -jnp.inf)

    def chances(self, part: Part) -> np.ndarray:
        """ω or μ, in float64."""
        return softmax(np.where(self.allowed[part], np.asarray(self.params[part], float), -np.inf), axis=-1)

    def rounded(self) -> Tables:
        return self.deterministic(self.spec, *(self.chances(part).argmax(-1) for part in PARTS))


class Neural(Controller):
    """For any observations. Each part is a small network, plus a linear map of the same inputs."""

    scaling: Scaling | None
    hidden: tuple[int, ...] = struct.field(pytree_node=False)

    def outputs(self, part: Part, node: Array, observation: Array) -> Array:
        if part == "nodes" and self.nodes == 1:
            return jnp.zeros(1)
        seen = observation / 255 if observation.dtype == jnp.uint8 else scaled(self.scaling, observation)
        inputs, own = jnp.append(seen.ravel(), jax.nn.one_hot(node, self.nodes)), self.params[part]
        network: Any = MLP(self.hidden, own["linear"].shape[1]).apply({"params": own["network"]}, inputs)
        return jnp.where(jnp.asarray(self.allowed[part])[node], network + inputs @ own["linear"], -jnp.inf)

    def rounded(self) -> Neural:
        params = jax.tree.map(np.array, self.params)
        for part in PARTS if isinstance(self.spec.actions, Discrete) else PARTS[:1]:
            for weights in (
                params[part]["linear"],
                *params[part]["network"][f"Dense_{len(self.hidden)}"].values(),
            ):
                weights *= _SHARPENING
        return self.replace(params=params)


class Memory(Encoder):
    """A controller's node, one-hot, or its distribution over nodes if that is what it keeps.

    A controller does not read its own actions, so its memory means most on data that it collected itself.
    """

    controller: Controller

    @property
    def features(self) -> Observations:
        return Observations(shape=(self.controller.nodes,))

    def start(self) -> Array:
        return self.controller.start().memory

    def step(
        self, carry: Array, observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[Array, Array]:
        memory = self.controller.remember(carry, observation, key)
        return memory, memory

    def mean(self) -> Memory | None:
        if self.controller.expected:
            return None
        return self.replace(controller=self.controller.replace(expected=True))


def stored_controller(controller: Controller) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its part of a manifest, and its weights."""
    manifest = {"spec": controller.spec.model_dump(), "expected": controller.expected, "hidden": None}
    weights = {"params": controller.params, "allowed": controller.allowed}
    if isinstance(controller, Neural):
        return manifest | {"hidden": controller.hidden}, weights | {"scaling": controller.scaling or {}}
    return manifest, weights


def restored_controller(manifest: dict[str, Any], weights: dict[str, Any]) -> Controller:
    common, expected = (Spec(**manifest["spec"]), weights["params"], weights["allowed"]), manifest["expected"]
    if manifest["hidden"] is None:
        return Tables(*common, expected=expected)
    return Neural(*common, weights.get("scaling"), tuple(manifest["hidden"]), expected=expected)


def _draw(chances: Array, key: Array) -> Array:
    """From one uniform number, where `jax.random.categorical` takes one for every class."""
    if len(chances) == 1:
        return jnp.int32(0)
    # Summing by a triangular mask is several times faster on a CPU than `cumsum`.
    reached = jnp.where(np.tri(len(chances), dtype=bool), chances[None], 0).sum(1)
    return (jax.random.uniform(key) * reached[-1] >= reached[:-1]).sum()


def _gaussian(outputs: Array) -> tuple[Array, Array]:
    mean, raw = jnp.split(outputs, 2)
    return mean, jax.nn.softplus(raw) + _LEAST_SPREAD
