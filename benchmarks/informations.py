"""Estimated against exact informations of frozen encoders, on tabular worlds of up to 64 states.

    python benchmarks/informations.py [SEED ...]

A noisy encoder's z is continuous. Its exact figures come from 3,000 draws of z as codes, each weighted by
its true density in each state.
"""

import sys

import numpy as np
from scipy.special import softmax

import suffice
from suffice.envs import MDP, Gridworld, Light, Ring
from suffice.envs.lookup import as_mdp

OBJECTIVES = {"forward": "frozen_bound", "state": "frozen_bound", "inverse": "frozen_estimate"}


def codes_of(encoder, data, states, random):
    """p(z | s)."""
    means = np.zeros((states.max() + 1, encoder.latent))
    means[states] = suffice.encode(encoder.mean(), data) / np.exp(encoder.params["log_sd"])
    draws = means[np.arange(3000) % len(means)] + random.normal(size=(3000, encoder.latent))
    weights = softmax(means @ draws.T - (means**2).sum(1, keepdims=True) / 2, axis=0)
    return weights / weights.sum(1, keepdims=True)


def errors(seed):
    random = np.random.default_rng(seed)
    tangle = MDP(random.multinomial(3, np.full(64, 1 / 64), (64, 4)) / 3, random.random(64), name="random")
    for world in (Light(), Ring(states=64), Gridworld(width=4, height=4, colours=4), tangle):
        mdp, data = as_mdp(world), suffice.collect(world, 200_000, seed=seed)
        states = np.ravel_multi_index(data.labels.T.astype(int), tuple(mdp.factors.values()))
        blocks = random.integers(mdp.states // 2, size=mdp.states)
        cases = {
            "raw": (suffice.train("raw", data), np.arange(mdp.states)),
            "merging": (random.normal(size=(mdp.states, 16))[blocks[states]], blocks),
        }
        for name in ("forward", "inverse"):
            encoder = suffice.train(name, data, seed=seed)
            cases[name] = encoder, codes_of(encoder, data, states, random)
        visits = np.bincount(states, minlength=mdp.states) / len(states)
        for name, (encoder, codes) in cases.items():
            exact = suffice.sufficiency(mdp, codes, list(OBJECTIVES), distribution=visits, unit="nats").values
            probes = suffice.probe(encoder, data, seed=seed, labels=False, audit="transitions")
            own = [probes.final(metric, target) - exact[target] for target, metric in OBJECTIVES.items()]
            shown = (
                f"{target} {exact[target]:.3f} {error:+.3f}"
                for target, error in zip(OBJECTIVES, own, strict=True)
            )
            print(seed, mdp.name, name, *shown, sep=" | ", flush=True)
            yield from own


if __name__ == "__main__":
    every = np.abs([error for seed in sys.argv[1:] or "2" for error in errors(int(seed))])
    print(f"{len(every)} figures: median error {np.median(every):.3f} nat, largest {every.max():.3f}")
