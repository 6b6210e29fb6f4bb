"""One contender's side of a benchmark. Each script runs in its own environment, and imports only this."""

import json
import os
import sys
import time

import numpy as np


def enter(**jobs):
    """Run the job that the harness names, and print its times.

    A job takes its settings and gives `work`, which is timed. What `work` returns is its score, or a
    function that finds the score off the clock. The first call counts from the start of the process, so it
    holds imports and compilation. A second call, if asked for, holds neither.
    """
    request = json.loads(sys.argv[1])
    work = jobs[request["job"]](**request["settings"])
    score = work()
    times = {"cold": time.time() - request["started"]}
    if request["again"]:
        started = time.perf_counter()
        score = work()
        times["warm"] = time.perf_counter() - started
    score = score() if callable(score) else score
    print(json.dumps(times | {"score": None if score is None else float(score)}))


def cores():
    return len(os.sched_getaffinity(0))


def arrays(folder, *names):
    """From a dataset's folder."""
    return [np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in names]


def pendulum_return(act, episodes=100):
    """On Gymnasium's Pendulum, with the same starts for everyone. `act` takes a batch of observations."""
    import gymnasium

    worlds = gymnasium.make_vec("Pendulum-v1", episodes, vectorization_mode="sync")
    observations, total = worlds.reset(seed=0)[0], 0
    for _ in range(200):
        observations, rewards, *_ = worlds.step(np.asarray(act(observations)).reshape(episodes, 1))
        total += rewards.mean()
    return total


def probe_problem(rows, width):
    """Features, and a label that is a smooth function of a few directions in them."""
    random = np.random.default_rng(0)
    features = random.standard_normal((rows, width), np.float32)
    a, b, c = (features @ random.standard_normal((width, 3), np.float32) / width**0.5).T
    return features, a + np.sin(2 * b) + np.abs(c) + 0.1 * random.standard_normal(rows, np.float32)
