"""The one trainer: any objective and a dataset in, a frozen encoder out."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from suffice import progress, registry, seeds
from suffice.data.episodes import Episodes, Split
from suffice.data.windows import Answers, Window, WindowSampler
from suffice.encoders.neural import (
    Architecture,
    NeuralEncoder,
    Record,
    information_cost,
    observation_scaling,
    untrained,
)
from suffice.encoders.targets import label_targets
from suffice.errors import SufficeError, unknown
from suffice.fitting import Checkpoint, Metrics, Params, fit, masked_mean, require_finite
from suffice.objectives.base import BoundHeads, Objective, Sum
from suffice.objectives.excerpts import on_episodes
from suffice.results import Results, Row, measured
from suffice.scaling import Scaling, fit_scaling

_CHECKPOINTS, _STEPS_BETWEEN, _HELD_OUT_BATCHES = 20, 50, 4
_RAMP = (0.2, 0.6)
_PARTS = ("encoder", "heads")


class Training(Architecture):
    steps: PositiveInt | None = None
    """By default 2,000, or 6,000 for a recurrent encoder."""
    batch: int = Field(default=128, ge=2)
    episodes: PositiveInt | None = None
    """Whole episodes that a recurrent encoder reads at each step. By default 32, or 8 of images."""
    learning_rate: PositiveFloat = 3e-3
    bottleneck: NonNegativeFloat = 0.01
    """The price of a nat of I(Z; S), ramped in from 20% to 60% of training. At 0, z has no noise."""
    target_rate: float = Field(default=0.01, gt=0, le=1)
    """How fast the moving average follows, for objectives that use one."""

    @property
    def budget(self) -> int:
        return self.steps or (6000 if self.memory else 2000)

    def halved(self) -> "Training":
        return self.changed(steps=-(-self.budget // 2))

    def budgets(self) -> "Training":
        """Without the architecture, which a warm start takes from its encoder."""
        return Training(**self.model_dump(exclude=set(Architecture.model_fields)))


def head_name(term: int, head: str) -> str:
    """The key of a head's weights in a `Record`."""
    return f"term_{term}_{head}"


@dataclass(frozen=True)
class _Loss:
    """The objective on one encoding of the window, plus the bottleneck."""

    heads: BoundHeads
    frozen: frozenset[str]

    def __call__(
        self,
        params: Params,
        average: Params,
        given: tuple[NeuralEncoder, Params, Array],
        window: Window,
        key: Array,
        done: Array,
    ) -> tuple[Array, Metrics]:
        encoder, held, price = given
        params = {
            part: jax.lax.stop_gradient(own) if part in self.frozen else own for part, own in params.items()
        }
        noise_key, target_key, loss_key = jax.random.split(key, 3)
        online = encoder.replace(params=params["encoder"])
        slow = encoder.replace(params=average["encoder"]) if average else online
        z, mean, log_sd = online.sequences(window, noise_key)
        plain = z, slow.sequences(window, target_key)[0] if average else z
        views = [
            (_viewed(term, online, window, noise_key), _viewed(term, slow, window, target_key))
            if term.augments
            else plain
            for _, term in self.heads.objective.terms
        ]
        views = [(own, jax.lax.stop_gradient(target)) for own, target in views]
        result: Any = self.heads.apply({"params": params["heads"] | held}, views, window, loss_key, done)
        loss, metrics = result
        # A term with a latent of its own counts that one's active dimensions.
        own = [metrics.pop(name) for name in list(metrics) if name.endswith("/active_dimensions")]
        metrics["active_dimensions"] = (
            own[0] if own else _active_dimensions(mean, log_sd, window.real, encoder.noisy)
        )
        if encoder.noisy:
            metrics["bottleneck_kl"] = masked_mean(information_cost(mean, log_sd), window.real)
            loss += (
                price * jnp.interp(done, jnp.array(_RAMP), jnp.array([0.0, 1.0])) * metrics["bottleneck_kl"]
            )
        return loss, metrics


def _viewed(term: Objective, encoder: NeuralEncoder, window: Window, key: Array) -> Array:
    view_key, noise_key = jax.random.split(key)
    frames = term.augment(jnp.concatenate([window.history, window.observations], 1), window, view_key)
    history, observations = jnp.split(frames, [window.history.shape[1]], 1)
    return encoder.sequences(window.replace(history=history, observations=observations), noise_key)[0]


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
    labelled: bool = False,
) -> tuple[NeuralEncoder, Record]:
    """Train on the training split, logging figures on the validation split. See `suffice.train`.

    `held` gives heads whose weights are fixed. Only with `labelled` do windows hold their answers.
    """
    total, held = objective.as_sum(), held or {}
    for _, term in total.terms:
        if term.needs_rewards and not np.ptp(data.rewards):
            raise SufficeError(f"The objective {term.name} needs rewards, and this dataset's never vary.")
    encoder = _starting_point(data, settings, seed, start, frozen)
    settings = settings.changed(steps=settings.changed(memory=encoder.memory).budget)
    sample = _sampler(data, "train", total, encoder, settings, labelled)
    origin = {
        "objective": registry.describe(total)["terms"],
        "settings": settings.model_dump(mode="json", exclude=set(Architecture.model_fields)),
        "start": start and start.record and start.record.origin,
    }

    applied = on_episodes(total, settings.batch) if encoder.memory else total
    loss = _Loss(BoundHeads(applied, data.spec, encoder.latent), frozenset(frozen))
    earlier = start.record if start and start.spec.actions == data.spec.actions else None
    if earlier and earlier.origin.get("objective") == origin["objective"]:
        heads = earlier.heads
    else:
        heads = loss.heads.initial(sample(seeds.generator(seed, "example")), seeds.key(seed, "head weights"))
    given = jax.device_put((encoder.replace(params=None), held, settings.bottleneck))
    batches = _held_out(_sampler(data, "validation", total, encoder, settings, labelled), given, seed)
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

    log = Results(tuple(replace(row, representation=total.name, seed=int(seed)) for row in rows))
    params = jax.device_get(checkpoint.params)
    return encoder.replace(params=params["encoder"]), Record(total.name, origin, params["heads"] | held, log)


def _sampler(
    data: Episodes, split: Split, total: Sum, encoder: NeuralEncoder, settings: Training, labelled: bool
) -> WindowSampler:
    episodes = settings.episodes or (8 if data.spec.observations.has_pixels else 32)
    return WindowSampler(
        data,
        split,
        steps=total.window,
        batch=episodes if encoder.memory else settings.batch,
        history=encoder.frames - 1,
        whole=encoder.memory > 0,
        answers=Answers(label_targets(data).values, data.visible) if labelled else None,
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


def _active_dimensions(means: Array, log_sd: Array, real: Array, noisy: bool) -> Array:
    """The collapse check: how many dimensions move with the input by more than a third of their noise."""
    floor = jnp.exp(log_sd[0, 0]) / 3 if noisy else 1e-4 * jnp.abs(means).mean((0, 1))
    return (means.std((0, 1), where=real[..., None]) > floor).sum().astype(jnp.float32)


def _held_out(sample: WindowSampler, given: Any, seed: int) -> list[Any]:
    return [(given, sample(seeds.generator(seed, "held out", index))) for index in range(_HELD_OUT_BATCHES)]


def _held_out_figures(loss: _Loss, at: Checkpoint, batches: list[Any], seed: int) -> dict[str, float]:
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
def _evaluate(loss: _Loss, *arguments: Any) -> Metrics:
    value, metrics = loss(*arguments)
    return {**metrics, "loss": value}
