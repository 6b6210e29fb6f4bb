"""Our side of each benchmark."""

from functools import cache

import numpy as np
from contest import enter, pendulum_return, probe_problem

import suffice


def encoder(data, network, steps, batch=128, scored=False, seed=0):
    episodes = suffice.load(data)

    def work():
        own = four_layers() if network == "own" else network
        trained = suffice.train("forward", episodes, steps=steps, batch=batch, network=own, seed=seed)
        if scored:
            return lambda: suffice.probe(trained, episodes, reference=False, audit=False).final(
                "probe_r2", "fruit_x"
            )
        return None

    return work


@cache
def four_layers():
    """The kind of network that a user brings. A second class would compile again."""
    import flax.linen as nn

    class Own(nn.Module):
        @nn.compact
        def __call__(self, x):
            for stride in (2, 1, 1, 1):
                x = nn.relu(nn.Conv(32, (3, 3), stride, "VALID")(x))
            return x

    return Own()


def state_space(data, steps):
    from suffice.objectives.state_space import fit_model

    episodes = suffice.load(data)

    def work():
        """With a warm-up, it is never trained twice. Distilling a filter is no part of these updates."""
        fit_model(
            suffice.objectives.Smoother(warm_up=0.3),
            episodes,
            suffice.objectives.Training(steps=steps),
            0,
        )

    return work


def catcher(steps):
    return lambda: suffice.collect("catcher", steps) and None


def sac(env, steps, width, batch=256, rate=2e-3, seed=0, worlds=1, curve=True):
    """`control` also plays a learning curve and uniform actions, which no peer does."""
    from suffice.envs.lookup import as_env
    from suffice.rl.loop import learn
    from suffice.rl.returns import mean_return

    agent = suffice.rl.SAC(steps=steps, hidden=(width, width), batch=batch, learning_rate=rate)
    agent = agent.changed(worlds=worlds, updates=worlds)

    def work():
        if curve:
            return suffice.control(None, env, agent=agent, episodes=100, seed=seed).final("return")
        [(_, policy)] = learn(agent, world := as_env(env), seed, 1)
        return mean_return(world, policy, 100, seed)

    return work


def model_based(agent, steps, seed=0):
    import jax

    from suffice.envs.driver import repeated
    from suffice.registry import build
    from suffice.rl.loop import learn

    def work():
        [(_, policy)] = learn(build("agent", agent).changed(steps=steps), suffice.envs.Pendulum(), seed, 1)
        return lambda: score(policy)

    def score(policy):
        episodes = 10 if agent == "pets" else 100
        step = jax.jit(jax.vmap(lambda carry, own, key: policy.act(carry, suffice.TimeStep.first(own), key)))
        keys = iter(jax.random.split(jax.random.key(0), (200, episodes)))
        carries = repeated(policy.start(), episodes)

        def act(observations):
            nonlocal carries
            carries, actions = step(carries, observations, next(keys))
            return actions

        return pendulum_return(act, episodes)

    return work


def probes(rows, width, kind):
    """One call fits both kinds."""
    features, label = probe_problem(rows, width)
    count, spaces = rows // 50, suffice.spaces
    spec = spaces.Spec(
        observations=spaces.Observations(shape=(1,)),
        actions=spaces.Discrete(count=1),
        labels=(spaces.Label(name="y"),),
        horizon=49,
    )
    steps = np.zeros(49 * count, np.int32), np.zeros(49 * count, np.float32)
    seen = np.zeros((rows, 1), np.float32), label[:, None], np.ones((rows, 1), bool)
    data = suffice.data.Episodes(spec, *seen, *steps, np.full(count, 49), np.zeros(count, bool))
    return lambda: suffice.probe(features, data, reference=False, audit=False, aligned=True).final(
        f"{kind}_r2", "y"
    )


suffice.speed_up()
enter(
    encoder=encoder, state_space=state_space, catcher=catcher, sac=sac, model_based=model_based, probes=probes
)
