"""From an objective, or the name of one of the four references, to a frozen encoder."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from suffice import registry
from suffice.data.episodes import A_DATASET, Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.neural import NeuralEncoder, Record, untrained
from suffice.encoders.plain import PLAIN
from suffice.errors import expect, unknown
from suffice.objectives.base import Objective, parse_objective
from suffice.objectives.supervised import Supervised, labels_as_actions
from suffice.objectives.trainer import Training, optimise
from suffice.results import Results


def train(
    objective: Objective | str,
    data: Episodes,
    *,
    seed: int = 0,
    start: NeuralEncoder | None = None,
    frozen: Collection[str] = (),
    **settings: Any,
) -> Encoder:
    """Train an encoder on the dataset's training split, and freeze it.

    `objective` may be text, such as "forward + 0.5*inverse(k=3)", or a reference: "truth", "supervised",
    "random" or "raw". `settings` are the fields of `Training`. `start` is an encoder to go on from (with its
    heads, under the same objective), and `frozen` names the parts to hold still: "encoder", "heads".
    """
    expect(data, Episodes, A_DATASET)
    expect(start, NeuralEncoder | None, "a trained encoder to start from")
    training, frozen = Training(**settings), [frozen] if isinstance(frozen, str) else frozen
    chosen = resolve(objective)
    if isinstance(chosen, Objective):
        encoder, record = optimise(chosen, data, training, seed, start, frozen)
    elif chosen == "supervised":
        encoder, record = _supervised(data, training, seed, start, frozen)
    elif chosen == "random":
        encoder, record = untrained(data, training, seed), Record("random", {}, {}, Results(()))
    else:
        plain = PLAIN[chosen](data.spec)
        plain.check(data.spec)
        return plain
    origin = record.origin | {"seed": int(seed), "data": data.fingerprint}
    encoder = encoder.replace(spec=data.spec, record=replace(record, origin=origin))
    if encoder.log.rows and encoder.log.final("active_dimensions") < 0.5:
        warnings.warn(
            f"The {encoder.name} encoder collapsed: on held-out episodes z does not depend on the "
            "observation. Lower bottleneck or learning_rate, or raise steps.",
            stacklevel=2,
        )
    return encoder


def _supervised(
    data: Episodes, training: Training, seed: int, start: NeuralEncoder | None, frozen: Collection[str]
) -> tuple[NeuralEncoder, Record]:
    """As the ceiling of what can be seen, it has no bottleneck, and room in z for every label."""
    training, needed = training.changed(bottleneck=0), sum(label.size for label in data.spec.labels)
    if start is None and training.latent < needed:
        training = training.changed(latent=needed)
    return optimise(
        Supervised(labels=data.spec.labels), labels_as_actions(data), training, seed, start, frozen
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
