"""Your own data: train on a log of transitions, and ask what the encoder kept.

    python examples/own_data.py

`suffice.load` takes a path just as it takes these arrays.
"""

import numpy as np

import suffice

# A cart that the action pushes, beside weather that it does not. There are 400 episodes of 25 steps.
random = np.random.default_rng(0)
push = random.integers(3, size=(400, 25))
cart = np.cumsum(np.pad(push - 1, ((0, 0), (1, 0))), 1)
weather = np.cumsum(random.normal(size=(400, 26)), 1)
log = {
    "observations": np.stack([cart + weather, cart - weather], -1),
    "actions": push,
    "lengths": np.full(400, 25),
    "labels": {"cart": cart.astype(float), "weather": weather},
}

data = suffice.load(log)
print(suffice.inspect(data))
encoder = suffice.train("forward", data, steps=500, latent=4)
print(suffice.probe(encoder, data, audit="aliasing"))
