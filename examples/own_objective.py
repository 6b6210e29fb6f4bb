"""Your own objective: keep what changes slowly.

python examples/own_objective.py
suffice train DATA --plugin examples/own_objective.py --objective 'inverse + 0.5*slow(k=3)' --out DIR
"""

import jax.numpy as jnp

import suffice
from suffice.objectives import Inverse, Objective, check_objective, masked_mean


@suffice.register("objective", "slow")
class Slow(Objective):
    k: int = 1

    @property
    def window(self):
        return self.k

    def heads(self, spec, latent):
        return {}

    def loss(self, heads, z, target, window, key, progress):
        change = masked_mean(((z[:, self.k] - z[:, 0]) ** 2).sum(-1), window.mask[:, self.k - 1])
        spread = jnp.linalg.slogdet(jnp.cov(z[:, 0].T) + 0.01 * jnp.eye(z.shape[-1]))[1]
        return change - spread, {"change": change}


if __name__ == "__main__":
    data = suffice.collect("pendulum", steps=10_000)
    check_objective(Slow(k=3), data.spec)
    encoder = suffice.train(Inverse() + 0.5 * Slow(k=3), data, steps=500, latent=4)
    print(suffice.probe(encoder, data, audit=False))
