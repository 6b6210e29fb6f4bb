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


if __name__ == "__main__":
    start, command, peak = time.monotonic(), psutil.Popen(sys.argv[1:]), 0
    while command.poll() is None:
        peak = max(peak, resident_bytes(command))
        time.sleep(0.1)
    print(f"{time.monotonic() - start:.1f} s, {peak / 1e9:.2f} GB")
    sys.exit(command.returncode)
