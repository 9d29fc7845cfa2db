"""JSON merge patches (RFC 7386). Nothing here changes its arguments; results may share parts with them."""

from collections.abc import Iterator, Mapping
from typing import Any

Json = dict[str, Any]
"""A JSON object, as it is on the wire."""


def same_json(left: Any, right: Any) -> bool:
    """Equality that, unlike Python's, tells `true` from `1`."""
    if left is right:
        return True
    if left != right:
        return False
    if isinstance(left, str):
        return True
    if isinstance(left, dict):
        return all(map(same_json, left.values(), map(right.get, left)))
    if isinstance(left, list):
        return all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def merge_patch_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    """The patch that turns `old` into `new`: removed keys become null, and changed lists appear whole."""
    patch: Json = {}
    if not old.keys() <= new.keys():
        patch = {key: None for key, value in old.items() if key not in new and value is not None}
    for key, value in new.items():
        before = old.get(key)
        if before is value:
            continue
        if isinstance(before, dict) and isinstance(value, dict):
            if nested := merge_patch_between(before, value):
                patch[key] = nested
        elif not same_json(before, value):
            patch[key] = value
    return patch


def apply_merge_patch(target: Any, patch: Mapping[str, Any]) -> Json:
    """`target` with `patch` applied."""
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply_merge_patch(result.get(key), value) if isinstance(value, dict) else value
    return result


def replaces_a_list(target: Any, patch: Any) -> bool:
    """Whether the patch sets or removes a list, and so could erase another writer's entries."""
    if isinstance(patch, dict):
        inside = target if isinstance(target, dict) else {}
        return any(replaces_a_list(inside.get(key), value) for key, value in patch.items())
    if patch is None and isinstance(target, dict):
        return any(replaces_a_list(value, None) for value in target.values())
    return isinstance(patch, list) or isinstance(target, list)


def containers_in(document: Json) -> dict[int, Any]:
    """Every dict and list of a document, by its `id`."""
    found: list[Any] = [document]
    for container in found:
        for value in container.values() if type(container) is dict else container:
            if type(value) is dict or type(value) is list:
                found.append(value)
    return dict(zip(map(id, found), found, strict=True))


def changed_paths(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Where two documents differ, as paths such as `status.conditions[0].message`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changed_paths(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from changed_paths(before, after, f"{path}[{index}]")
    elif not same_json(old, new):
        yield path
