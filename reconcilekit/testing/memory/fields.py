"""Objects as sets of field paths, which is what server-side apply merges, prunes and owns.

A path is a tuple of elements as `managedFields` spells them: `f:name` for a field, `k:{...}` for an item of a
keyed list and `v:...` for an item of a set.
"""

from collections.abc import Iterable, Iterator, Set
from typing import Any, NamedTuple

from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import FREE_FORM, Schema
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.schema import encode, field_schema, list_identity

Path = tuple[str, ...]

_ABSENT = object()


class _Child(NamedTuple):
    value: Any
    schema: Schema
    declared: bool


def _children(value: Any, schema: Schema) -> dict[str, _Child] | None:
    """The parts that can be owned one by one, or None for a value that is owned as a whole."""
    if isinstance(value, dict) and schema.get("x-kubernetes-map-type") != "atomic":
        declared = schema.get("properties", ())
        return {
            f"f:{name}": _Child(child, field_schema(schema, name) or FREE_FORM, name in declared)
            for name, child in value.items()
        }
    if isinstance(value, list) and (list_type := schema.get("x-kubernetes-list-type")) in ("set", "map"):
        prefix = "v:" if list_type == "set" else "k:"
        return {
            prefix + list_identity(item, schema).decode(): _Child(item, schema["items"], False)
            for item in value
        }
    return None


def _rebuild(like: Any, parts: Iterable[tuple[str, Any]]) -> Any:
    if isinstance(like, list):
        return [value for _, value in parts]
    return {element[2:]: value for element, value in parts}


def compare(old: Any, new: Any, schema: Schema) -> tuple[set[Path], set[Path]]:
    """The paths that were added or changed, and those that were removed."""
    changed: set[Path] = set()
    removed: set[Path] = set()

    def visit(old: Any, new: Any, schema: Schema, path: Path) -> None:
        if old == new and encode(old) == encode(new):
            return
        before, after = _children(old, schema), _children(new, schema)
        if new is _ABSENT:
            removed.add(path)
        elif old is _ABSENT or not (
            (before is not None or old is None) and (after is not None or new is None)
        ):
            changed.add(path)
        for element, child in (after or {}).items():
            previous = before[element].value if before and element in before else _ABSENT
            visit(previous, child.value, child.schema, (*path, element))
        for element, child in (before or {}).items():
            if not after or element not in after:
                visit(child.value, _ABSENT, child.schema, (*path, element))

    visit(old, new, schema, ())
    return changed, removed


def stated(config: Any, schema: Schema, path: Path = ()) -> Iterator[Path]:
    """The paths that an applied configuration has an opinion on."""
    children = _children(config, schema)
    if children is None or config == {}:
        yield path
    for element, child in (children or {}).items():
        if not child.declared:
            yield (*path, element)
        yield from stated(child.value, child.schema, (*path, element))


def merge(live: Any, config: Any, schema: Schema) -> Any:
    ours, theirs = _children(config, schema), _children(live, schema)
    if config is None and theirs:
        return live
    if ours is None or theirs is None:
        return config
    if len(theirs) < len(live):
        raise NotModelledError("an apply to a list that holds an item twice")
    merged = {
        element: merge(theirs[element].value, child.value, child.schema) if element in theirs else child.value
        for element, child in ours.items()
    }
    order = _interleave(list(theirs), list(ours)) if isinstance(config, list) else {**theirs, **ours}
    return _rebuild(config, ((e, merged[e] if e in merged else theirs[e].value) for e in order))


def _interleave(live: list[str], applied: list[str]) -> Iterator[str]:
    """Applied items in their order. Each other item stays ahead of the shared one that it preceded."""
    position = 0
    for index, element in enumerate(applied):
        shared = next((later for later in applied[index:] if later in live), None)
        while position < len(live) and live[position] != shared:
            if live[position] not in applied:
                yield live[position]
            position += 1
        yield element
    yield from (element for element in live[position:] if element not in applied)


def prune(value: Any, schema: Schema, dropped: Set[Path], kept: Set[Path], path: Path = ()) -> Any:
    """Remove what a manager no longer states and nobody else owns. A field that this empties goes too."""
    children = _children(value, schema)
    if not children:
        return value
    parts = []
    for element, child in children.items():
        here = (*path, element)
        if not _reaches(dropped, here):
            parts.append((element, child.value))
        elif child.declared and _is_lost(child, kept, here):
            continue
        elif _reaches(kept, here) if child.declared else (here in kept or here not in dropped):
            parts.append((element, prune(child.value, child.schema, dropped, kept, here)))
    return _rebuild(value, parts) if parts else None


def _is_lost(child: _Child, kept: Set[Path], path: Path) -> bool:
    """The real server overlooks an object with no owned field and an empty keyed list, even if it is owned itself."""
    fields = _children(child.value, child.schema) or {}
    has_empty_list = any(
        each.value == [] and _children([], each.schema) is not None for each in fields.values()
    )
    return has_empty_list and not any(_reaches(kept, (*path, element)) for element in fields)


def _reaches(paths: Set[Path], prefix: Path) -> bool:
    return any(path[: len(prefix)] == prefix for path in paths)


def to_tree(paths: Set[Path]) -> Json:
    """Paths in the `FieldsV1` form, where `.` marks a member that also has members below it."""
    tree: Json = {}
    for path in sorted(paths, key=len, reverse=True):
        node = tree
        for element in path:
            node = node.setdefault(element, {})
        if node:
            node["."] = {}
    return tree


def from_tree(tree: Json, path: Path = ()) -> Iterator[Path]:
    if path and not tree:
        yield path
    for element, below in tree.items():
        yield from [path] if element == "." else from_tree(below, (*path, element))


def dotted(path: Path) -> str:
    """A path as conflict messages spell it."""
    return "".join(_spell(element) for element in path)


def _spell(element: str) -> str:
    marker, text = element[:2], element[2:]
    if marker == "k:":
        return "[" + ",".join(pair[1:].replace('":', "=", 1) for pair in text[1:-1].split(",")) + "]"
    return f"[={text}]" if marker == "v:" else f".{text}"
