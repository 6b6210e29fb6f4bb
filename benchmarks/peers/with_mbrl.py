"""PETS and MBPO from mbrl-lib's parts, with networks and populations as small as ours."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
from contest import enter, pendulum_return
from mbrl import models, planning
from mbrl.algorithms.mbpo import rollout_model_and_populate_sac_buffer
from mbrl.env.termination_fns import no_termination
from mbrl.planning.sac_wrapper import SACAgent
from mbrl.third_party.pytorch_sac_pranz24 import SAC
from mbrl.util import ReplayBuffer, common
from omegaconf import OmegaConf

torch.set_num_threads(1)
FITTING = OmegaConf.create(
    {"model_batch_size": 128, "validation_ratio": 0.2, "patience": 5, "num_epochs_train_model": 100}
)


def planner(world):
    search = {"_target_": "mbrl.planning.CEMOptimizer", "num_iterations": 4, "elite_ratio": 0.1, "alpha": 0.1}
    search |= {"population_size": 64, "device": "cpu", "return_mean_elites": True}
    agent = planning.TrajectoryOptimizerAgent(OmegaConf.create(search), [-2.0], [2.0], planning_horizon=20)
    agent.set_trajectory_eval_fn(lambda start, actions: world.evaluate_action_sequences(actions, start, 5))
    return agent


def actor(env):
    settings = {"gamma": 0.99, "tau": 0.03, "alpha": 0.2, "policy": "Gaussian", "target_update_interval": 1}
    settings |= {"automatic_entropy_tuning": True, "target_entropy": -1, "hidden_size": 64, "lr": 2e-3}
    return SACAgent(SAC(3, env.action_space, SimpleNamespace(device="cpu", **settings)))


def model_based(agent, steps, seed=0):
    def work():
        torch.manual_seed(seed)
        env, random, plans = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed), agent == "pets"
        env.action_space.seed(seed)
        network = models.GaussianMLP(
            4,
            4,
            "cpu",
            2,
            7,
            64,
            propagation_method="random_model",
            activation_fn_cfg={"_target_": "torch.nn.SiLU"},
        )
        model = models.OneDTransitionRewardModel(network, normalize=True, num_elites=5)
        trainer = models.ModelTrainer(model, optim_lr=5e-3, weight_decay=3e-5)
        world = models.ModelEnv(env, model, no_termination, generator=torch.Generator().manual_seed(seed))
        real, imagined = (ReplayBuffer(size, (3,), (1,), rng=random) for size in (steps, 64_000))
        (warm_up, refit), acting = ((400, 100), planner(world)) if plans else ((500, 250), actor(env))
        for step in range(steps):
            if step % 200 == 0:
                observation = env.reset(seed=seed + step)[0]
                acting.reset()
            if step >= warm_up and step % refit == 0:
                common.train_model_and_save_model_and_data(model, trainer, FITTING, real)
                if not plans:
                    rollout_model_and_populate_sac_buffer(world, real, acting, imagined, True, 5, 12_800)
            chooser = acting if step >= warm_up else planning.RandomAgent(env)
            observation, *_ = common.step_env_and_add_to_buffer(
                env, observation, chooser, {"sample": True}, real
            )
            for update in range(10 * (step >= warm_up and not plans)):
                acting.sac_agent.update_parameters(imagined, 128, update, reverse_mask=True)
        if not plans:
            return lambda: pendulum_return(lambda observations: acting.act(observations, batched=True))
        planners = [planner(world) for _ in range(10)]
        return lambda: pendulum_return(
            lambda seen: [own.act(x) for own, x in zip(planners, seen, strict=True)], 10
        )

    return work


enter(model_based=model_based)
