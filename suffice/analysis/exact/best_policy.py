"""What the best policy on a representation loses.

The policy has no memory and may be stochastic, as the best one often is. Finding it is NP-hard, so this is
branch and bound, and the answer is a pair of bounds that meet on small problems.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suffice.envs.mdp import MDP, require_size
from suffice.rl.dynamic_programming import optimal_values, policy_values, visits

_PRECISION = 1e-5
_MOST_REGIONS, _REGIONS_AT_ONCE, _MOST_CLIMBS, _WORK = 8000, 256, 50, 3e9
_STEP_SIZES = np.array([1, 1 / 4, 1 / 16, 1 / 64])


class Loss(NamedTuple):
    """In expected discounted return."""

    optimum: float
    at_least: float
    at_most: float
    """What `policy`, [codes, actions], loses."""
    policy: np.ndarray

    def __str__(self) -> str:
        low, high = f"{self.at_least:.3g}", f"{self.at_most:.3g}"
        if self.at_least >= 0.995 * self.at_most:
            return high
        return f"between {low} and {high}" if self.at_least else f"at most {high}"


@dataclass(frozen=True)
class _Problem:
    """An MDP whose states each show one code."""

    transitions: np.ndarray
    rewards: np.ndarray
    discount: float
    start: np.ndarray
    blocks: np.ndarray

    def returns(self, policies: np.ndarray) -> np.ndarray:
        acting = policies[:, self.blocks]
        q = policy_values(self.transitions, self.rewards, self.discount, acting)
        return (q * acting).sum(-1) @ self.start

    def weighted(self, acting: np.ndarray, *tables: np.ndarray) -> list[np.ndarray]:
        """Each table [..., states, n] summed over each block, by how often `acting` visits its states."""
        weights = visits(self.transitions, self.discount, acting, self.start).clip(1e-15)[..., None]
        members = np.eye(self.blocks.max() + 1)[self.blocks].T
        return [members @ (weights * table) for table in tables]

    def relaxed(self, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For regions [n, codes, corners, actions]: upper bounds, two policies in each, and their halves.

        A region gives every code a simplex of action distributions. Letting each state pick its own corner
        makes an ordinary MDP, whose optimum bounds the region.
        """
        corners, each = regions[:, self.blocks], np.arange(len(regions))
        q = optimal_values(
            corners @ self.transitions, (corners @ self.rewards[..., None])[..., 0], self.discount
        )
        picked = np.eye(q.shape[-1])[q.argmax(-1)]
        votes, harm = self.weighted(_mixed(picked, corners), picked, q.max(-1, keepdims=True) - q)
        weights = votes / votes.sum(-1, keepdims=True), np.eye(q.shape[-1])[harm.argmin(-1)]
        # Halve the edge between the two corners that the most divided block is torn between.
        code = harm.min(-1).argmax(-1)
        first = harm[each, code].argmin(-1)
        votes[each, code, first] = -1
        second = votes[each, code].argmax(-1)
        halves = np.stack([regions, regions])
        halves[0, each, code, first] = halves[1, each, code, second] = (
            regions[each, code, first] + regions[each, code, second]
        ) / 2
        return q.max(-1) @ self.start, np.concatenate([_mixed(own, regions) for own in weights]), halves

    def climbed(self, policy: np.ndarray) -> np.ndarray:
        """Policies on the way from this one to the corner that its gradient points at."""
        acting = policy[self.blocks]
        [gradient] = self.weighted(
            acting, policy_values(self.transitions, self.rewards, self.discount, acting)
        )
        return policy + _STEP_SIZES[:, None, None] * (np.eye(policy.shape[1])[gradient.argmax(1)] - policy)


def return_lost(mdp: MDP, rewards: np.ndarray, codes: np.ndarray, start: np.ndarray) -> Loss:
    """For the representation `codes`, [states, codes], from states drawn by `start`."""
    used = codes.any(0)
    # Under a stochastic representation, the states are the pairs (s, z) that can occur.
    state, block = np.nonzero(codes[:, used])
    require_size(len(state), mdp.actions)
    chance, expected = codes[:, used][state, block], mdp.expected(rewards)
    transitions = mdp.transitions if len(state) == mdp.states else mdp.transitions[state][..., state] * chance
    problem = _Problem(transitions, expected[state], mdp.discount, start[state] * chance, block)
    close = _PRECISION * float(np.ptp(expected)) + 1e-12 * float(np.abs(expected).max()) / (1 - mdp.discount)
    affordable = int(_WORK / (len(state) ** 2 * (len(state) + 300 * mdp.actions)))

    best, policy = -np.inf, np.zeros(())

    def improves(policies: np.ndarray) -> bool:
        nonlocal best, policy
        returns = problem.returns(policies)
        if improved := bool(returns.max() > best):
            best, policy = float(returns.max()), policies[returns.argmax()]
        return improved

    regions, bounds = np.tile(np.eye(mdp.actions), (1, used.sum(), 1, 1)), np.array([np.inf])
    optimum, examined = np.nan, 0
    while len(regions) and examined <= min(affordable, _MOST_REGIONS):
        now, later = np.split(np.argsort(-bounds), [_REGIONS_AT_ONCE])
        own, policies, halves = problem.relaxed(regions[now])
        optimum = optimum if examined else float(own[0])
        improves(policies)
        regions, bounds = np.concatenate([regions[later], *halves]), np.concatenate([bounds[later], own, own])
        regions, bounds = regions[bounds > best + close], bounds[bounds > best + close]
        examined += len(now)
    for _ in range(min(affordable, _MOST_CLIMBS) if len(regions) else 0):
        if not improves(problem.climbed(policy)):
            break
    whole = np.full((codes.shape[1], mdp.actions), 1 / mdp.actions)
    whole[used] = policy
    at_least, at_most = (
        own if own > close else 0.0 for own in (optimum - bounds.max(initial=best), optimum - best)
    )
    return Loss(optimum, float(at_least), at_most, whole)


def _mixed(weights: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return (weights[..., None, :] @ corners)[..., 0, :]
