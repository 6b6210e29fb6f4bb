from dataclasses import replace

import jax
import numpy as np
import pytest

import suffice
from suffice import SufficeError
from suffice.data.windows import in_order
from suffice.encoders import Encoder, Smoothed
from suffice.encoders.inferred import infer_features
from suffice.encoders.model import Steps
from suffice.encoders.posterior import evidence_bound
from suffice.encoders.read_outs import READ_OUTS


@pytest.fixture(scope="module")
def data():
    return suffice.collect("heaven-hell", 600)


@pytest.fixture(scope="module")
def encoder(data):
    return suffice.train("filter(rewards=true, size=3) + 0.1*inverse", data, steps=20, memory=8, latent=8)


def changed_from(data, time, what):
    """Every episode, with its observations or rewards different from observation `time` on."""
    times = np.arange(len(data.observations)) - np.repeat(data.first_row, data.lengths + 1)
    if what == "observations":
        return replace(
            data, observations=np.where(times[:, None] >= time, 1 - data.observations, data.observations)
        ), times
    return replace(data, rewards=data.rewards + (times[times > 0] >= time)), times


@pytest.mark.parametrize("kind", READ_OUTS)
def test_the_future_never_changes_a_causal_read_out(encoder, data, kind, tmp_path):
    own = encoder.read_out(kind)
    z = suffice.encode(own, data)
    assert isinstance(own, Encoder)
    assert z.shape[1:] == own.features.shape
    other, times = changed_from(changed_from(data, 5, "rewards")[0], 5, "observations")
    differs = (suffice.encode(own, other) != z).any(1)
    np.testing.assert_array_equal(differs, times >= 5)

    own.save(tmp_path / "z")
    loaded = suffice.load_encoder(tmp_path / "z")
    np.testing.assert_array_equal(suffice.encode(loaded, data), z)
    assert (loaded.name, loaded.log) == (own.name, own.log)


def test_a_filter_is_the_same_step_by_step_as_over_whole_episodes(encoder, data):
    whole = infer_features(encoder.source.inferrer, data, recurrent=True)
    np.testing.assert_allclose(suffice.encode(encoder.read_out("recurrent"), data), whole, atol=1e-5)


def with_posterior(encoder, **switches):
    inferrer = encoder.source.inferrer
    return replace(
        encoder.source, inferrer=inferrer.replace(posterior=inferrer.posterior.replace(**switches))
    )


@pytest.mark.parametrize(("future", "rewards", "first"), [(0, False, 5), (2, True, 3), ("all", False, 0)])
def test_the_same_weights_see_just_what_the_switches_allow(encoder, data, future, rewards, first):
    inferrer = with_posterior(encoder, future=future, rewards=rewards).inferrer
    z = infer_features(inferrer, data, recurrent=False)
    for what in ("observations", "rewards"):
        other, times = changed_from(data, 5, what)
        differs = (infer_features(inferrer, other, recurrent=False) != z).any(1)
        np.testing.assert_array_equal(differs, (times >= first) & (rewards or what == "observations"))


def test_padding_changes_no_elbo(encoder, data):
    inferrer = with_posterior(encoder, future="all").inferrer
    [(window, _)] = in_order(data, np.array([data.lengths.argmin()]))
    spare = data.lengths.max() - data.lengths.min()
    assert spare > 0
    cut = jax.tree.map(lambda x: x[:, : max(x.shape[1] - spare, 0)], window)

    @jax.jit
    def bound(window):
        return jax.vmap(evidence_bound, (None, 0, 0))(
            inferrer.model, inferrer.infer(window, None)[1], Steps.of(window)
        )

    assert bound(window).item() == pytest.approx(bound(cut).item(), rel=1e-5)


def test_a_smoother_is_probed_and_stored_but_cannot_act(encoder, data, tmp_path):
    with_posterior(encoder, future="all").default.save(tmp_path / "z")
    assert isinstance(suffice.load_encoder(tmp_path / "z"), Encoder)
    smoothed = suffice.load_encoder(tmp_path / "z", "latent")
    assert isinstance(smoothed, Smoothed)
    assert suffice.probe(smoothed, data, reference=False).final("probe_r2", "x") > 0.2
    with pytest.raises(SufficeError, match=r"sees future observations.*distilled"):
        suffice.control(smoothed, "heaven-hell")


def test_a_warm_start_keeps_its_model_if_the_data_fits_its_levels(encoder, data):
    objective, fewer = encoder.name, replace(data, rewards=np.abs(data.rewards))
    again = suffice.train(objective, fewer, start=encoder, frozen="heads", steps=2)
    jax.tree.map(np.testing.assert_array_equal, again.model.params, encoder.model.params)
    with pytest.raises(SufficeError, match=r"reward takes only the values.*held still"):
        suffice.train(objective, replace(data, rewards=2 * data.rewards), start=encoder, frozen="heads")
    with pytest.raises(SufficeError, match="levels for 1 columns, and this data has 8"):
        suffice.train("filter(levels=[[0, 1]])", data)
