"""The exact verdict on one representation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from suffice.analysis.exact.joint import Joint, Process, Unit
from suffice.analysis.exact.objectives import DEFAULTS, Objectives, kept, named_objectives
from suffice.analysis.exact.partitions import as_codes
from suffice.analysis.exact.plates import Gallery, Graph, Plate
from suffice.analysis.exact.witnesses import Witness, witness_for, witness_for_any
from suffice.analysis.reports.reported import Reported
from suffice.envs.lookup import AnMDP, as_mdp
from suffice.envs.mdp import FORMULAS, Convention, sampling
from suffice.errors import unknown
from suffice.results import measured, number, text_table

KEPT = "I(Z; S)"
_MOST_STATES_VALUED = 1024


@dataclass(frozen=True, repr=False)
class Sufficiency(Reported):
    process: Process
    codes: np.ndarray
    convention: Convention
    """Of "all rewards"."""
    values: dict[str, float]
    witness: Witness | None
    """For the MDP's own reward; None if the representation is Q*-sufficient for it."""
    witness_for_all: Witness | None

    @property
    def q_sufficient(self) -> bool:
        return self.witness is None

    @property
    def pi_sufficient(self) -> bool:
        return not (self.witness and self.witness.disagree)

    @property
    def q_sufficient_for_all(self) -> bool:
        return self.witness_for_all is None

    @property
    def pi_sufficient_for_all(self) -> bool:
        return not (self.witness_for_all and self.witness_for_all.disagree)

    @property
    def gallery(self) -> Gallery:
        mdp = self.process.mdp
        witnesses = {
            f"the MDP's {FORMULAS[mdp.convention]}": self.witness,
            f"every {FORMULAS[self.convention]}": self.witness_for_all,
        }
        setting = f"{preamble(self.process)} The representation has {self.codes.any(0).sum():,} codes."
        plates = [
            Plate(name=name, setting=setting, finding=_verdict(own), graph=own and Graph.of(own))
            for name, own in witnesses.items()
        ]
        return Gallery(mdp.name, plates)

    def page(self) -> dict[str, Any]:
        return {"template": "exact", "title": "The exact verdict on a representation", "c": self.gallery}

    def to_json(self) -> dict[str, Any]:
        verdicts = ("q_sufficient", "pi_sufficient", "q_sufficient_for_all", "pi_sufficient_for_all")
        return {
            **conditions(self.process),
            "partition": self.codes.argmax(1).tolist() if (self.codes.max(1) == 1).all() else None,
            "values": self.values,
            "all_rewards": self.convention,
            **{name: getattr(self, name) for name in verdicts},
            "witness": self.witness and self.witness.to_json(),
            "witness_for_all": self.witness_for_all and self.witness_for_all.to_json(),
            **super().to_json(),
        }

    def __repr__(self) -> str:
        values = [(name, number(value, 4)) for name, value in self.values.items()]
        return f"{self.gallery}\n{text_table(('objective', self.process.unit), values)}"


def _verdict(witness: Witness | None) -> str:
    if witness is None:
        return "Q*-sufficient and π*-sufficient."
    return "Q*-insufficient" + (" and π*-insufficient." if witness.disagree else ", but π*-sufficient.")


def sufficiency(
    mdp: AnMDP,
    partition: ArrayLike,
    objectives: Objectives | None = None,
    *,
    rewards: Convention | None = None,
    policy: ArrayLike | None = None,
    distribution: ArrayLike | None = None,
    unit: Unit = "bits",
) -> Sufficiency:
    """A representation's exact values, and its Q* and π* verdicts for the MDP's reward and for all.

    `partition` is each state's block, or p(z | s) as [states, codes]. `rewards` says what "all rewards"
    may depend on; by default, what the MDP's own does. Above 1,024 states only the objectives asked for are
    valued.
    """
    mdp = as_mdp(mdp)
    convention = convention_of(rewards or mdp.convention)
    process, codes = Process(mdp, sampling(mdp, policy, distribution), unit), as_codes(mdp, partition)
    if objectives is None:
        objectives = DEFAULTS if mdp.states <= _MOST_STATES_VALUED else ()
    joint, start = Joint(process, codes[None]), start_of(process)
    values = {name: own(joint).item() for name, own in ({KEPT: kept} | named_objectives(objectives)).items()}
    own = witness_for(mdp, codes, start, mdp.rewards)
    covers_all = own if convention == mdp.convention else None
    every = (
        covers_all if covers_all and covers_all.disagree else witness_for_any(mdp, codes, start, convention)
    )
    rows = (
        measured("exact_value", value, env=mdp.name, target=name, unit=unit) for name, value in values.items()
    )
    return Sufficiency(tuple(rows), process, codes, convention, values, own, every or covers_all)


def convention_of(name: Convention) -> Convention:
    if name not in FORMULAS:
        raise unknown("reward convention", name, FORMULAS)
    return name


def start_of(process: Process) -> np.ndarray:
    return process.sampling.states if process.mdp.start is None else process.mdp.start


def conditions(process: Process) -> dict[str, Any]:
    mdp = process.mdp
    return {
        "mdp": mdp.name,
        "states": mdp.states,
        "actions": mdp.actions,
        "discount": mdp.discount,
        "rewards": mdp.convention,
        "sampling": process.sampling.description,
        "unit": process.unit,
    }


def preamble(process: Process) -> str:
    start = "there too" if process.mdp.start is None else "where the MDP does"
    return f"{process.mdp}.\nData comes from {process.sampling.description}. Returns start {start}."
