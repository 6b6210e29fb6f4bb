"""How good a state-space model is, on episodes that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from suffice import registry
from suffice.analysis.state_space.held_out import scored_episodes
from suffice.analysis.state_space.kalman import exact_gap, kalman_log_likelihood
from suffice.analysis.state_space.likelihood import SETTLED, elbo, log_likelihood
from suffice.analysis.state_space.prediction import TARGETS, prediction_errors
from suffice.data.episodes import A_DATASET, Episodes
from suffice.data.windows import in_order
from suffice.encoders.base import Encoder
from suffice.encoders.read_outs import Smoothed, StateSpace, source_of
from suffice.errors import expect
from suffice.objectives.elbo import Filter, Smoother
from suffice.objectives.state_space import fit_model
from suffice.objectives.training import Training
from suffice.results import Results, Row, labelled, mean_and_error, measured

UNRELIABLE = "unreliable"


@dataclass(frozen=True, repr=False)
class Assessment(Results):
    def __repr__(self) -> str:
        title = f"The model of {self.rows[0].representation}, on held-out episodes\n"
        doubt = (
            "The likelihood cannot be trusted: it had not settled at the most particles tried. "
            "Only its lower bound is given.\n"
        )
        return title + super().__repr__() + doubt * any(row.status == UNRELIABLE for row in self.rows)


def assess(encoder: Encoder | Smoothed, data: Episodes, *, seed: int = 0, gap: bool = True) -> Assessment:
    """The likelihood, ELBO and prediction error of the model behind a filter or a smoother.

    With `gap`, a new filter and a new smoother are also fitted to the frozen model, each for half of its
    training steps. A small gap on a filter-trained model shows little, since the model has bent to make it
    small. To learn whether filtering is enough, compare the likelihoods of the two models.
    """
    source = source_of(encoder)
    expect(data, Episodes, A_DATASET)
    rows = [*_likelihood_rows(source, data, seed), *(_gap_rows(source, data, seed) if gap else ())]
    for ahead, errors in enumerate(prediction_errors(source.model, data, seed), 1):
        rows += [
            measured("prediction_rmse", error, step=ahead, target=target)
            for target, error in zip(TARGETS, errors, strict=True)
        ]
    rows += [replace(row, step=None, target=f"{row.target} +{ahead}") for row in rows[-len(TARGETS) :]]
    rows += _exact_rows(data)
    env, name = data.origin.get("name", ""), source.record.name
    return Assessment(labelled(rows, seed, env=env, representation=name))


def _likelihood_rows(source: StateSpace, data: Episodes, seed: int) -> Iterator[Row]:
    found, bounds = log_likelihood(source.model, data, seed), elbo(source.inferrer, data, seed)
    estimate = found.episodes.mean()
    # An estimate below a lower bound has missed what the posterior found.
    if found.trusted and estimate > bounds.mean() - SETTLED:
        yield from mean_and_error("log_likelihood", found.episodes, unit="nats")
    else:
        yield Row(metric="log_likelihood", value=None, unit="nats", status=UNRELIABLE)
    yield measured("log_likelihood_bound", np.fmax(estimate, bounds.mean()), unit="nats")
    yield measured("log_likelihood_rise", found.rise, unit="nats")
    yield measured("particles", found.particles)
    yield measured("effective_sample_size", found.effective_size, target="mean", unit="particles")
    yield measured("effective_sample_size", found.lowest_size, target="lowest", unit="particles")
    yield measured("elbo", bounds.mean(), unit="nats")


def _gap_rows(source: StateSpace, data: Episodes, seed: int) -> Iterator[Row]:
    training = Training(**source.record.origin["settings"], **source.reader.architecture.shape)
    bounds = {}
    for objective in (Filter(), Smoother()):
        inferrer, _ = fit_model(objective, data, training.halved(), seed, model=source.model)
        bounds[objective.name] = elbo(inferrer, data, seed)
        yield measured("refitted_elbo", bounds[objective.name].mean(), target=objective.name, unit="nats")
    yield from mean_and_error("conditioning_gap", bounds["smoother"] - bounds["filter"], unit="nats")


def _exact_rows(data: Episodes) -> Iterator[Row]:
    """What the true system would score, where it is known."""
    if data.origin.get("env", {}).get("name") == "linear-gaussian":
        world = registry.build("env", data.origin["env"])
        episodes = scored_episodes(data)
        total = sum(
            kalman_log_likelihood(world, own.observations)[real].sum()
            for own, real in in_order(data, episodes)
        )
        yield measured("exact_log_likelihood", total / len(episodes), unit="nats")
        yield measured("exact_gap", exact_gap(world).gap, unit="nats")
