"""Other valid values for each field of a spec, worked out from its schema."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reconcilekit.model import with_schema_defaults
from reconcilekit.testing.exploration.paths import Path, with_value
from reconcilekit.testing.memory.kinds import STRING, Schema
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.schema import violations

_MOST_CHOICES = 3
# A schema seldom says what a text is for, and a child with a senseless one would be refused.
_TEXT_BY_NAME = {
    "schedule|cron": "0 3 * * *",
    "storage$|memory|size$|capacity": "1Gi",
    "cpu": "1",
    "interval|timeout|period|duration|ttl": "1h",
    "url|endpoint": "https://example.com",
    "image$": "varied:1",
}
_TEXTS = (
    *("varied", "1", "1Gi", "1h", "v1.0.0", "1.0.0", "Varied", "varied.example.com", "/varied", "dmFyaWVk"),
    *("https://example.com", "10.0.0.1", "10.0.0.0/8", "2030-01-01", "2030-01-01T00:00:00Z"),
)


class Change(NamedTuple):
    """Turns the whole value `start` into `value`, which differ at `path`. None stands for absence.

    `start` is not always the present value: to vary a field of an absent object, that object must be there first.
    """

    path: Path
    start: Any
    value: Any


def changes_of(value: Any, schema: Schema, path: Path, unvaried: list[Path]) -> Iterator[Change]:
    """The fields for which no other value can be found are added to `unvaried`."""
    is_record = "properties" in schema
    if _has_a_history(schema):
        return
    if value is None or (value in ([], {}) and not is_record):
        if (filled := _example(schema, path)) is None:
            unvaried.append(path)
            return
        yield Change(path, value, filled)
        yield from (one for one in changes_of(filled, schema, path, unvaried) if one.value not in ([], {}))
    elif is_record:
        for name, inner in schema["properties"].items():
            if _has_a_history(inner):
                continue
            yield from _within(value, name, inner, path, unvaried)
            if (
                name in value
                and name not in schema.get("required", ())
                and value[name] != inner.get("default")
            ):
                yield Change((*path, name), value, with_value(value, (name,), None))
    elif isinstance(value, list | dict):
        yield from _of_a_collection(value, schema, path, unvaried)
    elif others := other_values(value, schema):
        yield from (Change(path, value, other) for other in others)
    else:
        unvaried.append(path)


def _has_a_history(schema: Schema) -> bool:
    """A rule on a whole object may concern only some of its fields, so the server is left to refuse those."""
    rules = schema.get("x-kubernetes-validations", ())
    return "properties" not in schema and any("oldSelf" in rule["rule"] for rule in rules)


def _within(
    parent: Any, part: str | int, schema: Schema, path: Path, unvaried: list[Path]
) -> Iterator[Change]:
    child = parent[part] if isinstance(part, int) else parent.get(part)
    for one in changes_of(child, schema, (*path, part), unvaried):
        yield Change(one.path, with_value(parent, (part,), one.start), with_value(parent, (part,), one.value))


def _of_a_collection(value: Any, schema: Schema, path: Path, unvaried: list[Path]) -> Iterator[Change]:
    inner = _items_of(schema)
    first = 0 if isinstance(value, list) else next(iter(value))
    of_the_first = list(_within(value, first, inner, path, unvaried))
    if isinstance(value, list):
        # A further item is like the first, but for its name, or else for whatever can differ.
        named_first = sorted(of_the_first, key=lambda one: one.path[-1] != "name")
        longer, shorter = [[*value, one.value[0]] for one in named_first], value[:-1]
    else:
        longer, shorter = [value | {f"{first}x": value[first]}], with_value(value, (first,), None)
    for other in [*_valid(longer, schema)[:1], *_valid([shorter], schema)]:
        yield Change(path, value, other)
    yield from of_the_first


def _items_of(schema: Schema) -> Schema:
    inner = schema.get("items") or schema.get("additionalProperties")
    return inner if isinstance(inner, dict) else STRING


def other_values(value: Any, schema: Schema) -> list[Any]:
    """For a text, a number or a switch."""
    candidates: list[Any]
    if "enum" in schema:
        candidates = schema["enum"]
    elif isinstance(value, bool):
        candidates = [not value]
    elif isinstance(value, str):
        counted_up = re.sub(r"[0-9]+(?=[^0-9]*$)", lambda found: str(int(found[0]) + 1), value)
        # The tag `latest` decides a default of the server's, which stays when the tag goes.
        longer = f"x{value}" if value.endswith(":latest") else f"{value}x"
        return [text for text in _valid([counted_up, longer, *_TEXTS], schema) if text != value][:1]
    else:
        step, least = schema.get("multipleOf", 1), schema.get("minimum")
        candidates = [value + step, *([value - step] if value >= step or least is not None else [])]
        candidates += [0] if least == 0 else []
    return [each for each in dict.fromkeys(_valid(candidates, schema)) if each != value][:_MOST_CHOICES]


def _example(schema: Schema, path: Path) -> Any:
    """The least that is valid, and for a list or a map, not empty."""
    kind = schema.get("type")
    if "properties" in schema:
        required = {
            name: _example(schema["properties"].get(name, STRING), (name,))
            for name in schema.get("required", ())
        }
        candidates = [] if None in required.values() else [with_schema_defaults(required, schema)]
    elif kind in ("array", "object") or schema.get("x-kubernetes-preserve-unknown-fields"):
        item = _example(_items_of(schema), path)
        candidates = [] if item is None else [[item] if kind == "array" else {"varied": item}]
    elif kind in ("integer", "number"):
        candidates = [1, *(schema[name] for name in ("minimum", "multipleOf", "maximum") if name in schema)]
    elif kind == "boolean":
        candidates = [True]
    else:
        name = str(path[-1]).lower()
        candidates = [*(text for hint, text in _TEXT_BY_NAME.items() if re.search(hint, name)), *_TEXTS]
    return next(
        iter(_valid([*filter(None, [schema.get("default")]), *schema.get("enum", ()), *candidates], schema)),
        None,
    )


def _valid(candidates: Iterable[Any], schema: Schema) -> list[Any]:
    try:
        return [each for each in candidates if each is not None and not any(violations(each, schema))]
    except NotModelledError:
        return []
