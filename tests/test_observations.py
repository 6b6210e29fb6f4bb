import numpy as np
import pytest

from suffice import SufficeError
from suffice.observations import Conversion, Member, leaves
from suffice.spaces import Observations

FRAMES = np.random.default_rng(0).integers(256, size=(5, 16, 24, 3), dtype=np.uint8)


def converted(tree, **declared):
    batch = leaves(tree)
    members = {
        name: Member(
            own.shape[1:], own.dtype, **{"low": own.min(), "high": own.max()} | declared.get(name, {})
        )
        for name, own in batch.items()
    }
    conversion = Conversion(members)
    values = conversion(batch)
    assert (values.shape[1:], values.dtype) == (conversion.space.shape, conversion.space.dtype)
    return values, conversion


@pytest.mark.parametrize(
    "stored",
    [FRAMES, FRAMES.transpose(0, 3, 1, 2), FRAMES / 255, FRAMES.astype(np.float32), FRAMES.astype(np.int64)],
)
def test_every_spelling_of_an_image_gives_the_same_bytes(stored):
    values, conversion = converted(stored)
    np.testing.assert_array_equal(values, FRAMES, strict=True)
    assert conversion.shapes == {"": [16, 24, 3]}


def test_grey_frames_and_stacks_become_channels():
    np.testing.assert_array_equal(converted(FRAMES[..., 0])[0], FRAMES[..., :1])
    expected = np.concatenate([FRAMES, 255 - FRAMES], -1)
    stack = np.stack([FRAMES, 255 - FRAMES], 1)
    np.testing.assert_array_equal(converted(stack)[0], expected)
    np.testing.assert_array_equal(converted(stack.transpose(0, 1, 4, 2, 3))[0], expected)
    np.testing.assert_array_equal(converted({"right": 255 - FRAMES, "left": FRAMES})[0], expected)


@pytest.mark.parametrize("values", [FRAMES[:, :4, :, 0] / 255, FRAMES[..., 0] / 50, FRAMES[..., 0] - 0.5])
def test_floats_that_are_not_pixels_are_not_rounded(values):
    np.testing.assert_array_equal(converted(values)[0], values.reshape(5, -1).astype(np.float32))


def test_members_are_sorted_and_a_discrete_is_one_hot():
    tree = {"z": np.array([[0.5], [1.5]]), "a": np.array([-1, 1])}
    assert converted(tree, a={"classes": 3})[0].tolist() == [[1, 0, 0, 0.5], [0, 0, 1, 1.5]]
    assert converted(tuple(np.full((1, 1), float(at)) for at in range(12)))[0].tolist() == [list(range(12))]
    with pytest.raises(SufficeError, match="is 1, outside its space"):
        converted(tree, a={"classes": 2})


def test_an_image_leads_the_numbers_beside_it():
    values, conversion = converted({"angle": np.full((5, 2), 7.0), "camera": FRAMES.transpose(0, 3, 1, 2)})
    assert conversion.space == Observations(shape=(16 * 24 * 3 + 2,), image=(16, 24, 3))
    np.testing.assert_allclose(values[:, :-2].reshape(FRAMES.shape) * 255, FRAMES, atol=1e-4)
    assert (values[:, -2:] == 7).all()
