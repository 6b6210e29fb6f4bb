"""The entry point: turns a user's mistake into one message and exit status 2."""

import signal
import sys
import warnings

from suffice.cli.commands import app
from suffice.errors import SufficeError
from suffice.process import speed_up


def main() -> None:
    # A polite kill unwinds as Ctrl-C does, which removes any half-written draft.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    speed_up()
    try:
        app(prog_name="suffice")
    except (SufficeError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
