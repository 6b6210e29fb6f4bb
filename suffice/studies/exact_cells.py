"""What a study with an `[exact]` table asks for: every partition of each MDP, or a search."""

from typing import Any, Literal

from suffice.analysis.exact.joint import Unit
from suffice.analysis.exact.search import Counterexamples, Search, counterexample
from suffice.analysis.exact.survey import Survey, exact, require_enumerable
from suffice.envs.lookup import as_mdp
from suffice.settings import Settings, parse_call


class Exact(Settings):
    distribution: Literal["uniform"] | None = None
    unit: Unit = "bits"

    def check(self, world: Any) -> None:
        if not isinstance(world, Search):
            require_enumerable(as_mdp(world).states)

    def run(self, env: str, objective: str, seed: int) -> Survey | Counterexamples:
        if search := search_in(env):
            return counterexample(objective, seed=seed, **dict(search))
        return exact(env, objective, **dict(self))


def search_in(env: str) -> Search | None:
    """In place of a world, `search` or `search(rewards="state-action")` stands for random MDPs."""
    name, settings = parse_call(env) if env.startswith("search") else ("", {})
    return Search(**settings) if name == "search" else None
