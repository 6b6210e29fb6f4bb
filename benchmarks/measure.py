"""Run a command, and print its wall time and the peak memory of all its processes together.

    python benchmarks/measure.py suffice study catcher-grip --out runs/timed

Memory is the sum of resident sizes, sampled ten times a second. It includes mapped datasets, and counts
pages that processes share once for each, so it errs high.
"""

import sys
import time
from contextlib import suppress

import psutil


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measured(arguments, **options) -> tuple[int, float, int]:
    """Its exit status, seconds and peak bytes."""
    start, command, peak = time.monotonic(), psutil.Popen(arguments, **options), 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, resident_bytes(command))
        with suppress(psutil.TimeoutExpired):
            command.wait(0.1)
    return command.returncode, time.monotonic() - start, peak


if __name__ == "__main__":
    status, seconds, peak = measured(sys.argv[1:])
    print(f"{seconds:.1f} s, {peak / 1e9:.2f} GB")
    sys.exit(status)
