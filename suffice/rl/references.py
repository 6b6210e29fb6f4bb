"""The policy that regret is measured against. Like the learner, it sees only observations."""

from suffice.data.collection import collect
from suffice.encoders.neural import observation_scaling
from suffice.envs.base import Env, yardsticks_of
from suffice.errors import SufficeError
from suffice.policy import Policy
from suffice.rl.backpropagation import Backpropagation, fresh_policy, improve
from suffice.rl.returns import mean_return
from suffice.spaces import Continuous

ON_TRUTH = "trained on the true system"
_SEED, _EPISODES, _DAMPINGS = 0, 2000, (0.95, 0.99)


def train_on_truth(world: Env) -> Policy:
    """By backpropagation through the world itself, which needs continuous actions. No seed changes it."""
    scaling = observation_scaling(collect(world, 100 * world.spec.horizon))
    policies = []
    for damping in _DAMPINGS:
        settings = Backpropagation(damping=damping)
        policies.append(
            improve(world, fresh_policy(world.spec, scaling, settings, _SEED), settings, _SEED).policy
        )
    return max(policies, key=lambda policy: _score(world, policy))


def _score(world: Env, policy: Policy) -> float:
    return mean_return(world, policy, _EPISODES, _SEED, "reference")


def best_reference(world: Env, on_truth: Policy | None) -> tuple[str, Policy]:
    """A reward that steps, like Dark Room's, has no gradient. There a hand-written policy wins."""
    require_reference(world)
    candidates = dict(yardsticks_of(world))
    if isinstance(world.spec.actions, Continuous):
        candidates[ON_TRUTH] = on_truth or train_on_truth(world)
    return max(candidates.items(), key=lambda own: _score(world, own[1]))


def require_reference(world: Env) -> None:
    if not (yardsticks_of(world) or isinstance(world.spec.actions, Continuous)):
        raise SufficeError(
            "Regret needs a reference policy, and none can be trained through discrete actions. "
            "Give the world a `yardsticks` property with a good policy in it."
        )
