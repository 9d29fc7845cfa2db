"""Places in JSON documents, as tuples, since a key may hold dots."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from reconcilekit.model import Json
from reconcilekit.testing.memory.schema import encode

Path: TypeAlias = tuple[str | int, ...]


def dotted(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def shown(value: Any, longest: int = 120) -> str:
    text = "absent" if value is None else encode(value).decode()
    return text if len(text) <= longest else f"{text[:longest]}..."


def at(document: Any, path: Path) -> Any:
    """The value there, or None."""
    for part in path:
        if isinstance(part, int):
            document = document[part] if isinstance(document, list) and part < len(document) else None
        else:
            document = document.get(part) if isinstance(document, dict) else None
    return document


def with_value(document: Any, path: Path, value: Any) -> Any:
    """A copy that has this value there, or for None does not have the field."""
    if not path:
        return value
    first = path[0]
    inner = with_value(at(document, (first,)), path[1:], value)
    if isinstance(first, int):
        return [*document[:first], inner, *document[first + 1 :]]
    return {name: each for name, each in {**(document or {}), first: inner}.items() if each is not None}


def leaves(document: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(document, dict | list):
        for part, child in document.items() if isinstance(document, dict) else enumerate(document):
            yield from leaves(child, (*path, part))
    else:
        yield path, document


def changes_between(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each place in which two documents differ, with both values."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes_between(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from changes_between(before, after, (*path, index))
    elif old is None and new and isinstance(new, dict):
        yield from changes_between({}, new, path)
    else:
        yield path, old, new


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
