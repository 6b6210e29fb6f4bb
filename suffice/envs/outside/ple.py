"""The games of the PyGame Learning Environment, where it is installed."""

import io
import os
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from suffice import registry
from suffice.envs.outside.gymnasium import Gymnasium
from suffice.errors import SufficeError, unknown


def ple(game: str = "Catcher", horizon: int = 1000, **options: Any) -> Gymnasium:
    """From pixels, with the numbers in the game's own state as labels. `options` go to the game's class."""
    make: Any = partial(_Game, game, options)
    make.__name__ = registry.call("ple", {"game": game, **options})
    return Gymnasium(make, labels=_numbers, horizon=horizon)


class _Game(gym.Env[np.ndarray, Any]):
    def __init__(self, name: str, options: dict[str, Any]) -> None:
        # Without these, PLE opens a window, or fails on a machine with no screen or sound.
        for name_of_driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(name_of_driver, "dummy")
        with redirect_stdout(io.StringIO()):
            try:
                from ple import PLE, games
            except ImportError as error:
                raise SufficeError(
                    f"PLE cannot be imported ({error}). Install it from its repository, "
                    "ntasfi/PyGame-Learning-Environment on GitHub."
                ) from None
            known = {key: own for key, own in vars(games).items() if isinstance(own, type)}
            if name not in known:
                raise unknown("PLE game", name, known)
            self.ple = PLE(known[name](**options), fps=30, display_screen=False)
        # Every game would draw on pygame's one display.
        self.ple.game.screen = self.ple.game.screen.copy()
        self.keys = self.ple.getActionSet()
        self.action_space = gym.spaces.Discrete(len(self.keys))
        self.observation_space = gym.spaces.Box(0, 255, self._frame().shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.ple.game.rng.seed(self.np_random.integers(2**32))
        self.ple.reset_game()
        # A reset draws nothing, so the screen would still show the previous episode.
        self.ple.act(self.ple.NOOP)
        return self._frame(), self._state()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = self.ple.act(self.keys[action])
        return self._frame(), reward, self.ple.game_over(), False, self._state()

    def _frame(self) -> np.ndarray:
        """pygame's are [x, y, colour]."""
        from pygame import surfarray

        return surfarray.array3d(self.ple.game.screen).swapaxes(0, 1)

    def _state(self) -> dict[str, Any]:
        return self.ple.game.getGameState() or {}


def _numbers(observation: np.ndarray, state: dict[str, Any], env: _Game) -> dict[str, Any]:
    return {name: value for name, value in state.items() if np.isscalar(value)}
