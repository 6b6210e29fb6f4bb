"""What a representation keeps: each label's scores on held-out episodes, its verdict, and the audit."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.audit.auditing import Parts, audited, has_evidence, parts_of
from suffice.analysis.audit.tables import Audit
from suffice.analysis.probes.alignment import doubts
from suffice.analysis.probes.decoders import KINDS, commonest_share, score, score_name
from suffice.analysis.probes.subject import Subject
from suffice.analysis.probes.verdicts import FEWEST_TEST_EPISODES, Verdict, judge, skill
from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.reported import Reported
from suffice.analysis.reports.tables import Table
from suffice.data.episodes import A_DATASET, Episodes
from suffice.data.origin import world_of
from suffice.data.summary import coverage
from suffice.encoders.base import Encoder
from suffice.encoders.foreign import as_encoder, is_belief
from suffice.encoders.neural import NeuralEncoder
from suffice.encoders.offline import AnEncoder
from suffice.encoders.read_outs import ReadOut, Smoothed
from suffice.envs.lookup import AWorld
from suffice.errors import SufficeError, expect
from suffice.objectives.representations import train
from suffice.objectives.training import Training
from suffice.policy import Policy
from suffice.results import Row, measured, number
from suffice.rl.critics import LearnedCritic
from suffice.spaces import Label


@dataclass(frozen=True, repr=False)
class Probes(Reported):
    labels: tuple[Label, ...]
    decoded: dict[str, np.ndarray]
    """For each label, [2, visible test rows]: the true values, and the MLP probe's readings."""
    aliased: tuple[Aliased, ...] = ()
    notes: tuple[str, ...] = ()

    def skill(self, label: Label, prefix: str = "probe") -> float:
        chance = self._get("chance_accuracy", label) if label.classes else 0
        return skill(self._get(f"{prefix}_{score_name(label)}", label), chance)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        enough = bool(self.labels) and self.final("test_episodes") >= FEWEST_TEST_EPISODES
        return {
            label.name: judge(
                max(self.skill(label, kind) for kind in KINDS),
                self.skill(label, "supervised") if enough else math.nan,
            )
            for label in self.labels
        }

    @property
    def table(self) -> Table:
        header = (
            "label",
            "score",
            "linear",
            "MLP",
            "on the mean",
            "supervised",
            "MLP error",
            "covered",
            "verdict",
        )
        return Table("Labels, on held-out episodes", header, list(map(self._line, self.labels)))

    @property
    def audit(self) -> Audit:
        first = self.rows[0]
        hidden = [name for name, verdict in self.verdicts.items() if verdict == Verdict.NOT_OBSERVABLE]
        return Audit(Comparison(first.env, self.rows), {first.representation: self.aliased}, hidden)

    def page(self) -> dict[str, Any]:
        return {"template": "probes", "title": f"What {self.rows[0].representation} keeps", "probes": self}

    def to_json(self) -> dict[str, Any]:
        aliased = [pair.to_json() for pair in self.aliased]
        return {**super().to_json(), "verdicts": self.verdicts, "aliased": aliased, "notes": self.notes}

    def __repr__(self) -> str:
        title = f"Probes of {self.rows[0].representation}, on held-out episodes\n"
        labels = title + self.table.text if self.labels else ""
        return "\n".join(filter(None, [labels, str(self.audit), *self.notes]))

    def _line(self, label: Label) -> tuple[str, ...]:
        scores = (
            self._get(f"{prefix}_{score_name(label)}", label) for prefix in (*KINDS, "mean", "supervised")
        )
        return (
            label.name,
            f"accuracy (chance {number(self._get('chance_accuracy', label))})" if label.classes else "R²",
            *map(number, scores),
            f"{number(self._get('probe_rmse', label))} {label.unit}",
            f"{self._get('coverage', label):.0%}",
            self.verdicts[label.name],
        )

    def _get(self, metric: str, label: Label) -> float:
        return (
            self.final(metric, label.name) if any(_is(row, metric, label) for row in self.rows) else math.nan
        )


def probe(
    encoder: AnEncoder | np.ndarray | Mapping[str, Any],
    data: Episodes,
    *,
    seed: int = 0,
    reference: Encoder | bool = True,
    labels: bool = True,
    audit: Parts = True,
    env: AWorld | None = None,
    critic: Policy | None = None,
    policy: Policy | None = None,
    aligned: bool = False,
) -> Probes:
    """Decode each label from z, score the decoders on the test episodes, and audit z.

    `encoder` may be a callable; an array of features with one row for each observation; or a mapping of
    `features`, `episode` and `t`. Rows that look shifted are refused unless `aligned` vouches for them.

    A label that reads poorly is judged against the supervised reference, which is trained here unless
    `reference` is that encoder already, or False. With `labels` False, only the audit runs.

    `audit` is True, False or some of "values", "transitions", "aliasing", "curve", "shuffled" and "visited".
    `env` is the data's world, by default the one it was collected from. `critic` is the policy of an agent on
    the true state, which is trained here if Q* needs it. `policy` visits the states; by default Q* does.
    """
    expect(data, Episodes, A_DATASET)
    parts = parts_of(audit)
    if not has_evidence(data.spec, parts):
        data.spec.require_labels("Probing")
    if isinstance(reference, Encoder) and reference.name != "supervised":
        raise SufficeError(f"The reference must be a supervised encoder, and this one is {reference.name}.")
    for given in (critic, policy):
        expect(given, Policy | None, "a policy (from control or load_policy)")
    world, judge_of_values = (
        world_of(data, env) if parts or is_belief(encoder) else None,
        LearnedCritic.of(critic) if critic else None,
    )
    for acting in filter(None, (judge_of_values, policy)):
        acting.check(world.spec if world else data.spec)
    subject, related = Subject.given(as_encoder(encoder, data.spec, world), data, seed, aligned)

    probes = _label_probes(subject, reference, related) if labels and data.spec.labels else Probes((), (), {})
    found = audited(subject, parts, world, judge_of_values, policy)
    if not (probes.rows or found.rows):
        raise SufficeError(" ".join(["Nothing is left to probe.", *found.notes]))
    if subject.encoder is None and not aligned:
        found.notes += doubts(related, probes.verdicts.values())
    if probes.labels and probes.final("test_episodes") < FEWEST_TEST_EPISODES:
        found.notes.append("One test episode cannot show that a label is lost. Collect more episodes.")
    rows = subject.named([*probes.rows, *found.rows])
    return replace(probes, rows=rows, aliased=tuple(found.aliased), notes=(*subject.notes, *found.notes))


def _label_probes(subject: Subject, reference: Encoder | bool, related: bool) -> Probes:
    data, seed = subject.data, subject.seed
    labels, test, covered = data.spec.labels, data.rows_in("test"), coverage(data)

    def rescored(prefix: str, other: Subject) -> list[Row]:
        return other.decoders.scores(prefix, other.features, data, test)

    linear, readings = subject.decoders.pairs(subject.features, data, test)
    rows = [row for label in labels for row in _rows(label, linear[label.name], readings[label.name])]
    rows += [measured("coverage", covered[label.name].covered, target=label.name) for label in labels]
    rows.append(measured("test_episodes", data.episodes_in("test").sum()))
    rows += rescored("mean", subject.mean) if subject.mean else []
    if not data.visible.any():
        reference = False
    if not related and Verdict.KEPT not in Probes(tuple(rows), labels, readings).verdicts.values():
        # With no reference nothing can be called lost, which features in the wrong order would not show.
        reference = False
    if reference is True and Verdict.INCONCLUSIVE in Probes(tuple(rows), labels, readings).verdicts.values():
        reference = train("supervised", data, seed=seed, **_budget(subject.encoder))
    rows += (
        rescored("supervised", Subject.of(reference, data, seed)) if isinstance(reference, Encoder) else []
    )
    return Probes(tuple(rows), labels, readings)


def _is(row: Row, metric: str, label: Label) -> bool:
    return (row.metric, row.target) == (metric, label.name)


def _rows(label: Label, linear: np.ndarray, mlp: np.ndarray) -> Iterator[Row]:
    seen = mlp.shape[1]
    for kind, pair in zip(KINDS, (linear, mlp), strict=True):
        yield score(kind, label, pair)
        if not label.classes:
            error = math.sqrt(((pair[1] - pair[0]) ** 2).mean()) if seen else math.nan
            yield measured(f"{kind}_rmse", error, target=label.name, unit=label.unit)
    if label.classes:
        yield measured("chance_accuracy", commonest_share(mlp[0]), target=label.name)


def _budget(encoder: Encoder | Smoothed | None) -> dict[str, Any]:
    """The settings of the reference: the encoder's network and inputs, and its budget if that was larger."""
    if isinstance(encoder, ReadOut | Smoothed):
        encoder = encoder.source.reader
    if not isinstance(encoder, NeuralEncoder):
        return {}
    trained = encoder.record.origin.get("settings", {}).get("steps", 0) if encoder.record else 0
    inputs = encoder.architecture.shape | {"latent": Training().latent}
    return inputs | {"steps": max(trained, Training(**inputs).budget)}
