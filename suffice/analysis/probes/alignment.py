"""Whether rows of features belong to the observations that they are given for."""

import warnings
from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from suffice.analysis.probes.verdicts import Verdict
from suffice.data.episodes import Episodes
from suffice.errors import SufficeError
from suffice.scaling import chunks_of

_ROWS, _WIDEST, _FEWEST_ROWS = 2**15, 24, 200
_CLEARLY, _ABOVE_CHANCE, _FAINTEST = 1.5, 5, 0.02
_MISALIGNED = (
    "Nothing was found in these features, which is also what shuffled or misaligned rows give. Check "
    "their order against `suffice export`, or key them by episode and t. If it is right, say aligned=True "
    "(--aligned)."
)
_REORDERED = "Episodes in another order than `suffice export` writes would also lose labels."


class Alignment(NamedTuple):
    related: bool
    """Whether the features change with the observations or the labels, more than by chance."""
    shift: int
    """If not zero, row i + shift clearly follows observation i better than row i does."""

    def unshifted(self) -> Self:
        if self.shift:
            raise SufficeError(
                f"The features look shifted: observation i goes with row i {'+' if self.shift > 0 else '-'} "
                f"{abs(self.shift)} far better than with row i. Compute them from the rows that "
                "`suffice export` writes. If the encoder is meant to lag or to look ahead, say "
                "aligned=True (--aligned)."
            )
        return self


def doubts(related: bool, verdicts: Collection[Verdict]) -> list[str]:
    """What a reader should know of results that rows in the wrong order would also give."""
    if Verdict.KEPT not in verdicts and (verdicts or not related):
        warnings.warn(_MISALIGNED, stacklevel=3)
        return [_MISALIGNED]
    return [_REORDERED] * (Verdict.LOST in verdicts)


def alignment(features: np.ndarray, data: Episodes) -> Alignment:
    """By the linear dependence between changes in the two, which peaks sharply, at every lag."""
    count = min(len(features), _ROWS)
    if count < _FEWEST_ROWS:
        return Alignment(True, 0)
    labels = np.where(data.visible[:count], data.labels[:count], 0)
    own, theirs = _changes(features[:count]), _changes(data.observations[:count], labels)
    spectra, scores = fft.rfft(own, axis=0), np.zeros(len(own))
    for other in fft.rfft(theirs, axis=0).T:
        scores += ((fft.irfft(spectra * other.conj()[:, None], len(own), axis=0) / len(own)) ** 2).sum(1)
    chance, best = float(np.median(scores)), int(scores.argmax())
    floor = max(_ABOVE_CHANCE * chance, chance + _FAINTEST)
    is_shifted = scores[best] > max(_CLEARLY * scores[0], 4 * floor)
    return Alignment(
        bool(scores[0] > floor), (best + len(own) // 2) % len(own) - len(own) // 2 if is_shifted else 0
    )


def _changes(*arrays: np.ndarray) -> np.ndarray:
    """From each row to the next, in a few random directions, whitened."""
    changes = np.concatenate([np.diff(_narrowed(own), axis=0) for own in arrays if own.size], 1)
    changes = np.nan_to_num(changes, posinf=0, neginf=0)
    changes = (changes - changes.mean(0)) / np.where(changes.std(0) > 0, changes.std(0), 1)
    variances, axes = np.linalg.eigh(changes.T @ changes / len(changes))
    return changes @ (axes / np.sqrt(variances.clip(1e-4)))


def _narrowed(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    if flat.shape[1] <= 2 * _WIDEST:
        return flat.astype(float)
    directions = np.random.default_rng(0).normal(size=(flat.shape[1], _WIDEST))
    return np.concatenate([flat[rows] @ directions for rows in chunks_of(flat, np.arange(len(flat)))])
