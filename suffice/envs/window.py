"""A pygame window on a world, for the keyboard or a policy."""

import importlib.util
import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from suffice import registry, seeds
from suffice.envs import driver
from suffice.envs.base import Playable
from suffice.envs.lookup import as_env
from suffice.errors import SufficeError
from suffice.policy import Policy, RandomPolicy

_SIDE = 512


def play(
    env: Playable | str, policy: Policy | None = None, *, seed: int = 0, fps: int = 20
) -> Iterator[float]:
    """Show episodes until the window is closed or Escape is pressed, yielding the return of each.

    The arrow keys act while they are held; space acts once for each press.
    """
    world: Any = as_env(env)
    if not isinstance(world, Playable):
        raise SufficeError(
            f"{registry.spelled(world)} cannot be shown. Give it `picture` and `keyboard` methods."
        )
    if policy is not None:
        policy.check(world.spec)
    if importlib.util.find_spec("pygame") is None:
        raise SufficeError("The window needs pygame-ce. Install it with: pip install pygame-ce")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    actor, key = policy or RandomPolicy(world.spec.actions), seeds.key(seed, "play")
    begin, take, act = jax.jit(driver.begin), jax.jit(driver.take), jax.jit(driver.act)
    picture = jax.jit(world.picture)
    instance, total = begin(world, actor, key), 0.0
    height, width = picture(instance.state).shape[:2]
    zoom = max(_SIDE // max(height, width), 1)
    arrows = {"left": pygame.K_LEFT, "right": pygame.K_RIGHT, "up": pygame.K_UP, "down": pygame.K_DOWN}
    try:
        pygame.display.init()
        screen, clock = pygame.display.set_mode((width * zoom, height * zoom)), pygame.time.Clock()
        pygame.display.set_caption("suffice")
        while True:
            frame = pygame.surfarray.make_surface(np.asarray(picture(instance.state)).swapaxes(0, 1))
            screen.blit(pygame.transform.scale(frame, screen.get_size()), (0, 0))
            pygame.display.flip()
            clock.tick(fps)

            events = pygame.event.get()
            pressed = {event.key for event in events if event.type == pygame.KEYDOWN}
            if pygame.K_ESCAPE in pressed or any(event.type == pygame.QUIT for event in events):
                return
            key, step_key, reset_key = jax.random.split(key, 3)
            if policy is None:
                keys = {
                    name for name, code in arrows.items() if code in pressed or pygame.key.get_pressed()[code]
                }
                keys |= {"space"} if pygame.K_SPACE in pressed else set()
                instance = take(world, instance, world.keyboard(keys), step_key)
            else:
                instance, _ = act(world, policy, instance, step_key)
            total += float(instance.timestep.reward)
            if instance.timestep.ended:
                pygame.display.set_caption(f"suffice: last return {total:.4g}")
                yield total
                instance, total = begin(world, actor, reset_key), 0.0
    except pygame.error as error:
        raise SufficeError(f"The window failed: {error}. Run this where there is a screen.") from None
    finally:
        pygame.quit()
