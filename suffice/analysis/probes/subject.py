"""What every part of an audit reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from suffice.analysis.probes.alignment import alignment
from suffice.analysis.probes.decoders import Decoders, fit_decoders
from suffice.analysis.probes.heads import Whitening
from suffice.analysis.reports.comparison import UNKNOWN
from suffice.data.episodes import Episodes
from suffice.data.features import features_for
from suffice.encoders.base import Encoder
from suffice.encoders.belief import Belief
from suffice.encoders.controllers import Memory
from suffice.encoders.neural import NeuralEncoder
from suffice.encoders.offline import encode
from suffice.encoders.plain import Raw, Truth
from suffice.encoders.read_outs import ReadOut, Smoothed
from suffice.errors import expect
from suffice.results import Row, labelled

_UNKNOWN_DATA = (
    "This encoder's training data is unknown. If it saw the test episodes these scores may be too high; "
    "the export command writes the split."
)


@dataclass(frozen=True, eq=False)
class Subject:
    """A representation of one dataset."""

    encoder: Encoder | Smoothed | None
    features: np.ndarray
    data: Episodes
    seed: int

    def __post_init__(self) -> None:
        """No probe can learn a label that training never shows, so it counts as masked throughout."""
        if not (shown := self.data.visible[self.data.rows_in("train")].any(0)).all():
            object.__setattr__(self, "data", replace(self.data, visible=self.data.visible & shown))

    @classmethod
    def of(cls, encoder: Encoder | Smoothed, data: Episodes, seed: int) -> Subject:
        return cls(encoder, encode(encoder, data, seed=seed), data, seed)

    @classmethod
    def given(cls, given: Any, data: Episodes, seed: int, aligned: bool) -> tuple[Subject, bool]:
        """From an encoder or a user's features. Also whether their rows are known to match the data's."""
        if isinstance(given, Encoder | Smoothed):
            return cls.of(given, data, seed), True
        if not hasattr(given, "items"):
            wanted = "an encoder (from train or load_encoder), a callable, or an array of features"
            expect(np.asarray(given) if hasattr(given, "__array__") else given, np.ndarray | list, wanted)
        features = features_for(given, data)
        return cls(None, features, data, seed), aligned or alignment(features, data).unshifted().related

    @property
    def notes(self) -> list[str]:
        is_ours = isinstance(self.encoder, NeuralEncoder | ReadOut | Smoothed | Raw | Truth | Belief | Memory)
        return [] if is_ours else [_UNKNOWN_DATA]

    def named(self, rows: Iterable[Row]) -> tuple[Row, ...]:
        """With a row that says so, if the training data is unknown."""
        env = self.data.origin.get("name", "")
        rows = [*rows, *[Row(metric="training_data", value=None, status=UNKNOWN)] * len(self.notes)]
        return labelled(rows, self.seed, env=env, representation=self.name)

    @property
    def name(self) -> str:
        return self.encoder.name if self.encoder else "features"

    @cached_property
    def mean(self) -> Subject | None:
        """The same without its sampling noise, if it has any."""
        quiet = self.encoder.mean() if isinstance(self.encoder, Encoder) else None
        return Subject.of(quiet, self.data, self.seed) if quiet else None

    def drawn(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """z with fresh noise, borrowed from other rows, so that a long fit cannot learn it by heart."""
        if self.mean is None:
            return self.features[rows]
        others = random.integers(len(self.features), size=len(rows))
        return self.mean.features[rows] + self.features[others] - self.mean.features[others]

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening.of(self.features, self.data.rows_in("train"))

    @cached_property
    def decoders(self) -> Decoders:
        return fit_decoders(self.features, self.data, self.seed, self.whitening)
