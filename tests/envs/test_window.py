from itertools import islice

import pygame
import pytest
from worlds import Clock, Scripted, track

from suffice import SufficeError
from suffice.envs import Catcher, play


def test_a_policy_plays():
    assert list(islice(play("catcher", Scripted(track), fps=10_000), 4)) == [1, 1, 1, 1]


def test_keys_move_the_paddle_on_screen_and_escape_closes(monkeypatch):
    presses, screens = iter([pygame.K_LEFT] * 15 + [pygame.K_SPACE, pygame.K_UP, pygame.K_ESCAPE]), []

    def events():
        screens.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        return [pygame.event.Event(pygame.KEYDOWN, key=next(presses))]

    monkeypatch.setattr(pygame.event, "get", events)
    assert list(play(Catcher(gripper=True), fps=10_000)) == []
    corner = [tuple(screen[4, 59 * 8]) for screen in screens]
    assert corner[0] == (0, 0, 0)
    assert {corner[-3], corner[-2]} == {(255, 255, 255), (0, 255, 0)}
    assert corner[-1] == corner[-2]


def test_a_world_without_a_picture_is_refused():
    with pytest.raises(SufficeError, match="cannot be shown"):
        next(play(Clock()))
