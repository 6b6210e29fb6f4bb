"""Your own world: any Gymnasium id or factory, with a function that names its true state.

python examples/own_world.py
"""

import suffice


def labels(observation, info, env):
    position, _, angle, _ = env.state
    return {"position": position, "angle": angle}


world = suffice.envs.Gymnasium("CartPole-v1", labels=labels)
data = suffice.collect(world, steps=5000)
encoder = suffice.train("forward", data, steps=500, latent=8)
print(suffice.probe(encoder, data, audit=False))
# A short run. The default number of steps takes about a minute.
print(suffice.control(encoder, world, steps=8000, episodes=16))
