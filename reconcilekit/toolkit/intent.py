"""What a child is meant to be, and how to tell without a request that it still is.

Comparing values cannot tell: the server adds defaults and respells quantities, and other writers add list items.
But whoever changes or removes a field takes it out of our entry in `managedFields`. So a child is as intended if it
carries the digest of this intent, and we still own every field of that. Without a digest, we must own just those
fields, and their values must be the same.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from reconcilekit.client.field_managers import has_identity, owned_items, owned_keys
from reconcilekit.errors import WiringError
from reconcilekit.model import GroupVersionKind, PartialObjectMetadata, Resource
from reconcilekit.model.merge_patch import Json, apply_merge_patch
from reconcilekit.toolkit.marks import RESTART_ON

SECRET = GroupVersionKind("", "v1", "Secret")
_CONFIG_MAP = GroupVersionKind("", "v1", "ConfigMap")


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


def digest_of(gvk: GroupVersionKind, body: Json) -> str:
    """A Secret's values stay out of it, or a reader of its metadata could test guesses."""
    return _digest(body | {"data": sorted(body.get("data") or ())} if gvk == SECRET else body)


def is_intact(gvk: GroupVersionKind, body: Json, live: Json, owned: Json) -> bool:
    """Whether `live`, whose digest is that of `body`, has not been changed since."""
    if gvk == SECRET and not (body.get("data") or {}).items() <= (live.get("data") or {}).items():
        return False
    return _is_owned(_ownable(body), live, owned)


def _ownable(body: Json) -> Json:
    fields = {key: value for key, value in body.items() if key not in ("apiVersion", "kind")}
    fields["metadata"] = {
        key: value for key, value in body["metadata"].items() if key not in ("name", "namespace")
    }
    return fields


def _is_owned(wanted: Json, live: Any, tree: Json) -> bool:
    owned, live = owned_keys(tree), live if isinstance(live, dict) else {}
    for key, value in wanted.items():
        if key not in owned:
            # The server records no owner for a null, nor for an empty list of a kind that it merges.
            if value is not None and not (value in ([], {}) and not live.get(key)):
                return False
        elif isinstance(value, dict) and owned[key]:
            if not _is_owned(value, live.get(key), owned[key]):
                return False
        elif isinstance(value, list) and owned[key]:
            if not all(_is_owned_item(item, live.get(key), owned[key]) for item in value):
                return False
        elif value and not _has_all(value, live.get(key)):
            return False
    return True


def _is_owned_item(item: Any, live: Any, tree: Json) -> bool:
    stored = live if isinstance(live, list) else []
    for identity, below in owned_items(tree):
        if has_identity(item, identity):
            twin = next((each for each in stored if has_identity(each, identity)), None)
            if not isinstance(item, dict) or (
                _is_owned(item, twin, below) if below else _has_all(item, twin)
            ):
                return True
    return False


def _has_all(wanted: Any, live: Any) -> bool:
    """An entry with nothing below it is one atomic value, or else a parent whose every field was taken from us."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(
            not value or _has_all(value, live.get(key)) for key, value in wanted.items()
        )
    return (
        isinstance(live, list) and len(live) == len(wanted) if isinstance(wanted, list) else live is not None
    )


def is_exactly(body: Json, live: Json, owned: Json) -> bool:
    """Whether `live` has the values of `body`, and `owned` names those fields and no others."""
    return _holds(_ownable(body), live, owned)


def _holds(wanted: Any, live: Any, tree: Json) -> bool:
    keys, items = owned_keys(tree), owned_items(tree)
    if not keys and not items:
        return bool(wanted == live) or (wanted == {} and isinstance(live, dict))
    if isinstance(wanted, dict) and isinstance(live, dict):
        return keys.keys() == wanted.keys() and all(
            _holds(wanted[key], live.get(key), keys[key]) for key in keys
        )
    if not isinstance(wanted, list) or not isinstance(live, list) or len(wanted) != len(items):
        return False
    for identity, below in items:
        ours, stored = (
            next((one for one in each if has_identity(one, identity)), None) for each in (wanted, live)
        )
        if ours is None or not _holds(ours, stored, below):
            return False
    return True


class Fingerprint(NamedTuple):
    intent: int
    values: int
    """Of those fields of the object that the intent names."""


def fingerprint(body: Json, live: Json) -> Fingerprint:
    return Fingerprint(
        *(hash(msgspec.json.encode(one, order="sorted")) for one in (body, _named_by(body, live)))
    )


def _named_by(wanted: Any, live: Any) -> Any:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return {key: _named_by(value, live.get(key)) for key, value in wanted.items()}
    return live


def differences(wanted: Any, live: Any, path: str = "") -> list[str]:
    """The paths at which `live` does not have the value that is wanted."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        below = ((f"{path}.{key}".lstrip("."), value, live.get(key)) for key, value in wanted.items())
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        below = ((f"{path}[{index}]", value, live[index]) for index, value in enumerate(wanted))
    else:
        return [] if wanted == live or not (wanted or live) else [path]
    return [found for where, value, stored in below for found in differences(value, stored, where)]


def parts_to_reset(blamed: Sequence[str], wanted: Json, live: Json) -> Json:
    """By JSON pointer, the wanted value of the smallest part around each field that the server blames."""
    parts: Json = {}
    for path in blamed:
        if (keys := re.findall(r"[^.\[\]]+", path)) and keys[0] != "metadata":
            parts |= _differing_parts(keys, wanted, live, "")
    return {
        path: part for path, part in parts.items() if not any(path.startswith(f"{one}/") for one in parts)
    }


def _differing_parts(path: list[str], wanted: Any, live: Any, pointer: str) -> Json:
    key, *below = path
    if below and isinstance(wanted, list) and isinstance(live, list):
        # The server's index is into the merged list, so items are matched by name. That spares a sidecar.
        twins = {item["name"]: item for item in wanted if isinstance(item, dict) and "name" in item}
        parts: Json = {}
        for index, item in enumerate(live):
            if twins and item.get("name") in twins:
                parts |= _differing_parts(below, twins[item["name"]], item, f"{pointer}/{index}")
        if parts or any(token.isdigit() for token in below):
            return parts
    elif isinstance(wanted, dict) and isinstance(live, dict):
        if below and key in wanted and key in live:
            return _differing_parts(below, wanted[key], live[key], f"{pointer}/{key}")
        if not below and key in live and key not in wanted and pointer.count("/") > 1:
            return {
                pointer: wanted
            }  # Such as the default `rollingUpdate` of a strategy that is now Recreate.
    is_in_list = isinstance(wanted, list) or any(token.isdigit() for token in pointer.split("/"))
    return {pointer: wanted} if is_in_list and wanted != live else {}


def restarting_on(sources: Sequence[Resource], body: Json, owner: Resource) -> Json:
    """`body`, with a digest of the data of these ConfigMaps and Secrets in its Pod template."""
    digests = []
    for source in sources:
        name = f"{source.gvk.kind} {source.key}"
        if source.gvk not in (SECRET, _CONFIG_MAP):
            raise WiringError(f"restart_on takes ConfigMaps and Secrets, and not {name}")
        if isinstance(source, PartialObjectMetadata) or any(
            path[0] != "metadata" for path in source._dropped
        ):
            raise WiringError(f"restart_on needs the data of {name}, which was read without it")
        if source.gvk == SECRET and not source.metadata.uid:
            raise WiringError(
                f"restart_on needs {name} as the server has it; pass what apply() or need() returns"
            )
        # A Pod's reader knows its owner's UID, and so could test guesses with that, but not the Secret's.
        salt = (source if source.gvk == SECRET else owner).metadata.uid
        wire = source._wire()
        digests.append(_digest([salt, name, wire.get("data") or {}, wire.get("binaryData") or {}]))
    patch: Json = {"metadata": {"annotations": {RESTART_ON: _digest(sorted(digests))}}}
    spec = body.get("spec") or {}
    if "jobTemplate" in spec:
        return apply_merge_patch(body, {"spec": {"jobTemplate": {"spec": {"template": patch}}}})
    if "template" not in spec:
        raise WiringError(f"restart_on is for workloads, and {body['kind']} has no spec.template")
    return apply_merge_patch(body, {"spec": {"template": patch}})
