"""Values that an operator draws at random, such as passwords. They are known by differing between two clean runs."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from reconcilekit.testing.exploration.comparison import Difference, Snapshot, differences
from reconcilekit.testing.exploration.paths import Path, at, dotted
from reconcilekit.testing.exploration.trial import END, Outcome

_SHORTEST_SECRET = 8


class Chance:
    def __init__(self) -> None:
        self._places: dict[tuple[str, Path], None] = {}

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(map(_spelled, self._places))

    def learn(self, outcome: Outcome, again: Outcome) -> None:
        """`again` is the same trial under another seed."""
        for moment, snapshot in outcome.snapshots.items():
            for each in differences(snapshot, again.snapshots[moment]) if moment in again.snapshots else ():
                if each.path is not None and _are_values(each):
                    self._places[each.name, each.path] = None

    def explains(self, difference: Difference) -> bool:
        return (difference.name, difference.path) in self._places and _are_values(difference)

    def touches(self, name: str) -> bool:
        return any(name == place[0] for place in self._places)

    def drawn_again(self, clean: Outcome, outcome: Outcome) -> Iterator[str]:
        for place in self._places:
            # A message in a status may well quote a random name in more ways than the clean run did.
            if place[1][:1] != ("status",) and (made := _draws(outcome, *place)) > _draws(clean, *place) > 0:
                yield f"{_spelled(place)} is generated {made} times, and {_draws(clean, *place)} in the clean run"

    def fallen_apart(self, expected: Snapshot, found: Snapshot) -> Iterator[str]:
        """A password that is kept in two places must still be the same in both."""
        alike = defaultdict(list)
        for place in self._places:
            if isinstance(value := _plain(expected, *place), str) and len(value) >= _SHORTEST_SECRET:
                alike[value].append(place)
        for first, *others in alike.values():
            for other in others:
                values = _plain(found, *first), _plain(found, *other)
                if None not in values and values[0] != values[1]:
                    yield f"{_spelled(first)} no longer equals {_spelled(other)}"


def _spelled(place: tuple[str, Path]) -> str:
    return f"{place[0]}: {dotted(place[1])}"


def _are_values(difference: Difference) -> bool:
    return all(isinstance(each, str | int | float) for each in (difference.expected, difference.found))


def _plain(snapshot: Snapshot, name: str, path: Path) -> Any:
    objects = snapshot.state.get(name, [])
    value = at(objects[0], path) if len(objects) == 1 else None
    if value and at(objects[0], ("kind",)) == "Secret" and path[0] == "data" and "<" not in value:
        return base64.b64decode(value).decode(errors="replace")
    return value


def _draws(outcome: Outcome, name: str, path: Path) -> int:
    masker = outcome.snapshots[END].masker
    versions = (stored for prefix, stored in outcome.history if masker.name(prefix, stored) == name)
    return len({str(value) for stored in versions if (value := at(masker.object(stored), path)) is not None})
