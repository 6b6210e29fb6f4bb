"""The table of key spellings: which stored array plays which role."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from suffice.data.reading import Reading, option
from suffice.errors import SufficeError, unknown

SPELLINGS = {
    "actions": "actions action acts act a action_* actions_* act_*",
    "rewards": "rewards reward rews rew r",
    "terminated": "terminations terminated terminals terminal termination terminateds is_terminal term",
    "truncated": "truncations truncated timeouts timeout truncation truncateds is_truncated trunc time_outs "
    "episode_terminals is_last dones_float time_limit_truncated infos/time_limit/truncated",
    "done": "dones done is_done",
    "continues": "discounts discount not_dones not_done",
    "episode": "episode_id episode_ids episode episodes episode_index episode_idx episode_number episode_num "
    "ep ep_id ep_idx eps_id traj_id traj_ids trajectory_id trajectory traj",
    "world": "env_id env_ids env_index env_idx env worker worker_id",
    "step": "step steps t timestep timesteps time_step step_id step_index step_idx frame_index "
    "transition_number",
    "step_type": "step_type step_types",
    "starts": "episode_starts episode_start is_first firsts first",
    "lengths": "lengths episode_lengths ep_lengths ep_lens ep_len traj_lengths path_lengths seq_lens lens",
    "offsets": "indices offsets ep_offset episode_offsets episode_ends",
    "mask": "mask masks valid valids filled",
    "observations": "observations observation obs o observations_* observation_* obs_* images image pixels "
    "frames rgb states state state_feature s state_*",
    "labels": "labels label infos info qpos qvel states state true_* label_* labels_* info_*",
}
"""The first spelling that matches wins, except that labels take them all. A key plays one role."""

Roles = dict[str, list[str]]
_SEVERAL = ("observations", "actions", "labels")
"""The roles that a group (obs/arm) or numbered columns (obs_0) can fill."""
_NEXT = re.compile(r"(?<![a-z])next[_/]?(?=[a-z])|^new_|_(next|tp1|prime)(?![a-z])")


@lru_cache(maxsize=2**16)
def plain(key: str) -> str:
    """Without case and punctuation: "Episode ID" and "episodeId" are episode_id, and "obs[0]" is obs_0."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower().replace(".", "/")
    return re.sub(r"[^\w/*]+", "_", spaced).strip("_")


def natural(key: str) -> list[str | int]:
    """Sorts episode_2 before episode_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", key))]


def find(role: str, keys: Collection[str], reading: Reading) -> list[str]:
    """The keys of one role: those selected, or else those spelled for it. It may be none."""
    selectors = getattr(reading, role)
    if selectors is not None:
        return list(dict.fromkeys(key for selector in selectors for key in _selected(selector, keys)))
    present = [key for key in keys if not _NEXT.search(plain(key))]
    found = (_spelled(spelling, present, role in _SEVERAL) for spelling in SPELLINGS[role].split())
    if role == "labels":
        return sorted({key for own in found for key in own}, key=natural)
    return next(filter(None, found), [])


def select(selectors: Iterable[str], keys: Collection[str]) -> list[str]:
    """Each selector must match something."""
    found = {selector: _selected(selector, keys) for selector in selectors}
    for selector, own in found.items():
        if not own:
            raise unknown("key", selector, keys)
    return list(dict.fromkeys(key for own in found.values() for key in own))


def assign(keys: Collection[str], reading: Reading) -> Roles:
    roles = {role: select(given, keys) for role in SPELLINGS if (given := getattr(reading, role)) is not None}
    for role in SPELLINGS:
        if role not in roles:
            taken = {key for own in roles.values() for key in own}
            roles[role] = find(role, [key for key in keys if key not in taken], reading)
        if role not in _SEVERAL and len(roles[role]) > 1:
            raise SufficeError(
                f"{listed(roles[role])} all match {role}. Choose with {option(f'{role}=KEY')}."
            )
    for role in ("observations", "actions"):
        if not roles[role]:
            raise SufficeError(
                f"No key is spelled like {role}; there are {listed(keys)}. "
                f"Name them with {option(f'{role}=KEY,KEY')}."
            )
    if reading.next_observations is None:
        following = successors(roles["observations"], keys)
        roles["next_observations"] = list(following.values()) * (len(following) == len(roles["observations"]))
    else:
        roles["next_observations"] = select(reading.next_observations, keys)
        if len(roles["next_observations"]) not in (0, len(roles["observations"])):
            raise SufficeError(f"next_observations needs a key for each of {listed(roles['observations'])}.")
    return roles


def successors(wanted: Iterable[str], keys: Iterable[str]) -> dict[str, str]:
    """For each key that has one, the key of its value a step later: next_obs/arm for obs/arm."""
    later = {_stem(_NEXT.sub("", plain(key))): key for key in keys if _NEXT.search(plain(key))}
    return {key: later[_stem(plain(key))] for key in wanted if _stem(plain(key)) in later}


def listed(keys: Iterable[str], most: int = 20) -> str:
    names = list(keys)
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most:,} more" * (len(names) > most))


def _stem(name: str) -> str:
    return re.sub(r"s(?![a-z])", "", name).replace("observation", "ob")


def _selected(selector: str, keys: Collection[str]) -> list[str]:
    return [selector] if selector in keys else _spelled(plain(selector), keys, True)


def _spelled(spelling: str, keys: Collection[str], several: bool) -> list[str]:
    start = spelling.partition("*")[0]
    keys = [key for key in keys if plain(key).startswith(start)]
    exact = [key for key in keys if fnmatchcase(plain(key), spelling)]
    if not exact and several:
        exact = [key for key in keys if re.fullmatch(rf"{re.escape(spelling)}(/.+|_?\d+)", plain(key))]
    # Named columns keep the file's order, which is the world's more often than the alphabet's is.
    numbered = len({re.sub(r"\d+", "", plain(key)) for key in exact}) == 1
    return sorted(exact, key=lambda key: natural(plain(key))) if numbered else exact
