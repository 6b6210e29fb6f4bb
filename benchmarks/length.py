"""How a state-space model's time and memory grow with the length of its episodes.

    python benchmarks/length.py

Each length runs in a process of its own, on 320 Dark Room episodes. Times leave out compilation.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable

HORIZONS, EPISODES, UPDATES = (30, 300), 320, 100
# With a warm-up, training is never repeated, which would double one length's time and not the other's.
OBJECTIVE = "smoother(warm_up=0.3)"


def seconds(work: Callable[[], object]) -> float:
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(horizon: int) -> None:
    import suffice
    from suffice.analysis import log_likelihood

    data = suffice.collect(suffice.envs.DarkRoom(horizon=horizon), EPISODES * horizon)
    encoder = suffice.train(OBJECTIVE, data, steps=UPDATES)
    training = seconds(lambda: suffice.train(OBJECTIVE, data, steps=UPDATES))
    encoding = seconds(lambda: suffice.encode(encoder.read_out("particles"), data))
    found = log_likelihood(encoder.model, data)
    likelihood = seconds(lambda: log_likelihood(encoder.model, data))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{horizon} steps: {UPDATES} updates and distilling {training:.1f} s, beliefs {encoding:.2f} s, "
        f"likelihood of {len(found.episodes)} episodes with {found.particles} particles {likelihood:.2f} s, "
        f"peak {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(int(sys.argv[1]))
    else:
        for length in HORIZONS:
            subprocess.run([sys.executable, __file__, str(length)], check=True)
