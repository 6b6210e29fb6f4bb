"""How well the value probe predicts SAC, and at what cost, over 24 Catcher encoders of mixed quality.

    python benchmarks/value_probe.py [SEED]

Times are CPU seconds. The probe's include encoding the dataset.
"""

import sys
import time

import numpy as np
from scipy.stats import spearmanr

import suffice

WORLD = "catcher-grip"
ENCODERS = [
    *(("forward", {"steps": steps}) for steps in (30, 100, 300, 600, 1000, 2000)),
    *(("forward", {"steps": 1000, "bottleneck": price}) for price in (0, 0.001, 0.05, 0.3)),
    *(("inverse", {"steps": 600, "bottleneck": price}) for price in (0, 0.0003, 0.01, 0.05)),
    *(("state", {"steps": 1000, "bottleneck": price}) for price in (0, 0.01, 0.05)),
    *(("supervised", {"steps": steps}) for steps in (30, 150, 1000)),
    ("inverse + state", {"steps": 1000}),
    ("inverse(k=5)", {"steps": 600}),
    ("random", {}),
    ("random", {}),
]


def timed(function, *arguments, **settings):
    start = time.process_time()
    return function(*arguments, **settings), time.process_time() - start


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    data = suffice.collect(WORLD, 50_000, seed=seed)
    truth, critic_time = timed(suffice.control, "truth", WORLD, seed=seed)
    rows = []
    for index, (objective, settings) in enumerate(ENCODERS):
        encoder = suffice.train(objective, data, seed=seed + index, **settings)
        probes, probe_time = timed(
            suffice.probe, encoder, data, seed=seed, labels=False, audit="values", critic=truth.policy
        )
        first, sac_time = timed(suffice.control, encoder, WORLD, seed=seed)
        second = suffice.control(encoder, WORLD, seed=seed + 1)
        rows.append(
            (probes.final("value_loss"), first.final("return"), second.final("return"), probe_time, sac_time)
        )
        print(objective, settings, *(f"{figure:.2f}" for figure in rows[-1]), sep=" | ", flush=True)

    loss, first, second, probe_times, sac_times = np.transpose(rows)
    for returns in (first, second):
        good, bad = loss[returns >= 0.7, None], loss[returns <= 0.1]
        area = (good < bad).mean() + (good == bad).mean() / 2
        ranks = spearmanr(-loss, returns)[0]
        print(f"{len(good)} good, {len(bad)} bad: AUC {area:.3f}, rank correlation {ranks:.2f}")
    print(f"SAC from seed to seed: rank correlation {spearmanr(first, second)[0]:.2f}")
    print(f"Median seconds: probe {np.median(probe_times):.1f}, SAC {np.median(sac_times):.1f}")
    print(f"In all: probes {probe_times.sum():.0f}, the critic {critic_time:.0f}, SAC {sac_times.sum():.0f}")
