"""The one trainer: any objective and a dataset in, a frozen encoder out."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from suffice import progress, registry, seeds
from suffice.data.episodes import Episodes, Split
from suffice.data.windows import Answers, WindowSampler
from suffice.encoders.neural import (
    Architecture,
    NeuralEncoder,
    Record,
    observation_scaling,
    untrained,
)
from suffice.encoders.targets import label_targets
from suffice.errors import SufficeError, unknown
from suffice.fitting import Checkpoint, Metrics, Params, fit, require_finite
from suffice.objectives.base import BoundHeads, Objective, Sum
from suffice.objectives.excerpts import on_episodes
from suffice.objectives.loss import StepLoss
from suffice.objectives.training import Training
from suffice.results import Results, Row, labelled, measured
from suffice.scaling import Scaling, fit_scaling

_CHECKPOINTS, _STEPS_BETWEEN, _HELD_OUT_BATCHES = 20, 50, 4
_PARTS = ("encoder", "heads")


def reward_scaling(data: Episodes) -> Scaling:
    return fit_scaling(data.rewards[:, None], data.steps_in("train"))


def optimise(
    objective: Objective,
    data: Episodes,
    settings: Training,
    seed: int,
    start: NeuralEncoder | None = None,
    frozen: Collection[str] = (),
    *,
    held: Params = None,
    with_answers: bool = False,
) -> tuple[NeuralEncoder, Record]:
    """Train on the training split, logging figures on the validation split. See `suffice.train`.

    `held` gives heads whose weights are fixed. Windows hold labels only `with_answers`.
    """
    total, held = objective.as_sum(), held or {}
    for _, term in total.terms:
        if term.needs_rewards:
            data.require_endings(f"The objective {term.name}")
        if term.needs_rewards and not np.ptp(data.rewards):
            raise SufficeError(f"The objective {term.name} needs rewards, and this dataset's never vary.")
    encoder = _starting_point(data, settings, seed, start, frozen)
    settings = settings.changed(steps=settings.changed(memory=encoder.memory).budget)
    sample = _sampler(data, "train", total, encoder, settings, with_answers)
    origin = {
        "objective": registry.describe(total)["terms"],
        "settings": settings.model_dump(mode="json", exclude=set(Architecture.model_fields)),
        "start": start and start.record and start.record.origin,
    }

    applied = on_episodes(total, settings.batch) if encoder.memory else total
    loss = StepLoss(BoundHeads(applied, data.spec, encoder.latent), frozenset(frozen))
    earlier = start.record if start and start.spec.actions == data.spec.actions else None
    if earlier and earlier.origin.get("objective") == origin["objective"]:
        heads = earlier.heads
    else:
        heads = loss.heads.initial(sample(seeds.generator(seed, "example")), seeds.key(seed, "head weights"))
    given = jax.device_put((encoder.replace(params=None), held, settings.bottleneck))
    batches = _held_out(_sampler(data, "validation", total, encoder, settings, with_answers), given, seed)
    checkpoints = fit(
        loss,
        {"encoder": encoder.params, "heads": {name: own for name, own in heads.items() if name not in held}},
        given,
        sample,
        steps=settings.budget,
        learning_rate=settings.learning_rate,
        seed=seed,
        checkpoints=int(np.clip(settings.budget // _STEPS_BETWEEN, 1, _CHECKPOINTS)),
        average_rate=settings.target_rate if any(term.uses_target for _, term in total.terms) else None,
        clip=encoder.memory > 0,
    )
    rows: list[Row] = []
    with progress.track(f"training {total.name}", settings.budget) as report:
        for checkpoint in checkpoints:
            figures = _held_out_figures(loss, checkpoint, batches, seed)
            latest = [_row(name, value, checkpoint.step) for name, value in figures.items()]
            rows += [measured("training_loss", checkpoint.loss, step=checkpoint.step), *latest]
            report(checkpoint.step, f"loss {checkpoint.loss:.4g}, held out {figures['loss']:.4g}")
    rows += [replace(row, step=None) for row in latest]

    log = Results(labelled(rows, seed, representation=total.name))
    params = jax.device_get(checkpoint.params)
    return encoder.replace(params=params["encoder"]), Record(total.name, origin, params["heads"] | held, log)


def _sampler(
    data: Episodes, split: Split, total: Sum, encoder: NeuralEncoder, settings: Training, with_answers: bool
) -> WindowSampler:
    episodes = settings.episodes or (8 if data.spec.observations.has_pixels else 32)
    return WindowSampler(
        data,
        split,
        steps=total.window,
        batch=episodes if encoder.memory else settings.batch,
        history=encoder.frames - 1,
        whole=encoder.memory > 0,
        answers=Answers(label_targets(data).values, data.visible) if with_answers else None,
        scaling=jax.device_put({"observations": encoder.scaling, "rewards": reward_scaling(data)}),
    )


def _starting_point(
    data: Episodes, settings: Training, seed: int, start: NeuralEncoder | None, frozen: Collection[str]
) -> NeuralEncoder:
    for part in frozen:
        if part not in _PARTS:
            raise unknown("part to freeze", part, _PARTS)
    if start is None:
        return untrained(data.spec, observation_scaling(data), settings, seed).replace(
            noisy=settings.bottleneck > 0
        )
    start.check(data.spec)
    if fixed := settings.model_fields_set & Architecture.model_fields.keys():
        raise SufficeError(f"A warm start keeps its architecture. Leave out {', '.join(sorted(fixed))}.")
    return start.bare().replace(noisy=start.noisy if "encoder" in frozen else settings.bottleneck > 0)


def _held_out(sample: WindowSampler, given: Any, seed: int) -> list[Any]:
    return [(given, sample(seeds.generator(seed, "held out", index))) for index in range(_HELD_OUT_BATCHES)]


def _held_out_figures(loss: StepLoss, at: Checkpoint, batches: list[Any], seed: int) -> dict[str, float]:
    results = [
        jax.device_get(
            _evaluate(loss, at.params, at.average, *batch, seeds.key(seed, f"held out {index}"), 1.0)
        )
        for index, batch in enumerate(batches)
    ]
    figures = {name: np.mean([result[name] for result in results], keepdims=True) for name in results[0]}
    require_finite(figures, np.array([at.step]), seed)
    return {name: value.item() for name, value in figures.items()}


def _row(name: str, value: float, step: int) -> Row:
    term, _, figure = name.rpartition("/")
    unit = "nats" if figure.startswith("information") or figure.endswith("_kl") else ""
    return measured("held_out_loss" if figure == "loss" else figure, value, step=step, target=term, unit=unit)


@jax.jit(static_argnames="loss")
def _evaluate(loss: StepLoss, *arguments: Any) -> Metrics:
    value, metrics = loss(*arguments)
    return {**metrics, "loss": value}
