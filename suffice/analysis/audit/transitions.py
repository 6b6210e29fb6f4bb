"""What needs no labels: the three informations of a frozen representation, and reward and action probes."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.actions import action_features
from suffice.analysis.probes.decoders import HIDDEN, commonest_share, r_squared
from suffice.analysis.probes.heads import Whitening, fit_heads, in_chunks
from suffice.analysis.probes.subject import Subject
from suffice.data.episodes import SPLITS
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics
from suffice.objectives.estimators import action_surprise, closeness, info_nce
from suffice.objectives.trainer import reward_scaling
from suffice.results import Row, clustered_error, measured
from suffice.scaling import scaled
from suffice.spaces import Actions, Discrete

_STEPS, _BATCH, _LEARNING_RATE, _WIDTH, _RANK = 3000, 256, 1.5e-2, 128, 64
_NEGATIVES, _MOST_SCORED = 4096, 16_384
_SMALL = nn.initializers.normal(0.02)
_CONTRASTED = ("forward", "state")


class _Batch(NamedTuple):
    now: Any
    action: Any
    reward: Any
    later: Any


class _Critics(nn.Module):
    """Predictions of the next z's embedding, with the action and without."""

    def setup(self) -> None:
        self.trunk, self.outcome, self.blind = (
            MLP((_WIDTH,), _WIDTH),
            nn.Dense(_RANK, kernel_init=_SMALL),
            nn.Dense(_RANK, kernel_init=_SMALL),
        )
        self.norm = nn.LayerNorm()
        self.informed = MLP((2 * _WIDTH,), _RANK)

    def embedded(self, z: Array) -> Array:
        return self.outcome(self._hidden(z))

    def _hidden(self, z: Array) -> Array:
        """Without the norm, early large scores can kill every unit, and z would seem to hold nothing."""
        return nn.relu(self.norm(self.trunk(z)))

    def __call__(self, now: Array, action: Array, later: Array) -> dict[str, Array]:
        before, after = jnp.split(self._hidden(jnp.concatenate([now, later])), 2)
        blind = self.blind(before)
        return {
            "outcome": self.outcome(after),
            "state": blind,
            "forward": blind + self.informed(jnp.concatenate([before, 4 * action], -1)),
        }


class _Heads(nn.Module):
    actions: Actions

    def setup(self) -> None:
        self.critics, self.inverse = _Critics(), MLP((_WIDTH, HIDDEN[1]), self.actions.parameters)
        self.policy, self.reward = MLP(HIDDEN[:1], self.actions.parameters), MLP(HIDDEN, 1)

    def __call__(self, whitening: Whitening, batch: _Batch) -> Metrics:
        own, real = self._outputs(whitening, batch), jnp.ones(len(batch.now), bool)
        contrasts = [info_nce(closeness(own[name], own["outcome"]), real)[0] for name in _CONTRASTED]
        return {
            "critics": contrasts[0] + contrasts[1],
            "inverse": own["inverse surprise"].mean(),
            "policy": own["policy surprise"].mean(),
            "reward": ((own["reward"] - batch.reward) ** 2).mean(),
        }

    def examine(self, whitening: Whitening, batch: _Batch, negatives: Array) -> dict[str, Array]:
        """Figures for each transition. InfoNCE contrasts each outcome with all of the negatives."""
        own, others = self._outputs(whitening, batch), self.critics.embedded(whitening(negatives))
        for name in _CONTRASTED:
            true = jax.vmap(closeness)(own[name][:, None], own["outcome"][:, None])[:, 0]
            scores = jnp.concatenate([true, closeness(own[name], others)], 1)
            own[name] = nn.log_softmax(scores)[:, 0] + math.log(scores.shape[1])
        return own

    def _outputs(self, whitening: Whitening, batch: _Batch) -> dict[str, Array]:
        now, action, later = (
            whitening(batch.now),
            action_features(self.actions, batch.action),
            whitening(batch.later),
        )
        own = self.critics(now, action, later) | {"action": action, "policy": self.policy(now)}
        own["inverse"] = self.inverse(jnp.concatenate([now, later - now], -1))
        own["reward"] = self.reward(jnp.concatenate([now, action, later], -1))[:, 0]
        return own | {
            f"{name} surprise": action_surprise(self.actions, own[name], action)
            for name in ("inverse", "policy")
        }


def transition_rows(subject: Subject) -> list[Row]:
    data, actions, sources = subject.data, subject.data.spec.actions, subject.data.row_of_step
    train, validation, test = map(data.steps_in, SPLITS)
    rewards = np.asarray(scaled(reward_scaling(data), jnp.asarray(data.rewards)))
    random = seeds.generator(subject.seed, "transitions")

    def batch_of(steps: np.ndarray) -> _Batch:
        now, later = (subject.drawn(sources[steps] + lag, random) for lag in (0, 1))
        return _Batch(now, data.actions[steps], rewards[steps], later)

    fitted = fit_heads(
        _Heads(actions),
        _hushed(subject),
        batch_of,
        train,
        validation,
        subject.seed,
        title="transitions",
        steps=_STEPS,
        batch=_BATCH,
        learning_rate=_LEARNING_RATE,
    )
    # InfoNCE falls short well before it nears its ceiling, so it is scored on far more negatives than it
    # trained with. They come from every episode, since the few test episodes can miss much of the marginal.
    test, count = random.permutation(test)[:_MOST_SCORED], min(_NEGATIVES, data.steps)

    def examined(steps: np.ndarray) -> Any:
        batch = batch_of(steps)
        return fitted.apply(
            "examine", batch, subject.features[random.choice(sources, count, replace=False) + 1]
        )

    own = in_chunks(examined, test)
    own["estimate"], episodes = (
        own["policy surprise"] - own["inverse surprise"],
        data.episode_of_row[sources[test]],
    )
    ceilings = dict.fromkeys(_CONTRASTED, math.log(count + 1))
    ceilings |= {"inverse": math.log(actions.count)} if isinstance(actions, Discrete) else {}
    information = [("ceiling", name, ceiling) for name, ceiling in ceilings.items()]
    for kind, name, terms in (
        *(("bound", name, own[name]) for name in _CONTRASTED),
        ("estimate", "inverse", own["estimate"]),
    ):
        information += [(kind, name, terms.mean()), ("error", name, clustered_error(terms, episodes))]
    rows = [measured(f"frozen_{kind}", value, target=name, unit="nats") for kind, name, value in information]
    rows.append(measured("reward_r2", r_squared(rewards[test], own["reward"])))
    readings, taken = {"z": own["policy"], "z, z'": own["inverse"]}, data.actions[test]
    if isinstance(actions, Discrete):
        scores = {name: (read.argmax(1) == taken).mean() for name, read in readings.items()}
        metric, scores = "action_accuracy", scores | {"chance": commonest_share(taken)}
    else:
        metric, scores = (
            "action_r2",
            {name: r_squared(own["action"], read[:, : actions.size]) for name, read in readings.items()},
        )
    return rows + [measured(metric, value, target=name) for name, value in scores.items()]


def _hushed(subject: Subject) -> Whitening:
    """Whitening that turns down the directions in which a noisy z is mostly noise. It loses nothing."""
    whitening = subject.whitening
    if subject.mean is None or whitening.matrix is None:
        return whitening
    means = np.asarray(whitening(jnp.asarray(subject.mean.features[:: len(subject.features) // 10_000 + 1])))
    signal, axes = np.linalg.eigh(means.T @ means / len(means))
    gains = np.sqrt(signal.clip(1e-2, 1))
    reach = np.maximum(-whitening.low, whitening.high).max() * np.ones_like(gains)
    return whitening.replace(matrix=whitening.matrix @ (axes * gains), low=-reach, high=reach)
