from dataclasses import replace

import numpy as np
import pytest
from worlds import Trio

import suffice
from suffice import SufficeError


@pytest.fixture(scope="module")
def data():
    return suffice.collect("light", 20_000)


def merging(partition):
    def merged(observations):
        return np.eye(6)[list(map(int, partition))][observations.argmax(1)]

    return merged


def test_the_audit_of_an_encoder_that_cannot_see_the_light(data, tmp_path):
    probes = suffice.probe(merging("001234"), data, reference=False)
    bits = {"forward": 1.5, "state": 1, "inverse": 0.5}
    for name, kind in (("forward", "bound"), ("state", "bound"), ("inverse", "estimate")):
        assert probes.final(f"frozen_{kind}", name) == pytest.approx(bits[name] * np.log(2), abs=0.03)
    assert probes.final("frozen_ceiling", "forward") > np.log(1024)
    assert probes.final("reward_r2") > 0.99
    # The action shows in the next state only at the light, which is every other step.
    actions = [probes.final("action_accuracy", target) for target in ("z", "z, z'")]
    assert actions == pytest.approx([0.5, 0.75], abs=0.04)

    # An episode has 25 lights, and a blind guess gets half of them.
    assert probes.final("value_return", "critic") == 25
    assert probes.final("value_loss") == pytest.approx(12.5, abs=0.6)
    assert probes.final("value_gap") == pytest.approx(0.25, abs=0.03)

    assert {pair.target for pair in probes.aliased} == {"state", "best action"}
    for pair in probes.aliased:
        rows = data.first_row[pair.episodes] + pair.steps
        assert sorted(data.labels[rows, 0]) == sorted(pair.values["state"]) == [0, 1]
        np.testing.assert_array_equal(pair.observations, data.observations[rows])
        assert not data.episodes_in("train")[pair.episodes].any()
    assert probes.final("aliased_share", "state") == pytest.approx(0.5, abs=0.08)

    scores = [probes.final(f"{kind}_accuracy", "state") for kind in ("probe", "shuffled", "visited")]
    assert scores == pytest.approx([0.75, 0.25, 0.75], abs=0.04)
    assert [row.step for row in probes.rows if row.metric == "curve_accuracy"] == [250, 1000, 4000]
    probes.save(tmp_path / "report")
    assert (tmp_path / "report/report.html").read_text().count("data:image/png") == 2


def test_a_harmless_merge_costs_nothing_and_a_faithful_encoder_confuses_nothing(data):
    harmless = suffice.probe(merging("012222"), data, labels=False, audit="values,aliasing")
    assert (harmless.final("value_loss"), harmless.final("aliased_share", "best action")) == (0, 0)
    features = 1000 * data.observations + 50
    assert not suffice.probe(features, data, labels=False, audit="values,aliasing").aliased


def test_in_many_dimensions_only_what_is_dropped_is_aliased():
    x = np.random.default_rng(0).normal(size=(300, 21, 8))
    log = {"observations": x, "actions": np.zeros((300, 20), int), "lengths": np.full(300, 20)}
    wide = suffice.load(log | {"observations": np.concatenate([x, x[::-1], x[:, ::-1]], -1)})
    assert suffice.probe("raw", wide, audit="aliasing").final("aliased_share", "observation") == 0
    labelled = suffice.load(log | {"labels": x})
    probes = suffice.probe(lambda batch: batch[:, 1:], labelled, labels=False, audit="aliasing")
    shares = [row.value for row in probes.rows if row.metric == "aliased_share"]
    assert shares[0] > 0.8
    assert max(shares[1:]) == 0


def test_a_changed_mdp_is_not_taken_for_the_one_of_its_name():
    data = suffice.collect(replace(suffice.envs.City().mdp, discount=0.5), 500)
    with pytest.raises(SufficeError, match="needs the data's world"):
        suffice.probe("raw", data, labels=False, audit="values")


def test_without_labels(data):
    bare = replace(
        data, spec=data.spec.changed(labels=()), labels=data.labels[:, :0], visible=data.visible[:, :0]
    )
    [pair, _] = suffice.probe(merging("001234"), bare, audit="aliasing").aliased
    assert sorted(pair.observations.argmax(1)) == [0, 1]
    with pytest.raises(SufficeError, match="needs labels"):
        suffice.probe("raw", bare, audit=False)


def test_the_value_probe_with_continuous_actions_and_with_a_useless_critic():
    world = Trio(continuous=True)
    data, critic = (
        suffice.collect(world, 3000),
        suffice.control("truth", world, steps=2000, episodes=1).policy,
    )
    seeing, blind = (
        suffice.probe(own, data, labels=False, audit="values", env=world, critic=critic)
        for own in (lambda batch: batch[:, [0, 1]], lambda batch: batch[:, [1, 2]])
    )
    assert seeing.final("value_loss") < 0.3 < 0.6 < blind.final("value_loss")

    upside_down = {
        name: own | {"Dense_2": {key: -table for key, table in own["Dense_2"].items()}}
        for name, own in critic.policy.critics.items()
    }
    useless = critic.replace(policy=critic.policy.replace(critics=upside_down))
    assert "no better than uniform" in str(
        suffice.probe("raw", data, labels=False, audit="values", env=world, critic=useless)
    )
