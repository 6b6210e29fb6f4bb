"""From an ELBO to a frozen state-space model, and the recurrent filter distilled from it."""

import warnings
from collections.abc import Collection
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.dreams import dream
from suffice.encoders.emissions import Levels, positive
from suffice.encoders.inferred import Inferrer
from suffice.encoders.model import Model, levels_in, unlisted
from suffice.encoders.neural import NeuralEncoder, Record
from suffice.errors import SufficeError
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective, Sum, head_name
from suffice.objectives.elbo import Elbo
from suffice.objectives.trainer import optimise
from suffice.objectives.training import Training
from suffice.spaces import Spec

MEMORY = 32
_IDLE, _WARM_UP = 0.1, 0.3


def elbo_index(objective: Objective | str) -> int | None:
    """Which term of an objective is its ELBO, if it has one."""
    terms = objective.as_sum().terms if isinstance(objective, Objective) else ()
    found = [index for index, (_, term) in enumerate(terms) if isinstance(term, Elbo)]
    if len(found) > 1:
        raise SufficeError("An objective can hold one state-space model. Train each on its own.")
    return found[0] if found else None


def fit_model(
    objective: Objective,
    data: Episodes,
    training: Training,
    seed: int,
    *,
    start: NeuralEncoder | None = None,
    frozen: Collection[str] = (),
    model: Model | None = None,
) -> tuple[Inferrer, Record]:
    """Under the one trainer, with a recurrent reader and no bottleneck. A given `model` is held still.

    A new model can turn deterministic before its posterior has learned to help it, and then stays so. Where
    the posterior carries under 0.1 nat a step, it is trained again with a warm-up, and the better is kept.
    """
    index = elbo_index(objective)
    assert index is not None
    terms = list(objective.as_sum().terms)
    weight, elbo = terms[index]
    assert isinstance(elbo, Elbo)
    if model is not None:
        model.check(data)
        elbo = elbo.changed(size=model.size, hidden=model.hidden, levels=model.levels)
    elbo = elbo.changed(levels=_levels(elbo, data, start, frozen))
    training = training.changed(bottleneck=0, **({} if start or training.memory else {"memory": MEMORY}))
    if start is not None and not start.memory:
        raise SufficeError("A state-space model can start only from a recurrent encoder. Leave out start.")
    held = {} if model is None else {head_name(index, "model"): {"weights": model.params}}

    def attempt(own: Elbo) -> tuple[NeuralEncoder, Record]:
        terms[index] = weight, own
        reader, record = optimise(Sum(terms=tuple(terms)), data, training, seed, start, frozen, held=held)
        return reader, replace(record, origin=record.origin | {"warm_up": own.warm_up})

    reader, record = attempt(elbo)
    carried = record.log.final("posterior_kl", elbo.name) / (data.lengths.mean() + 1)
    if carried < _IDLE and start is None and model is None and not elbo.warm_up:
        second = attempt(elbo.changed(warm_up=_WARM_UP))
        reader, record = min((reader, record), second, key=lambda own: own[1].log.final("held_out_loss"))
    model_weights, posterior_weights = (
        record.heads[head_name(index, name)]["weights"] for name in ("model", "posterior")
    )
    posterior = elbo.posterior(reader.latent, posterior_weights)
    return Inferrer(reader, posterior, elbo.model(data.spec, model_weights)), record


def _levels(elbo: Elbo, data: Episodes, start: NeuralEncoder | None, frozen: Collection[str]) -> Levels:
    """They shape the emissions, so a warm start keeps its model only if it can keep its levels."""
    if elbo.levels:
        if fault := unlisted(elbo.levels, data):
            raise SufficeError(f"{fault} Leave out levels, and they are found in the data.")
        return elbo.levels
    terms = start.record.origin.get("objective", ()) if start and start.record else ()
    for earlier in (term["levels"] for _, term in terms if term.get("levels")):
        if not (fault := unlisted(earlier, data)):
            return earlier
        if "heads" in frozen:
            raise SufficeError(f"{fault} So it cannot be held still here.")
        warnings.warn(f"{fault} So the model and the posterior start again from new weights.", stacklevel=4)
    return levels_in(data)


class _Belief(Objective):
    """The likelihood of a model's latent under a Gaussian read from z.

    On the model's own dreams, the best such Gaussian has the mean and variance of its exact Bayes filter,
    which is what a particle filter approaches.
    """

    reads_episodes = True

    @property
    def name(self) -> str:
        return "a distilled filter"

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"belief": nn.Dense(2 * len(spec.labels))}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        mean, raw = jnp.split(heads["belief"](z), 2, -1)
        surprise = -jax.scipy.stats.norm.logpdf(window.answers.values, mean, positive(raw)).sum(-1)
        return masked_mean(surprise, window.real), {}


def distil(inferrer: Inferrer, data: Episodes, training: Training, seed: int) -> NeuralEncoder:
    """A recurrent filter for the model, on the reader's architecture. The posterior takes no part."""
    settings = training.changed(**inferrer.reader.architecture.shape, bottleneck=0).halved()
    encoder, _ = optimise(_Belief(), dream(inferrer.model, data, seed), settings, seed, with_answers=True)
    return encoder.replace(spec=data.spec)
