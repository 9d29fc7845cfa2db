"""The patches that turn one JSON document into another. Server-side apply, which needs more, is in `ownership`."""

from typing import Any

import jsonpatch
import msgspec

from reconcilekit.client.errors import BadRequestError, InvalidError, UnsupportedMediaTypeError
from reconcilekit.model import Json
from reconcilekit.model.merge_patch import apply_merge_patch
from reconcilekit.testing.memory.kinds import ServedKind
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.schema import encode

APPLY = "application/apply-patch+yaml"
_MERGE = "application/merge-patch+json"
_JSON = "application/json-patch+json"
_STRATEGIC = "application/strategic-merge-patch+json"


def check_type(kind: ServedKind, content_type: str) -> None:
    accepted = (_JSON, _MERGE, APPLY) if kind.custom else (_JSON, _MERGE, APPLY, _STRATEGIC)
    if content_type not in accepted:
        raise UnsupportedMediaTypeError(f"the accepted types of patch are {', '.join(accepted)}")


def patched(document: Json, patch: Any, content_type: str) -> Any:
    if content_type == _JSON:
        if not isinstance(patch, list) or not all(isinstance(step, dict) for step in patch):
            raise BadRequestError("a JSON Patch must be a list of operations")
        try:
            return jsonpatch.apply_patch(msgspec.json.decode(encode(document)), patch, in_place=True)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError) as error:
            raise InvalidError(f"the JSON Patch does not apply: {type(error).__name__}") from None
    if not isinstance(patch, dict):
        raise BadRequestError("a merge patch must be a JSON object")
    if content_type == _STRATEGIC and not _is_plain(patch):
        raise NotModelledError("a strategic merge patch that holds a list or a directive")
    return apply_merge_patch(document, patch)


def _is_plain(patch: Any) -> bool:
    if isinstance(patch, dict):
        return all(not name.startswith("$") and _is_plain(value) for name, value in patch.items())
    return not isinstance(patch, list)
