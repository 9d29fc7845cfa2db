"""Without a conversion webhook the server only relabels an object, and prunes what its new version lacks."""

from collections.abc import Iterator
from typing import Any

from reconcilekit.codegen.keywords import Schema

# What decides which values are kept and how they are read. Descriptions, limits and rules may differ.
_SHAPE = (
    "type",
    "format",
    "nullable",
    "default",
    "x-kubernetes-int-or-string",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-preserve-unknown-fields",
)
_UNORDERED = ("required", "enum")


def unconverted_difference(crd: dict[str, Any]) -> str | None:
    """Says where a served version differs from the stored one, if nothing converts between them."""
    if crd["spec"].get("conversion", {}).get("strategy") == "Webhook":
        return None
    versions = crd["spec"]["versions"]
    stored = next((one for one in versions if one["storage"]), versions[0])
    for other in (one for one in versions if one["served"]):
        for path in _differences(*(one["schema"]["openAPIV3Schema"] for one in (stored, other)), path=""):
            return (
                f"version {other['name']} of {crd['metadata']['name']} differs from {stored['name']} "
                f"at {path or 'its root'}"
            )
    return None


def _differences(one: Schema | bool | None, other: Schema | bool | None, *, path: str) -> Iterator[str]:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        if one != other:
            yield path
        return
    ours, theirs = one.get("properties", {}), other.get("properties", {})
    for name in ours | theirs:
        yield from _differences(ours.get(name), theirs.get(name), path=f"{path}.{name}")
    for part in ("items", "additionalProperties"):
        yield from _differences(one.get(part), other.get(part), path=f"{path}[*]")
    if _shape(one) != _shape(other):
        yield path


def _shape(schema: Schema) -> list[object]:
    return [*map(schema.get, _SHAPE), *(set(map(repr, schema.get(key, ()))) for key in _UNORDERED)]
