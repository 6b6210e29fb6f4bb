"""The errors a user can act on. The command line prints them as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from types import UnionType


class SufficeError(Exception):
    """A mistake in what was asked for. The message names the cause and the remedy."""


class DivergedError(SufficeError):
    """A loss stopped being finite."""

    def __init__(self, term: str, step: int, seed: int) -> None:
        super().__init__(
            f"Training diverged: '{term}' is not finite at step {step} of seed {seed}. "
            "Lower learning_rate, or look for extreme values in the data."
        )


def expect(value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise SufficeError(f"Expected {wanted}, but got a {type(value).__name__}.")


def unknown(kind: str, name: str, known: Iterable[str]) -> SufficeError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return SufficeError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices) or '(none)'}.")
