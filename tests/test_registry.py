import pytest

from suffice import SufficeError, registry
from suffice.envs import Catcher
from suffice.settings import parse_assignments


@pytest.mark.parametrize(
    "given",
    [
        "catcher(distractors=3, motion=drift, gripper=true)",
        " catcher-grip ( distractors = 3, motion='drift', ) ",
        {"name": "catcher-distractors", "distractors": 3, "motion": "drift", "gripper": True},
    ],
)
def test_spellings_of_one_world(given):
    assert registry.build("env", given) == Catcher(distractors=3, motion="drift", gripper=True)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(k, n) for k in ("env", "network", "objective", "agent") for n in registry.names(k) if n != "ple"],
)
def test_every_part_is_rebuilt_from_its_description(kind, name):
    part = registry.build(
        kind, f"{name}(source='CartPole-v1', labels=state)" if name == "gymnasium" else name
    )
    for own in [term for _, term in part.as_sum().terms] if kind == "objective" else [part]:
        assert registry.build(kind, registry.describe(own)) == own


def test_a_nested_part_keeps_its_own_settings():
    agent = registry.build("agent", "sac(network=patches(width=7))")
    assert registry.describe(agent)["network"] == {"name": "patches", "channels": [16, 32, 32], "width": 7}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("catchr", "Unknown env 'catchr'. Did you mean 'catcher'"),
        ("catcher(distractor=1)", "Did you mean 'distractors'"),
        ("catcher(distractors=-1)", "'distractors'.*greater than or equal to 0"),
        ("catcher(10)", "Write key=value"),
        ("catcher(", "Write name or"),
        ("catcher(gripper=1, gripper=0)", "once"),
    ],
)
def test_mistakes_name_their_cause(given, message):
    with pytest.raises(SufficeError, match=message):
        registry.build("env", given)


def test_settings_are_never_evaluated():
    assert parse_assignments("a=print(1), b=1e-3, c=[1, 2], d=none") == {
        "a": "print(1)",
        "b": 0.001,
        "c": [1, 2],
        "d": None,
    }


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(SufficeError, match="taken"):
        registry.register("objective", "forward")(Catcher)
