"""Running the parts of an audit that the data, the encoder and the world allow."""

from collections.abc import Collection
from dataclasses import dataclass, field

from suffice import progress
from suffice.analysis.audit.aliasing import Aliased, aliasing
from suffice.analysis.audit.controls import curve_rows, shuffled_rows, visited_rows
from suffice.analysis.audit.transitions import transition_rows
from suffice.analysis.audit.values import true_values, value_rows
from suffice.analysis.probes.subject import Subject
from suffice.envs.host import AnyEnv
from suffice.envs.tabular import Tabular
from suffice.errors import unknown
from suffice.policy import Policy
from suffice.results import Row
from suffice.rl.controlling import control
from suffice.rl.critics import Critic, ExactCritic, LearnedCritic
from suffice.spaces import Discrete, Spec

PARTS = ("values", "transitions", "aliasing", "curve", "shuffled", "visited")
Parts = bool | str | Collection[str]


@dataclass
class Evidence:
    rows: list[Row] = field(default_factory=list)
    aliased: list[Aliased] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the reader, such as what was left out and what it needs."""


def parts_of(audit: Parts) -> list[str]:
    if isinstance(audit, bool):
        return list(PARTS) * audit
    parts = audit.replace(",", " ").split() if isinstance(audit, str) else list(audit)
    for part in set(parts).difference(PARTS):
        raise unknown("part of the audit", part, PARTS)
    return parts


def has_evidence(spec: Spec, parts: Collection[str]) -> bool:
    return bool(spec.labels or {"transitions", "aliasing"}.intersection(parts))


def needs_agent(env: AnyEnv) -> bool:
    """Whether Q* has to come from an agent on the true state."""
    return has_values(env.spec) and not isinstance(env, Tabular)


def has_values(spec: Spec) -> bool:
    return bool(spec.labels) and spec.actions != Discrete(count=1)


def audited(
    subject: Subject, parts: Collection[str], env: AnyEnv | None, critic: Critic | None, policy: Policy | None
) -> Evidence:
    data, found, q = subject.data, Evidence(), None
    if "values" in parts and has_values(data.spec):
        if critic is None and isinstance(env, Tabular):
            critic = ExactCritic.of(env)
        elif critic is None and env is not None:
            progress.console.print(
                "Training SAC on the true state, for the value probe. --critic reuses one."
            )
            critic = LearnedCritic.of(control("truth", env, seed=subject.seed, episodes=1).policy)
        if critic is None:
            found.notes.append("The value probe needs the data's world (--env), or a truth agent (--critic).")
        else:
            q = true_values(critic, data)
            found.rows += value_rows(subject, critic, q, env)
    if "transitions" in parts:
        found.rows += transition_rows(subject)
    if "aliasing" in parts:
        rows, found.aliased = aliasing(subject, q)
        found.rows += rows
    if not data.spec.labels:
        return found
    found.rows += curve_rows(subject) if "curve" in parts else []
    found.rows += shuffled_rows(subject) if "shuffled" in parts else []
    if "visited" in parts:
        if env and subject.encoder and (acting := policy or critic):
            found.rows += visited_rows(subject, env, acting)
        else:
            found.notes.append("Probes on visited states need an encoder, its world (--env) and a --policy.")
    return found
