"""End states, with all masked that may rightly differ between two runs, and the differences that remain."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from reconcilekit.model import Json
from reconcilekit.testing.exploration.state import BOOKKEEPING
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.server import MemoryServer

EndState = dict[str, list[Any]]
"""Masked objects by their masked names, which objects with generated names share."""

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UNORDERED = ("conditions", "finalizers", "ownerReferences")
_LONGEST_VALUE = 120
_ABSENT = object()


class Masker:
    def __init__(
        self, servers: Mapping[str, MemoryServer], dead_uids: set[str], masks: Sequence[str]
    ) -> None:
        self._dead_uids = dead_uids
        generated = {name for server in servers.values() for name in server.writer.generated_names}
        # Only the suffix, so that a name that was generated from a generated name is masked in both places.
        suffixes = sorted({re.escape(name[-6:]) for name in generated})
        self._generated = re.compile("|".join(suffixes)) if suffixes else None
        self._masks = [re.compile(mask) for mask in masks]

    def text(self, text: str) -> str:
        text = _UID.sub(lambda uid: "<deleted uid>" if uid[0] in self._dead_uids else "<uid>", text)
        text = _TIME.sub("<time>", text)
        if self._generated:
            text = self._generated.sub(lambda suffix: suffix[0][:-5] + "<generated>", text)
        for mask in self._masks:
            text = mask.sub("<masked>", text)
        return text

    def value(self, value: Any, generation: int | None = None, name: str = "") -> Any:
        if name in ("resourceVersion", "generation"):
            return "<number>"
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
        pairs = [
            (self.text(str(key)), self.value(child, generation, str(key))) for key, child in value.items()
        ]
        masked, repeats = {}, Counter[str]()
        for key, child in sorted(pairs, key=encode):
            repeats[key] += 1
            masked[key if repeats[key] == 1 else f"{key} #{repeats[key]}"] = child
        return masked


def end_state(
    servers: Mapping[str, MemoryServer], outside: Mapping[str, object], masker: Masker, ignore: Sequence[str]
) -> EndState:
    state: EndState = defaultdict(list)
    for prefix, server in servers.items():
        for stored in server.store.everything():
            if stored.kind.resource not in (*BOOKKEEPING, CRDS):
                name = masker.text(f"{stored.namespace}/{stored.name}".lstrip("/"))
                masked = masker.value(without(stored.obj, ignore), stored.metadata.get("generation"))
                state[f"{prefix}{stored.kind.kind} {name}"].append(masked)
    for name, value in outside.items():
        state[name].append(masker.value(msgspec.to_builtins(value, order="deterministic", str_keys=True)))
    return {name: sorted(objects, key=encode) for name, objects in sorted(state.items())}


def without(obj: Json, paths: Sequence[str]) -> Json:
    """The object less these dotted paths. A path goes through lists, and its last part may hold dots."""
    if not paths:
        return obj
    result = {}
    for name, value in obj.items():
        below = [path.removeprefix(f"{name}.") for path in paths if path.startswith(f"{name}.")]
        if isinstance(value, list):
            value = [without(item, below) if isinstance(item, dict) else item for item in value]
        elif isinstance(value, dict):
            value = without(value, below)
        if name not in paths and not (below and value == {}):
            result[name] = value
    return result


def differences(clean: EndState, faulty: EndState) -> Iterator[str]:
    for name in sorted(clean | faulty):
        expected, found = clean.get(name, []), faulty.get(name, [])
        if not expected or not found:
            yield f"{name}: {'is left over' if found else 'is missing'}"
        elif len(expected) != len(found):
            yield f"{name}: there are {len(found)}, and {len(expected)} in the clean run"
        else:
            is_secret = name.rpartition(" ")[0].rpartition("/")[2] == "Secret"
            for before, after in zip(expected, found, strict=True):
                for path, left, right in _changes(before, after, ""):
                    values = (
                        "differs" if is_secret else f"is {_shown(right)}, and {_shown(left)} in the clean run"
                    )
                    yield f"{name}: {path or 'the state'} {values}"


def _changes(left: Any, right: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            yield from _changes(left.get(key, _ABSENT), right.get(key, _ABSENT), f"{path}.{key}".lstrip("."))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from _changes(*pair, f"{path}[{index}]")
    elif left != right:
        yield path, left, right


def _shown(value: Any) -> str:
    text = "absent" if value is _ABSENT else encode(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
