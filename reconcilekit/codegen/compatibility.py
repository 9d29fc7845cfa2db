"""What replacing a CRD would do to the objects that were stored under the old one."""

from collections.abc import Iterator
from typing import Any

from reconcilekit.codegen.keywords import (
    INT_OR_STRING_MARK,
    LIST_MAP_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    RULES,
    Schema,
)

_MEASURES = ("imum", "Items", "Length", "Properties")
# No general test tells whether a new value of one of these admits all that the old one did.
_OPAQUE = (
    "pattern",
    "format",
    "multipleOf",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
)


def harmful_changes(old: Schema, new: Schema | None) -> Iterator[str]:
    """Each change that would drop stored values, or refuse writes that pass today."""
    name = old["metadata"]["name"]
    if new is None:
        yield f"{name} is removed; deleting it from a cluster deletes all its objects"
        return
    if (
        old["spec"]["scope"] != new["spec"]["scope"]
        or old["spec"]["names"]["kind"] != new["spec"]["names"]["kind"]
    ):
        yield f"{name} changes its scope or its kind, which the server refuses"
    versions = {version["name"]: version for version in new["spec"]["versions"]}
    for before in old["spec"]["versions"]:
        if after := versions.get(before["name"]):
            changes = _changes(*(each["schema"]["openAPIV3Schema"] for each in (before, after)), path="")
            yield from (f"{name} {before['name']}: {change}" for change in changes)
        else:
            first = "release a new storage version beside it, and " if before["storage"] else ""
            yield f"{name} loses version {before['name']}; first {first}run `reconcilekit migrate {name}`"


def _changes(old: Schema, new: Schema, *, path: str) -> Iterator[str]:
    if not _types(old) <= _types(new):
        yield f"{path} changes its type, so stored values would not fit"
        return
    yield from (
        f"{path or 'the object'} {change}, which may refuse stored values" for change in _narrowings(old, new)
    )
    known, others = new.get("properties", {}), new.get("additionalProperties")
    keeps_all = new.get(PRESERVE_UNKNOWN) or others is True
    for name, before in old.get("properties", {}).items():
        if isinstance(after := known.get(name, others), dict):
            yield from _changes(before, after, path=f"{path}.{name}")
        elif not keeps_all:
            yield f"{path}.{name} is removed, so its stored values would be dropped"
    if (old.get(PRESERVE_UNKNOWN) or old.get("additionalProperties")) and not (keeps_all or others):
        yield f"{path or 'the object'} no longer keeps fields that it does not declare, so those would be dropped"
    for name in new.get("required", ()):
        if name not in old.get("required", ()) and not any(
            "default" in each.get("properties", {}).get(name, ()) for each in (old, new)
        ):
            yield f"{path}.{name} becomes required, which refuses objects that lack it"
    for part in ("items", "additionalProperties"):
        if isinstance(old.get(part), dict) and isinstance(new.get(part), dict):
            yield from _changes(old[part], new[part], path=f"{path}[*]")


def _types(schema: Schema) -> set[str]:
    if schema.get(INT_OR_STRING_MARK):
        return {"integer", "string"}
    if not (kind := schema.get("type")):
        return {"array", "boolean", "integer", "number", "object", "string"}
    return {"integer", "number"} if kind == "number" else {kind}


def _narrowings(old: Schema, new: Schema) -> Iterator[str]:
    for end, sign in (("min", 1), ("max", -1)):
        for bound in (end + measure for measure in _MEASURES):
            if bound in new and (bound not in old or sign * new[bound] > sign * old[bound]):
                yield f"gets {bound} {new[bound]}"
    if "enum" in new and "enum" not in old:
        yield "becomes an enum"
    elif "enum" in new and (lost := [value for value in old["enum"] if value not in new["enum"]]):
        yield f"no longer allows {', '.join(map(repr, lost))}"
    for keyword in _OPAQUE:
        is_implied = keyword == "anyOf" and new.get(INT_OR_STRING_MARK)
        if new.get(keyword) and new[keyword] != old.get(keyword) and not is_implied:
            yield f"gets a new {keyword}"
    yield from (f"gets the rule {rule!r}" for rule in _rules(new) if rule not in _rules(old))
    if old.get("nullable") and not new.get("nullable"):
        yield "may no longer be null"
    if new.get(LIST_TYPE) in ("set", "map") and any(
        old.get(key) != new.get(key) for key in (LIST_TYPE, LIST_MAP_KEYS)
    ):
        yield "must now have unique items"


def _rules(schema: Schema) -> list[Any]:
    return [each["rule"] for each in schema.get(RULES, ())]
