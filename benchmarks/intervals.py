"""How often the 95% intervals over seeds hold the truth, by simulation.

python benchmarks/intervals.py
"""

import numpy as np
from scipy import stats

from suffice.analysis import interquartile_mean, interval
from suffice.results import text_table

RUNS, SEEDS = 20_000, (3, 5, 10, 30)
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "heavy tails (t, 3 degrees)": lambda random, size: random.standard_t(3, size),
    "skewed (exponential)": lambda random, size: random.exponential(size=size),
    "one run in five fails": lambda random, size: random.normal(random.random(size) > 0.2, 0.05),
}

if __name__ == "__main__":
    random, rows = np.random.default_rng(0), []
    for name, draw in SHAPES.items():
        population = draw(random, 4_000_000)
        cases = [(interval, population.mean(), count) for count in SEEDS]
        cases += [(interquartile_mean, stats.trim_mean(population, 0.25), count) for count in SEEDS[2:]]
        shares = [
            np.mean([own.low <= truth <= own.high for own in map(summarise, draw(random, (RUNS, count)))])
            for summarise, truth, count in cases
        ]
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    print(
        text_table(
            ["seeds' returns", *(f"mean of {n}" for n in SEEDS), *(f"IQM of {n}" for n in SEEDS[2:])], rows
        )
    )
