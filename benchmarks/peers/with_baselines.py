"""SAC by SBX or by Stable-Baselines3, which share an interface."""

import importlib

import torch
from contest import cores, enter, pendulum_return
from stable_baselines3.common.env_util import make_vec_env


def sac(library, env, steps, width, batch=256, rate=2e-3, seed=0, worlds=1, every=1):
    """`every` steps are taken between as many updates, which SBX then compiles as one."""
    torch.set_num_threads(cores() if width > 64 else 1)

    def work():
        model = importlib.import_module(library).SAC(
            "MlpPolicy",
            make_vec_env("Pendulum-v1", worlds),
            learning_rate=rate,
            learning_starts=1000,
            batch_size=batch,
            tau=0.03,
            train_freq=every // worlds,
            gradient_steps=every,
            policy_kwargs={"net_arch": [width, width]},
            seed=seed,
        )
        model.learn(steps)
        return pendulum_return(lambda observations: model.predict(observations, deterministic=True)[0])

    return work


enter(sac=sac)
