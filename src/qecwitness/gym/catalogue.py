"""The levels that a server offers. A client's text is never taken as a path."""

from collections.abc import Sequence

from qecwitness.errors import InputError
from qecwitness.gym.levels import (
    NAMED_LEVELS,
    Level,
    LevelLike,
    load_level,
    parse_spec,
    surface_level,
)

MAX_DETECTORS_ON_REQUEST = 1_500  # all clients wait while a level is built


class Catalogue:
    def __init__(self, extra: Sequence[LevelLike] = ()) -> None:
        self.levels: dict[str, Level] = {}
        for level in map(load_level, [*NAMED_LEVELS, *extra]):
            if self.levels.setdefault(level.name, level).digest != level.digest:
                raise InputError(f"Two different levels are called {level.name}. Rename one file.")

    def __call__(self, name: str) -> Level:
        """Takes a name, a surface code, or a key, of which only the digest has to match."""
        if name in self.levels:
            return self.levels[name]
        label, is_key, digest = name.rpartition("@")
        if is_key:
            for level in filter(None, [self.levels.get(label), *self.levels.values()]):
                if level.digest == digest:
                    return level
            raise InputError(
                f"The server does not have the circuit that {label[:80]!r} holds, even if it has "
                "one of that name. Start it with: qecwitness serve --level FILE"
            )
        spec = parse_spec(name)
        if started_with := next((each for each in self.levels.values() if each.spec == spec), None):
            return started_with
        if spec.size > MAX_DETECTORS_ON_REQUEST:
            raise InputError(
                f"{spec} has more than {MAX_DETECTORS_ON_REQUEST:,} detectors, the most that a "
                f"server builds on request. Start it with: qecwitness serve --level {spec}"
            )
        return surface_level(spec)
