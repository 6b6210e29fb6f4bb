"""SAC by rejax, compiled whole."""

import jax
import rejax
from contest import enter


def sac(env, steps, width, batch=256, rate=2e-3, seed=0):
    agent = rejax.SAC.create(
        env="Pendulum-v1",
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=1,
        buffer_size=steps,
        fill_buffer=1000,
        batch_size=batch,
        learning_rate=rate,
        polyak=0.97,
        hidden_layer_sizes=(width, width),
    )
    train = jax.jit(agent.train)
    return lambda: float(train(jax.random.PRNGKey(seed))[1][1].mean())


enter(sac=sac)
