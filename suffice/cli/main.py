"""The entry point: turns a user's mistake into one message and exit status 2."""

import sys
import warnings

from suffice.cli.commands import app
from suffice.errors import SufficeError
from suffice.process import speed_up, unwind_at_signals


def main() -> None:
    unwind_at_signals()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    speed_up()
    try:
        app(prog_name="suffice")
    except (SufficeError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
