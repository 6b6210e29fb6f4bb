"""A representation as a space to plan in: how far an ensemble can see in it, and how honestly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from pydantic import PositiveInt

from suffice import progress, seeds
from suffice.analysis.planning.foresight import Foresight
from suffice.analysis.planning.open_loop import open_loop_rows
from suffice.analysis.probes.alignment import doubts
from suffice.analysis.probes.decoders import r_squared
from suffice.analysis.probes.heads import in_chunks
from suffice.analysis.probes.subject import Subject
from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.reported import Reported
from suffice.data.episodes import A_DATASET, Episodes, Split
from suffice.data.origin import world_of
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import encoded
from suffice.encoders.offline import AnEncoder
from suffice.encoders.read_outs import require_causal
from suffice.envs.driver import Transition
from suffice.envs.lookup import AWorld
from suffice.errors import expect
from suffice.fitting import require_finite
from suffice.results import Row, measured
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.model_based.ensemble import Ensemble
from suffice.rl.model_based.exploitation import exploitation_rows
from suffice.rl.model_based.limits import require_modellable, require_true_reward
from suffice.rl.model_based.planner import Planner, Planning
from suffice.scaling import require_all_finite
from suffice.spaces import Discrete, Observations, Spec

_MOST_VALUES, _MOST_SCORED = 2**25, 2**14
_NO_WORLD = "Exploitation needs an encoder and its world (--env)."


class Forecasting(Ensemble, Planning):
    model_updates: PositiveInt = 20_000
    patience: PositiveInt = 5


@dataclass(frozen=True, repr=False)
class Forecasts(Reported):
    model: Dynamics
    """The ensemble on z. Its `uncertainty` tells noise from ignorance."""
    notes: tuple[str, ...]

    @property
    def foresight(self) -> Foresight:
        return Foresight(Comparison(self.rows[0].env, self.rows))

    def page(self) -> dict[str, Any]:
        return {"template": "forecasts", "title": f"Planning in {self.rows[0].representation}", "own": self}

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"notes": self.notes}

    def __repr__(self) -> str:
        return "\n".join([str(self.foresight), *self.notes])


def forecast(
    encoder: AnEncoder | np.ndarray | Mapping[str, Any],
    data: Episodes,
    *,
    seed: int = 0,
    env: AWorld | None = None,
    aligned: bool = False,
    **settings: Any,
) -> Forecasts:
    """Fit an ensemble to z on the training episodes, and score its forecasts on the test episodes.

    `encoder` and `aligned` are as for `probe`, and `settings` are the fields of `Forecasting`. In `env`, by
    default the world that the data came from, plans made in the ensemble are also tried for real.
    """
    expect(data, Episodes, A_DATASET)
    data.require_endings("A forecast")
    chosen, world = Forecasting(**settings), world_of(data, env)
    require_causal(encoder := as_encoder(encoder, data.spec, world))
    if isinstance(encoder, Encoder):
        require_modellable(encoder.features, "A forecast")
    subject, related = Subject.given(encoder, data, seed, aligned)
    model = _fitted(subject, (world or data).spec, chosen)
    rows = [*_one_step_rows(subject, model), *open_loop_rows(subject, model, chosen)]
    if world and isinstance(encoder, Encoder) and world.spec.actions != Discrete(count=1):
        seen, planner = encoded(world, encoder), Planner(model, chosen.only(Planning))
        rows += [replace(row, target="offline") for row in exploitation_rows(seen, planner, seed)]
    notes = *subject.notes, *doubts(related, ()), *[_NO_WORLD] * (not (world and subject.encoder))
    return Forecasts(subject.named(rows), model, notes)


def _transitions(subject: Subject, steps: np.ndarray) -> Transition:
    data, rows = subject.data, subject.data.row_of_step[steps]
    episode = rows - steps
    last = steps + 1 == (data.first_step + data.lengths)[episode]
    now, after = (subject.features[own].astype(np.float32) for own in (rows, rows + 1))
    parts = now, data.actions[steps], data.rewards[steps], after, last & data.terminated[episode], last
    return Transition._make(parts)


def _some(subject: Subject, split: Split, most: int) -> np.ndarray:
    return np.sort(
        seeds.generator(subject.seed, "forecast rows").permutation(subject.data.steps_in(split))[:most]
    )


def _fitted(subject: Subject, spec: Spec, settings: Forecasting) -> Dynamics:
    features = (
        subject.encoder.features
        if isinstance(subject.encoder, Encoder)
        else Observations(shape=subject.features.shape[1:])
    )
    require_modellable(features, "A forecast")
    require_all_finite(subject.features)
    train = _some(subject, "train", _MOST_VALUES // features.size)
    known = _transitions(subject, np.append(train, _some(subject, "validation", len(train))))
    require_true_reward(settings.reward, known)
    spec, trains = spec.changed(observations=features), np.arange(len(known.reward)) < len(train)
    with progress.track("fitting an ensemble", 1):
        model, loss = _fit(settings.only(Ensemble), spec, known, trains, seeds.key(subject.seed, "ensemble"))
        require_finite({"model loss": np.array([loss])}, np.ones(1), subject.seed)
    return model


@jax.jit(static_argnames=("settings", "spec"))
def _fit(settings: Ensemble, spec: Spec, known: Transition, trains: Any, key: Any) -> tuple[Dynamics, Any]:
    weights_key, fit_key = jax.random.split(key)
    return settings.fit(settings.untrained(spec, weights_key), known, trains, ~trains, fit_key)


def _one_step_rows(subject: Subject, model: Dynamics) -> Iterator[Row]:
    test = _transitions(
        subject, _some(subject, "test", min(_MOST_SCORED, _MOST_VALUES // subject.features.shape[1]))
    )
    found = in_chunks(
        lambda own: model.uncertainty(test.observation[own], test.action[own]), np.arange(len(test.reward))
    )
    found = jax.tree.map(np.float64, found)
    yield measured("model_r2", r_squared(np.asarray(test.reward), found.mean[:, -1]), target="reward")
    yield measured("model_r2", r_squared(np.asarray(test.terminated, float), found.ending), target="ending")
    going = ~np.asarray(test.terminated)
    after = np.asarray(test.next_observation, float)[going]
    variance = after.var(0) if len(after) else np.zeros(after.shape[1])
    varies = (after != after[:1]).any(0)

    def share(squares: np.ndarray) -> float:
        """Each dimension counts alike, whatever its scale."""
        return (squares[:, varies] / variance[varies]).mean() if varies.any() else np.nan

    yield measured("model_r2", 1 - share((found.mean[going, :-1] - after) ** 2), target="z")
    for kind in ("aleatoric", "epistemic"):
        yield measured("model_uncertainty", share(getattr(found, kind)[going, :-1]), target=kind)
