"""Values of Markov chains from a start distribution, in float64. A discount of 1 means the average reward."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, gmres, splu

MOST_DENSE = 500
"""States of a chain that is solved as a dense matrix."""
LONG_RUN = 0.999
"""Above this discount a chain's rows must sum to 1 exactly, since rounding in them would add up."""
HIGHEST_DISCOUNT, NEARLY_ONE = 0.999999, 1 - 1e-7
_ROUNDS, _RESIDUAL, _KRYLOV, _CYCLES = 30, 1e-12, 80, 10


class Chain(Protocol):
    """A transition matrix P that need not be built."""

    @property
    def start(self) -> np.ndarray: ...

    @property
    def rewards(self) -> np.ndarray: ...

    def expect(self, values: np.ndarray) -> np.ndarray:
        """P values."""

    def advance(self, chances: np.ndarray) -> np.ndarray:
        """chances' P."""

    def matrix(self) -> sparse.coo_array: ...


class Explicit:
    """A chain whose matrix is at hand."""

    def __init__(self, steps: sparse.csr_array, rewards: np.ndarray, start: np.ndarray) -> None:
        self.steps, self.rewards, self.start = steps, rewards, start

    def expect(self, values: np.ndarray) -> np.ndarray:
        return self.steps @ values

    def advance(self, chances: np.ndarray) -> np.ndarray:
        return chances @ self.steps

    def matrix(self) -> sparse.coo_array:
        return self.steps.tocoo()


class Resolvent:
    """Solves with I - discount P: by LU if the chain is small, else by GMRES, and failing that by sparse LU.

    Near a discount of 1 that matrix is nearly singular along the constants. Adding ones to the `anchor`
    state's column cures that, and only shifts the values, to near zero at that state.
    """

    def __init__(self, chain: Chain, discount: float, anchor: int = 0) -> None:
        self.chain, self.discount, self.size, self.anchor = chain, discount, len(chain.start), anchor
        self._ones = float(discount > LONG_RUN)

    def values(self, guess: np.ndarray | None = None) -> np.ndarray:
        """The discounted value of each state, less a constant if the discount is above `LONG_RUN`."""
        return self._solve(
            lambda x: x - self.discount * self.chain.expect(x) + self._ones * x[self.anchor],
            self.chain.rewards,
            guess,
        )

    def visits(self, start: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """The discounted distribution of states, (1 - discount) start' (I - discount P)⁻¹."""
        first = self._ones * (np.arange(self.size) == self.anchor)
        return self._solve(
            lambda x: x - self.discount * self.chain.advance(x) + first * x.sum(),
            (1 - self.discount) * start + first,
            guess,
            transposed=True,
        )

    def _solve(
        self,
        product: Callable[[np.ndarray], np.ndarray],
        target: np.ndarray,
        guess: np.ndarray | None,
        transposed: bool = False,
    ) -> np.ndarray:
        if self.size <= MOST_DENSE:
            return linalg.lu_solve(self._dense, target, 1 if transposed else 0, check_finite=False)
        if "_sparse" not in vars(self):
            operator: Any = LinearOperator((self.size, self.size), product, dtype=float)
            solution, failed = gmres(
                operator, target, guess, rtol=_RESIDUAL, restart=_KRYLOV, maxiter=_CYCLES
            )
            if not failed:
                return solution
        return self._sparse.solve(target, "T" if transposed else "N")

    @cached_property
    def _dense(self) -> tuple[np.ndarray, np.ndarray]:
        matrix = self.chain.matrix().toarray(order="F")
        matrix *= -self.discount
        matrix[np.diag_indices(self.size)] += 1
        matrix[:, self.anchor] += self._ones
        return linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)

    @cached_property
    def _sparse(self) -> Any:
        first = sparse.csc_array(np.full((self.size, 1), self._ones)) @ sparse.eye_array(
            1, self.size, k=self.anchor
        )
        return splu((sparse.eye_array(self.size) - self.discount * self.chain.matrix() + first).tocsc())


def occupancy(chain: Chain, discount: float) -> np.ndarray:
    """The share of time in each state: discounted, or in the long run.

    The long run is the limit of applying the resolvent again and again, which looks ten million steps further
    each time. Unlike a stationary distribution, that exists with several recurrent classes too.
    """
    resolvent = Resolvent(chain, NEARLY_ONE if discount == 1 else discount)
    shares = resolvent.visits(chain.start)
    for _ in range(_ROUNDS * (discount == 1)):
        before, shares = shares, resolvent.visits(shares, shares)
        if np.abs(shares - before).sum() < 1e-8:
            break
    return shares


def value(chain: Chain, discount: float) -> float:
    """The discounted return from the start, or the average reward of a step."""
    return in_units(float(occupancy(chain, discount) @ chain.rewards), discount)


def in_units(per_step: float, discount: float) -> float:
    """From a mean over the occupancy to the criterion's own units."""
    return per_step if discount == 1 else per_step / (1 - discount)
