"""What needs no labels: the three informations of a frozen representation, and reward and action probes."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.analysis.audit.subject import Subject
from suffice.analysis.decoders import HIDDEN, commonest_share, r_squared
from suffice.analysis.heads import Whitening, fit_heads
from suffice.data.episodes import SPLITS
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.estimators import action_surprise, info_nce
from suffice.policy import action_features
from suffice.results import Row, measured
from suffice.spaces import Actions, Discrete

_STEPS, _BATCH, _WIDTH, _RANK = 1500, 128, 128, 32
_NEGATIVES, _MOST_SCORED = 4096, 4 * 4096


class _Batch(NamedTuple):
    now: Any
    action: Any
    reward: Any
    later: Any
    real: Any


class _Critic(nn.Module):
    """[batch, batch]: the scores of each source with each outcome."""

    @nn.compact
    def __call__(self, sources: Array, outcomes: Array) -> Array:
        return MLP((_WIDTH,), _RANK)(sources) @ MLP((_WIDTH,), _RANK)(outcomes).T


class _Heads(nn.Module):
    actions: Actions

    def setup(self) -> None:
        self.forward, self.state = _Critic(), _Critic()
        self.inverse = MLP((_WIDTH, HIDDEN[1]), self.actions.parameters)
        self.policy, self.reward = MLP(HIDDEN[:1], self.actions.parameters), MLP(HIDDEN, 1)

    def __call__(self, whitening: Whitening, batch: _Batch) -> Metrics:
        return self.examine(whitening, batch)[0]

    def examine(self, whitening: Whitening, batch: _Batch) -> tuple[Metrics, dict[str, Array]]:
        """Each head's loss, and the readings of those that have any."""
        now, later, real = whitening(batch.now), whitening(batch.later), batch.real
        action = action_features(self.actions, batch.action)
        readings = {
            "inverse": self.inverse(jnp.concatenate([now, later - now], -1)),
            "policy": self.policy(now),
            "reward": self.reward(jnp.concatenate([now, action, later], -1))[:, 0],
        }
        losses = {
            "forward": info_nce(self.forward(jnp.concatenate([now, action], -1), later), real)[0],
            "state": info_nce(self.state(now, later), real)[0],
            "reward": masked_mean((readings["reward"] - batch.reward) ** 2, real),
        }
        for name in ("inverse", "policy"):
            losses[name] = masked_mean(action_surprise(self.actions, readings[name], action), real)
        return losses, readings | {"action": action}


def transition_rows(subject: Subject) -> list[Row]:
    data, features, sources = subject.data, subject.features, subject.sources
    train, validation, test = map(subject.steps_in, SPLITS)
    rewards = (data.rewards - data.rewards[train].mean()) / (data.rewards[train].std() or 1)

    def batch_of(steps: np.ndarray, real: int | None = None) -> _Batch:
        rows, is_real = sources[steps], np.arange(len(steps)) < (real or len(steps))
        return _Batch(features[rows], data.actions[steps], rewards[steps], features[rows + 1], is_real)

    actions = data.spec.actions
    fitted = fit_heads(
        _Heads(actions),
        subject.whitening,
        batch_of,
        train,
        validation,
        subject.seed,
        steps=_STEPS,
        batch=_BATCH,
    )
    # Far more negatives than in training, since InfoNCE falls short well before it nears ln(batch).
    test = seeds.generator(subject.seed, "negatives").permutation(test)[:_MOST_SCORED]
    groups = np.array_split(test, -(-len(test) // _NEGATIVES))
    losses, readings = zip(
        *jax.device_get(
            [fitted.apply("examine", batch_of(np.resize(own, _NEGATIVES), len(own))) for own in groups]
        ),
        strict=True,
    )
    loss = {name: float(np.mean([own[name] for own in losses])) for name in losses[0]}
    read = {
        name: np.concatenate([own[name][: len(group)] for own, group in zip(readings, groups, strict=True)])
        for name in readings[0]
    }
    ceiling = float(np.mean([math.log(len(own)) for own in groups]))
    information = [
        *(("bound", name, ceiling - loss[name]) for name in ("forward", "state")),
        *(("ceiling", name, ceiling) for name in ("forward", "state")),
        ("estimate", "inverse", loss["policy"] - loss["inverse"]),
        *([("ceiling", "inverse", math.log(actions.count))] if isinstance(actions, Discrete) else []),
    ]
    rows = [measured(f"frozen_{kind}", value, target=name, unit="nats") for kind, name, value in information]
    rows.append(measured("reward_r2", r_squared(rewards[test], read["reward"])))
    for name, target in (("policy", "z"), ("inverse", "z, z'")):
        if isinstance(actions, Discrete):
            rows.append(
                measured(
                    "action_accuracy", (read[name].argmax(1) == data.actions[test]).mean(), target=target
                )
            )
        else:
            rows.append(
                measured("action_r2", r_squared(read["action"], read[name][:, : actions.size]), target=target)
            )
    if isinstance(actions, Discrete):
        rows.append(measured("action_accuracy", commonest_share(data.actions[test]), target="chance"))
    return rows
