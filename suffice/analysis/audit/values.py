"""The value probe: fit Q* from z, and see what acting greedily on that fit loses."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice.analysis.probes.decoders import HIDDEN, r_squared
from suffice.analysis.probes.heads import Fitted, Whitening, fit_heads, in_chunks
from suffice.analysis.probes.subject import Subject
from suffice.data.episodes import SPLITS, Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.hosted import encoded
from suffice.encoders.networks import MLP
from suffice.envs.host import AnyEnv
from suffice.fitting import Metrics
from suffice.policy import RandomPolicy, TimeStep, check_actions
from suffice.results import Row, mean_and_error, measured
from suffice.rl.critics import Critic, choices
from suffice.rl.returns import final_returns
from suffice.spaces import Actions, Spec

_EPISODES, _STEPS = 200, 1500


class _Heads(nn.Module):
    """Q's mean over actions, and the rest, apart: the gaps that decide an action are tiny beside Q itself."""

    choices: int

    def setup(self) -> None:
        self.level, self.gaps = MLP(HIDDEN[:1], 1), MLP(HIDDEN, self.choices)

    def __call__(self, whitening: Whitening, batch: tuple[Array, Array]) -> Metrics:
        errors = (self.read(whitening, batch[0]) - batch[1]) ** 2
        return {"level": errors[:, 0].mean(), "gaps": errors[:, 1:].mean()}

    def read(self, whitening: Whitening, features: Array) -> Array:
        x = whitening(features)
        return jnp.concatenate([self.level(x), self.gaps(x)], -1)


class _Greedy(struct.PyTreeNode):
    fitted: Fitted
    actions: Actions = struct.field(pytree_node=False)

    def start(self) -> tuple[()]:
        return ()

    def act(self, carry: tuple[()], timestep: TimeStep, key: Array) -> tuple[tuple[()], Array]:
        gaps = self.fitted.apply("read", timestep.observation[None])[0, 1:]
        return carry, choices(self.actions)[gaps.argmax()]

    def check(self, spec: Spec) -> None:
        check_actions(self.actions, spec)


def true_values(critic: Critic, data: Episodes) -> np.ndarray:
    """[observations, choices]."""
    return in_chunks(lambda rows: _values(critic, data.labels[rows]), np.arange(len(data.labels)))


def value_rows(subject: Subject, critic: Critic, q: np.ndarray, env: AnyEnv | None) -> list[Row]:
    """Scores on the test episodes; and, given a world and an encoder that can run in it, real returns."""
    features, seed = subject.features, subject.seed
    train, validation, test = (subject.data.row_of_step[subject.data.steps_in(split)] for split in SPLITS)
    level = q.mean(1, keepdims=True)
    parts = level - level[train].mean(), q - level
    spreads = np.repeat([np.sqrt((own[train] ** 2).mean()) or 1 for own in parts], [1, q.shape[1]]).astype(
        "f"
    )
    targets = np.concatenate(parts, 1) / spreads
    fitted = fit_heads(
        _Heads(q.shape[1]),
        subject.whitening,
        lambda rows: (features[rows], targets[rows]),
        train,
        validation,
        seed,
        title="values",
        steps=_STEPS,
    )
    read = fitted.read(features, test) * spreads
    chosen = q[test, read[:, 1:].argmax(1)]
    rows = [
        measured("value_r2", r_squared(q[test], level[train].mean() + read[:, :1] + read[:, 1:])),
        measured("value_gap", (q[test].max(1) - chosen).mean()),
    ]
    if env is None or not isinstance(subject.encoder, Encoder):
        return rows
    actions = env.spec.actions
    returns = {
        "probe": final_returns(encoded(env, subject.encoder), _Greedy(fitted, actions), _EPISODES, seed),
        "critic": final_returns(env, critic, _EPISODES, seed),
        "uniform": final_returns(env, RandomPolicy(actions), _EPISODES, seed),
    }
    rows += [measured("value_return", own.mean(), target=name) for name, own in returns.items()]
    gain, error = (row.value or 0 for row in mean_and_error("gain", returns["critic"] - returns["uniform"]))
    if gain <= 3 * error:
        return [*rows, Row(metric="value_loss", value=None, status="unreliable")]
    return rows + mean_and_error("value_loss", returns["critic"] - returns["probe"])


@jax.jit
def _values(critic: Critic, labels: Array) -> Array:
    return jax.vmap(critic.values)(labels)
