"""From an objective, or the name of one of the four references, to a frozen encoder."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from suffice import registry
from suffice.data.episodes import A_DATASET, Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.model import Model
from suffice.encoders.neural import NeuralEncoder, Record, observation_scaling, untrained
from suffice.encoders.plain import PLAIN
from suffice.encoders.read_outs import ReadOut, StateSpace
from suffice.errors import SufficeError, expect, unknown
from suffice.objectives.base import Objective, parse_objective
from suffice.objectives.state_space import distil, elbo_index, fit_model
from suffice.objectives.supervised import Supervised
from suffice.objectives.trainer import optimise
from suffice.objectives.training import Training
from suffice.results import Results


def train(
    objective: Objective | str,
    data: Episodes,
    *,
    seed: int = 0,
    start: NeuralEncoder | ReadOut | None = None,
    frozen: Collection[str] = (),
    model: Model | None = None,
    **settings: Any,
) -> Encoder:
    """Train an encoder on the dataset's training split, and freeze it.

    `objective` may be text, such as "forward + 0.5*inverse(k=3)", or a reference: "truth", "supervised",
    "random" or "raw". `settings` are the fields of `Training`. `start` is an encoder to go on from (with its
    heads, under the same objective), and `frozen` names the parts to hold still: "encoder", "heads".

    Under an ELBO the result is the model's distilled filter, whose `read_out` gives the others. With
    `model`, that state-space model is held still, and only the posterior trains.
    """
    expect(data, Episodes, A_DATASET)
    chosen = resolve(objective)
    start = _network_of(start, chosen)
    expect(model, Model | None, "a state-space model, such as an encoder's .model")
    training, frozen = Training(**settings), [frozen] if isinstance(frozen, str) else frozen
    provenance = {"seed": int(seed), "data": data.fingerprint}
    if isinstance(chosen, Objective) and elbo_index(chosen) is not None:
        inferrer, record = fit_model(chosen, data, training, seed, start=start, frozen=frozen, model=model)
        record = replace(record, origin=record.origin | provenance)
        return _checked(StateSpace(inferrer, distil(inferrer, data, training, seed), record).default)
    if model is not None:
        raise SufficeError("Only the objectives filter and smoother take a model. Leave it out.")
    if isinstance(chosen, Objective):
        encoder, record = optimise(chosen, data, training, seed, start, frozen)
    elif chosen == "supervised":
        encoder, record = _supervised(data, training, seed, start, frozen)
    elif chosen == "random":
        encoder = untrained(data.spec, observation_scaling(data), training, seed)
        record = Record("random", {}, {}, Results(()))
    else:
        plain = PLAIN[chosen](data.spec)
        plain.check(data.spec)
        return plain
    return _checked(
        encoder.replace(spec=data.spec, record=replace(record, origin=record.origin | provenance))
    )


def _network_of(start: Any, objective: Objective | str) -> NeuralEncoder | None:
    """An ELBO goes on from a model's own reader; any other objective from the encoder as it is used."""
    if isinstance(start, ReadOut):
        start = start.inner if elbo_index(objective) is None else start.source.reader
    expect(start, NeuralEncoder | None, "a trained encoder to start from")
    return start


def _checked(encoder: Encoder) -> Encoder:
    if encoder.log.rows and encoder.log.final("active_dimensions") < 0.5:
        warnings.warn(
            f"The {encoder.name} encoder collapsed: on held-out episodes z does not depend on the "
            "observation. Raise steps, or lower learning_rate or the bottleneck if it has one.",
            stacklevel=3,
        )
    return encoder


def _supervised(
    data: Episodes, training: Training, seed: int, start: NeuralEncoder | None, frozen: Collection[str]
) -> tuple[NeuralEncoder, Record]:
    """As the ceiling of what can be seen, it has no bottleneck, and room in z for every label."""
    data.spec.require_labels("The supervised reference")
    if not data.visible[data.rows_in("train")].any():
        raise SufficeError(
            "The supervised reference needs labels, and all are masked in the training episodes."
        )
    training, needed = training.changed(bottleneck=0), sum(label.size for label in data.spec.labels)
    if start is None and training.latent < needed:
        training = training.changed(latent=needed)
    return optimise(
        Supervised(labels=data.spec.labels), data, training, seed, start, frozen, with_answers=True
    )


def resolve(objective: Objective | str, also: Collection[str] = ()) -> Objective | str:
    """An objective, or the name of a reference or of one of `also`."""
    others = (*registry.REFERENCES, *also)
    if not isinstance(objective, str):
        made: Objective = registry.build("objective", objective)
        expect(made, Objective, "an objective, such as Forward() or its name")
        return made
    if objective in others:
        return objective
    if objective.replace("-", "_").isidentifier() and objective not in registry.names("objective"):
        raise unknown("objective", objective, (*registry.names("objective"), *others))
    return parse_objective(objective)
