"""States at rest, with all masked that may rightly differ between two runs, and the differences that remain."""

import base64
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from reconcilekit.client.field_managers import INTENT
from reconcilekit.testing.exploration.paths import Path, changes_between, dotted, shown, without
from reconcilekit.testing.memory.builtin.defaults import TEMPLATE_GENERATION
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.store import Stored
from reconcilekit.toolkit.marks import RESTART_ON

# These are computed from UIDs, which are masked, and from what is compared anyway.
DIGESTS = (INTENT, RESTART_ON)

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SHORTEST_TIME = 20
_UNORDERED = ("conditions", "finalizers", "ownerReferences")
_COUNTERS = ("resourceVersion", "generation", TEMPLATE_GENERATION)


@attrs.frozen(kw_only=True, slots=False)
class Masker:
    dead_uids: frozenset[str]
    generated_names: frozenset[str]
    masks: Sequence[re.Pattern[str]]
    ignore: Sequence[str]

    @functools.cached_property
    def _generated(self) -> re.Pattern[str] | None:
        # Only the suffix, so that a name that was generated from a generated name is masked in both places.
        suffixes = sorted({re.escape(name[-6:]) for name in self.generated_names})
        return re.compile("|".join(suffixes)) if suffixes else None

    def name(self, prefix: str, stored: Stored) -> str:
        return f"{prefix}{stored.kind.kind} " + self.text(f"{stored.namespace}/{stored.name}".lstrip("/"))

    def object(self, stored: Stored) -> Any:
        obj = without(stored.obj, self.ignore)
        if stored.kind.kind == "Secret" and not stored.kind.custom and obj.get("data"):
            obj = obj | {"data": {key: self._encoded(value) for key, value in obj["data"].items()}}
        return self.value(
            _without_empties(obj) if stored.kind.custom else obj, stored.metadata.get("generation")
        )

    def text(self, text: str) -> str:
        if len(text) >= _SHORTEST_TIME:
            text = _UID.sub(lambda uid: "<deleted uid>" if uid[0] in self.dead_uids else "<uid>", text)
            text = _TIME.sub("<time>", text)
        if self._generated:
            text = self._generated.sub(lambda suffix: suffix[0][:-5] + "<generated>", text)
        return self._with_masks(text)

    def _encoded(self, data: str) -> str:
        """Only the user's masks apply, since a password that looks like a UID must still be compared."""
        plain = base64.b64decode(data).decode(errors="surrogateescape")
        return base64.b64encode(self._with_masks(plain).encode(errors="surrogateescape")).decode()

    def _with_masks(self, text: str) -> str:
        for mask in self.masks:
            text = mask.sub("<masked>", text)
        return text

    def value(self, value: Any, generation: int | None = None, name: str = "") -> Any:
        if name in _COUNTERS or name in DIGESTS:
            return "<masked>"
        if name == "observedGeneration" and generation:
            return "<current>" if value == generation else "<behind>"
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            items = [self.value(item, generation) for item in value]
            # An order that may come from masked names or times means nothing either.
            return sorted(items, key=encode) if name in _UNORDERED or items != list(value) else items
        if not isinstance(value, dict):
            return value
        pairs = [(self.text(key), self.value(child, generation, key)) for key, child in value.items()]
        if len(masked := dict(pairs)) == len(pairs):
            return masked
        masked, repeats = {}, Counter[str]()
        for key, child in sorted(pairs, key=encode):
            repeats[key] += 1
            masked[key if repeats[key] == 1 else f"{key} #{repeats[key]}"] = child
        return masked


def _without_empties(value: Any) -> Any:
    """In a custom object, a list or a map that was emptied is as good as one that was never written."""
    if isinstance(value, dict):
        return {
            name: inner for name, each in value.items() if (inner := _without_empties(each)) not in ({}, [])
        }
    return list(map(_without_empties, value)) if isinstance(value, list) else value


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Snapshot:
    """Every cluster and outside system at one moment. Each object comes with the prefix of its cluster."""

    objects: Sequence[tuple[str, Stored]]
    fakes: Mapping[str, Any]
    masker: Masker
    events: int
    """How long the timeline was."""

    @functools.cached_property
    def state(self) -> dict[str, list[Any]]:
        """Masked objects by their masked names, which objects with generated names share."""
        state = defaultdict(list)
        for prefix, stored in self.objects:
            state[self.masker.name(prefix, stored)].append(self.masker.object(stored))
        for name, value in self.fakes.items():
            state[name].append(self.masker.value(value))
        return {name: sorted(objects, key=encode) for name, objects in state.items()}

    def find(self, like: Stored) -> Stored | None:
        """The object of the main cluster that has the same kind and name."""
        wanted = "", like.kind.resource, like.namespace, like.name
        return next((s for p, s in self.objects if (p, s.kind.resource, s.namespace, s.name) == wanted), None)


class Difference(NamedTuple):
    """Without a path, `expected` and `found` say how many objects have this name."""

    name: str
    path: Path | None
    expected: Any
    found: Any

    @property
    def kind(self) -> str:
        return self.name.rpartition(" ")[0].rpartition("/")[2]

    def describe(self, reference: str) -> str:
        if self.path is None and not (self.expected and self.found):
            return f"{self.name}: {'is left over' if self.found else 'is missing'}"
        if self.path is None:
            return f"{self.name}: there are {self.found}, and {self.expected} {reference}"
        values = f"is {shown(self.found)}, and {shown(self.expected)} {reference}"
        return f"{self.name}: {dotted(self.path) or 'the state'} {'differs' if self.kind == 'Secret' else values}"


def differences(expected: Snapshot, found: Snapshot, *, statuses: bool = True) -> Iterator[Difference]:
    for name in sorted(expected.state | found.state):
        left, right = expected.state.get(name, []), found.state.get(name, [])
        if len(left) != len(right):
            yield Difference(name, None, len(left), len(right))
            continue
        if not statuses and name not in expected.fakes:
            left, right = (
                sorted((without(o, ["status"]) for o in side), key=encode) for side in (left, right)
            )
        for before, after in zip(left, right, strict=True):
            yield from (Difference(name, *change) for change in changes_between(before, after))
