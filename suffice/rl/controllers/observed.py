"""The two values of a POMDP that need no controller: of uniform actions, and of seeing the state."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from suffice.envs.pomdp.model import POMDP
from suffice.rl.controllers.chains import LONG_RUN, NEARLY_ONE, Explicit, Resolvent, value

_TIE, _NO_GAIN, _SPARE_ROUNDS = 1e-11, 1e-9, 100


def for_discount(model: POMDP, discount: float) -> POMDP:
    """Discounted values use the probabilities as written, and so agree with the field's solvers."""
    return model.normalised if discount > LONG_RUN else model


def uniform_value(model: POMDP, discount: float) -> float:
    return value(_uniform(for_discount(model, discount)), discount)


def observed_value(model: POMDP, discount: float) -> float:
    """The fully observed optimum, which no controller can pass."""
    best = observed_q(model, discount).argmax(1)[:, None] == np.arange(model.actions)
    return value(_following(for_discount(model, discount), best), discount)


@lru_cache(maxsize=8)
def average_is_blind(model: POMDP) -> bool:
    """Whether no policy beats uniform actions in the long run, as when every run ends in one place."""
    return observed_value(model, 1) - uniform_value(model, 1) <= 1e-7 * np.abs(model.rewards).max()


def observed_q(model: POMDP, discount: float) -> np.ndarray:
    """Q* up to a constant, [states, actions], by policy iteration on the sparse tables."""
    model, near = for_discount(model, discount), min(discount, NEARLY_ONE)
    chain, values, tried = _uniform(model), None, set()
    spare_rounds = _SPARE_ROUNDS
    while True:
        # Measured from a trap, the other states' values would be too vast to tell apart.
        values = Resolvent(chain, near, 0 if values is None else int(values.argmax())).values(values)
        q = model.rewards + near * (model.transitions @ values).reshape(model.rewards.shape)
        gain, best = (q.max(1) - chain.rewards - near * chain.expect(values)).max(), q.argmax(1)
        # A trap makes values vast. A gain that is small beside them may be real, or only rounding.
        spare_rounds -= gain <= _TIE * np.abs(q).max()
        if (
            gain <= _NO_GAIN * np.abs(model.rewards).max()
            or not spare_rounds
            or hash(best.tobytes()) in tried
        ):
            return q
        tried.add(hash(best.tobytes()))
        chain = _following(model, best[:, None] == np.arange(model.actions))


def _uniform(model: POMDP) -> Explicit:
    return _following(model, np.full(model.rewards.shape, 1 / model.actions))


def _following(model: POMDP, policy: np.ndarray) -> Explicit:
    """The chain of a policy [states, actions]."""
    state, action = np.nonzero(policy)
    shape = model.states, model.states * model.actions
    choices = sparse.csr_array((1.0 * policy[state, action], (state, state * model.actions + action)), shape)
    return Explicit(choices @ model.transitions, (policy * model.rewards).sum(1), model.start)
