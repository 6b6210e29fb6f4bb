"""Catcher, with the rules of the PyGame Learning Environment's game at 64x64 and 30 frames a second."""

from collections.abc import Set
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from suffice.envs import circles
from suffice.envs.base import World
from suffice.policy import TimeStep
from suffice.spaces import Discrete, Label, Observations, Spec

SIZE = 64
PADDLE_WIDTH, PADDLE_HEIGHT, PADDLE_Y, PADDLE_START = 13, 3, 58, 25
RIGHT_WALL = SIZE - PADDLE_WIDTH
FRUIT_SIDE = 4
IMPULSE, FRICTION, FALL = 0.021 * SIZE, 0.9, 0.00095 * SIZE * 1000 / 30
WHITE, GREEN, SALMON = (255, 255, 255), (0, 255, 0), (255, 120, 120)
LEFT, RIGHT, STAY, MOVES = 0, 1, 2, 3

_LABELS = (
    Label(name="paddle_x", unit="pixels", span=(0, RIGHT_WALL)),
    Label(name="paddle_velocity", unit="pixels/step", span=(-8, 8)),
    Label(name="fruit_x", unit="pixels", span=(8, 52)),
    Label(name="fruit_y", unit="pixels", span=(1 - FRUIT_SIDE, SIZE - 1)),
)
_GRIPPER = Label(name="gripper", classes=2)


class CatcherState(NamedTuple):
    """Positions are the top-left corners of sprites, in whole pixels; y grows downward."""

    paddle_x: Array
    paddle_velocity: Array
    fruit_x: Array
    fruit_y: Array
    open: Array
    background: circles.Circles


class Catcher(World):
    """Move a paddle under one falling fruit: +1 for a catch, -1 for a miss, and the episode ends.

    Actions are left, right and stay. With `gripper`, three more do the same and toggle the gripper, which
    starts at random and is green when open; a fruit that meets a closed gripper pays -1.
    """

    gripper: bool = False
    distractors: int = Field(default=0, ge=0, le=100)
    """How many coloured circles are drawn behind the game."""
    motion: circles.Motion = "frame"
    """Whether the circles are redrawn each "frame", each "episode", or "drift"."""

    @property
    def spec(self) -> Spec:
        return Spec(
            observations=Observations(shape=(SIZE, SIZE, 3), dtype="uint8"),
            actions=Discrete(count=2 * MOVES if self.gripper else MOVES),
            labels=(*_LABELS, _GRIPPER) if self.gripper else _LABELS,
            horizon=43,
        )

    def reset(self, key: Array) -> tuple[CatcherState, TimeStep]:
        fruit_key, gripper_key, circles_key = jax.random.split(key, 3)
        state = CatcherState(
            jnp.int32(PADDLE_START),
            jnp.float32(0),
            *spawn(fruit_key),
            open=jax.random.bernoulli(gripper_key) if self.gripper else jnp.array(True),
            background=circles.scatter(circles_key, self.distractors, SIZE),
        )
        return state, self._timestep(state, jnp.float32(0))

    def step(self, state: CatcherState, action: Array, key: Array) -> tuple[CatcherState, TimeStep]:
        fruit_key, circles_key = jax.random.split(key)
        state, reward = advance(state, action, *spawn(fruit_key))
        if self.distractors:
            state = state._replace(background=circles.move(state.background, self.motion, circles_key, SIZE))
        return state, self._timestep(state, reward)

    def picture(self, state: CatcherState) -> Array:
        paddle = _rectangle(state.paddle_x, jnp.int32(PADDLE_Y), PADDLE_WIDTH, PADDLE_HEIGHT)
        fruit = _rectangle(state.fruit_x, state.fruit_y, FRUIT_SIDE, FRUIT_SIDE)
        paddle_colour = jnp.where(state.open & self.gripper, _packed(GREEN), _packed(WHITE))
        background = circles.paint(state.background, SIZE)
        pixels = jnp.where(fruit, _packed(SALMON), jnp.where(paddle, paddle_colour, background))
        return (pixels[..., None] >> jnp.array([[[16, 8, 0]]])).astype(jnp.uint8)

    def keyboard(self, keys: Set[str]) -> Array:
        move = LEFT if "left" in keys else RIGHT if "right" in keys else STAY
        return jnp.int32(move + MOVES * (self.gripper and "space" in keys))

    def _timestep(self, state: CatcherState, reward: Array) -> TimeStep:
        values = {**state._asdict(), "gripper": state.open}
        on_screen = (state.fruit_y > -FRUIT_SIDE) & (state.fruit_y < SIZE)
        return TimeStep(
            observation=self.picture(state),
            reward=reward,
            terminated=reward != 0,
            truncated=jnp.array(False),
            labels={label.name: values[label.name] for label in self.spec.labels},
            visible={"fruit_x": on_screen, "fruit_y": on_screen},
        )


def with_distractors(**settings: Any) -> Catcher:
    return Catcher(**{"distractors": 10, **settings})


def with_gripper(**settings: Any) -> Catcher:
    return Catcher(**{"gripper": True, **settings})


def spawn(key: Array) -> tuple[Array, Array]:
    """A new fruit: one of 12 columns, and one of 7 heights above the screen."""
    height, column = jnp.divmod(jax.random.randint(key, (), 0, 7 * 12), 12)
    return FRUIT_SIDE * (column + 2), -FRUIT_SIDE * (height + 1)


def touches(offset: Array, fruit_y: Array) -> Array:
    """Whether a fruit `offset` pixels right of the paddle hits it.

    The original centres its collision boxes on the sprites' corners, so this zone lies left of the paddle.
    """
    return (offset >= -7) & (offset <= 8) & (fruit_y >= 56) & (fruit_y <= 61)


def advance(state: CatcherState, action: Array, spawn_x: Array, spawn_y: Array) -> tuple[CatcherState, Array]:
    """The rules, given where the next fruit would appear. Collisions are judged before anything moves."""
    toggle, move = jnp.divmod(action, MOVES)
    is_open = state.open ^ (toggle == 1)
    touched = touches(state.fruit_x - state.paddle_x, state.fruit_y)
    over = touched | (state.fruit_y >= SIZE)
    reward = jnp.where(over, jnp.where(touched & is_open, 1, -1), 0).astype(jnp.float32)

    velocity = FRICTION * (state.paddle_velocity + IMPULSE * jnp.array([-1, 1, 0])[move])
    position = state.paddle_x + velocity
    # Casting truncates toward zero, as the original's integer rectangles do.
    return state._replace(
        paddle_x=jnp.clip(position, 0, RIGHT_WALL).astype(jnp.int32),
        paddle_velocity=jnp.where((position <= 0) | (position >= RIGHT_WALL), 0, velocity),
        fruit_x=jnp.where(over, spawn_x, state.fruit_x),
        fruit_y=(jnp.where(over, spawn_y, state.fruit_y) + FALL).astype(jnp.int32),
        open=is_open,
    ), reward


def _rectangle(x: Array, y: Array, width: int, height: int) -> Array:
    index = jnp.arange(SIZE)
    return ((index >= y) & (index < y + height))[:, None] & ((index >= x) & (index < x + width))[None, :]


def _packed(colour: tuple[int, int, int]) -> int:
    return int.from_bytes(bytes(colour))
