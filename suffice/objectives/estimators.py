"""Estimators as pure functions of arrays. Every result is in nats."""

import jax
import jax.numpy as jnp
from jax import Array

from suffice.fitting import Metrics, masked_mean
from suffice.spaces import Actions, Discrete

_LOG_SD_RANGE = (-3.0, 1.0)


def info_nce(scores: Array, mask: Array) -> tuple[Array, Metrics]:
    """InfoNCE (van den Oord et al. 2018): loss = -mean_i log softmax_j(scores[i, j])[i].

    `scores[i, j]` rates x_i with y_j; pairs where `mask` is False take no part. With B pairs,
    ln B - loss bounds I(X; Y) from below. It cannot pass ln B, so near that ceiling it says little.
    """
    usable = mask[None, :] | jnp.eye(len(mask), dtype=bool)
    loss = masked_mean(jax.nn.logsumexp(jnp.where(usable, scores, -jnp.inf), 1) - jnp.diagonal(scores), mask)
    ceiling = jnp.log(jnp.maximum(mask.sum(), 1))
    return loss, {"information_bound": ceiling - loss, "information_ceiling": ceiling}


def closeness(predictions: Array, outcomes: Array) -> Array:
    """-|prediction_i - outcome_j|² / 2, up to a constant for each i: [batch, batch]."""
    return predictions @ outcomes.T - 0.5 * (outcomes**2).sum(-1)[None, :]


def action_surprise(actions: Actions, outputs: Array, features: Array) -> Array:
    """-log p(action), from `actions.parameters` outputs and the action's features."""
    return (categorical_surprise if isinstance(actions, Discrete) else gaussian_surprise)(outputs, features)


def categorical_surprise(logits: Array, one_hot: Array) -> Array:
    """-log p(class), over the last axis."""
    return -(one_hot * jax.nn.log_softmax(logits)).sum(-1)


def gaussian_surprise(outputs: Array, values: Array) -> Array:
    """-log N(values; mean, sd²), over the last axis; `outputs` holds the means, then the raw log sds.

    The sd is kept above 0.05, or a deterministic world would drive the loss to minus infinity.
    """
    mean, raw = jnp.split(outputs, 2, -1)
    low, high = _LOG_SD_RANGE
    return -jax.scipy.stats.norm.logpdf(values, mean, jnp.exp(low + (high - low) * jax.nn.sigmoid(raw))).sum(
        -1
    )
