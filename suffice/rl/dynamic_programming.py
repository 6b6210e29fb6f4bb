"""Exact values of finite MDPs, in float64.

Transitions are [..., states, actions, states]; rewards, policies and Q are [..., states, actions].
"""

import numpy as np

from suffice.envs.mdp import MDP, chain

_STATES_FOR_A_SWEEP = 32


def q_star(mdp: MDP, rewards: np.ndarray | None = None) -> np.ndarray:
    """For the MDP's own rewards, or for others in either convention."""
    expected = mdp.expected(mdp.rewards if rewards is None else rewards)
    return optimal_values(mdp.transitions, expected, mdp.discount)


def optimal_values(transitions: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
    """Q*, by policy iteration. Between solves, cheap sweeps carry values along corridors."""
    states, actions = rewards.shape[-2:]
    q = rewards
    while True:
        for _ in range(states // _STATES_FOR_A_SWEEP):
            q = _backed_up(transitions, rewards, discount, q.max(-1))
        policy = np.eye(actions)[q.argmax(-1)]
        q = policy_values(transitions, rewards, discount, policy)
        if (q.max(-1) - (q * policy).sum(-1)).max() <= rounding(q, discount):
            return q


def policy_values(
    transitions: np.ndarray, rewards: np.ndarray, discount: float, policy: np.ndarray
) -> np.ndarray:
    """Q of a policy."""
    paid = (policy * rewards).sum(-1, keepdims=True)
    values = np.linalg.solve(_discounted(transitions, discount, policy), paid)
    return _backed_up(transitions, rewards, discount, values[..., 0])


def visits(transitions: np.ndarray, discount: float, policy: np.ndarray, start: np.ndarray) -> np.ndarray:
    """[..., states]: the expected discounted number of visits."""
    return np.linalg.solve(_discounted(transitions, discount, policy).mT, start)


def rounding(q: np.ndarray, discount: float) -> float:
    """A bound on the float64 error in these values."""
    return 1e-14 * float(np.abs(q).max()) / (1 - discount)


def _discounted(transitions: np.ndarray, discount: float, policy: np.ndarray) -> np.ndarray:
    return np.eye(transitions.shape[-1]) - discount * chain(transitions, policy)


def _backed_up(
    transitions: np.ndarray, rewards: np.ndarray, discount: float, values: np.ndarray
) -> np.ndarray:
    return rewards + discount * (transitions @ values[..., None, :, None])[..., 0]
