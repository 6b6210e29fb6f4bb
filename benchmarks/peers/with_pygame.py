"""Catcher's rules and frames in a plain pygame loop, under uniform actions."""

import random

import numpy as np
import pygame
from contest import enter


def catcher(steps, direct=False):
    """Frames are read by `surfarray`, as usual; or, with `direct`, from the surface's own bytes."""

    def work():
        screen, frames = pygame.Surface((64, 64), depth=24), np.empty((steps, 64, 64, 3), np.uint8)
        over = True
        for frame in frames:
            if over:
                paddle, velocity, x, y = 25, 0.0, 4 * random.randrange(2, 14), -4 * random.randrange(1, 8)
            over = y >= 64 or (-7 <= x - paddle <= 8 and 56 <= y <= 61)
            velocity = 0.9 * (velocity + 1.344 * random.randrange(-1, 2))
            position, y = paddle + velocity, int(y + 2.027)
            paddle, velocity = int(min(max(position, 0), 51)), velocity * (0 < position < 51)
            screen.fill((0, 0, 0))
            screen.fill((255, 255, 255), (paddle, 58, 13, 3))
            screen.fill((255, 120, 120), (x, y, 4, 4))
            if direct:
                frame.ravel()[:] = np.frombuffer(screen.get_buffer(), np.uint8)
            else:
                frame[:] = pygame.surfarray.array3d(screen).swapaxes(0, 1)

    return work


enter(catcher=catcher)
