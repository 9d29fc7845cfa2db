"""A CRD's CEL rules (`x-kubernetes-validations`): where they apply, what they see, and which failures are waived."""

from collections.abc import Iterator
from typing import Any

from reconcilekit.cel import expression as cel
from reconcilekit.cel.values import typed
from reconcilekit.client.errors import StatusCause
from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import FREE_FORM, Schema
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value
from reconcilekit.testing.memory.schema import encode, list_identity

_RULES = "x-kubernetes-validations"
_ROOT = "<nil>"  # The real server's name for the empty path.
# Rules count on types, required fields and limits, so they are not run on an object that breaks those.
_BLOCKING = {f"FieldValue{why}" for why in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_LABELS = {
    "FieldValueInvalid": "Invalid value",
    "FieldValueForbidden": "Forbidden",
    "FieldValueRequired": "Required value",
    "FieldValueDuplicate": "Duplicate value",
}


def broken_rules(
    obj: Json, old: Json | None, schema: Schema, earlier: list[StatusCause]
) -> list[StatusCause]:
    """What the rules hold against an object. `earlier` is what the other checks have found."""
    if not any(cause.reason in _BLOCKING for cause in earlier):
        return list(_check(obj, old, schema, "", is_unchanged=False))
    why = "some validation rules were not checked because the object was invalid"
    return [bad_value(_ROOT, why)] if _RULES.encode() in encode(schema) else []


def _check(value: Any, old: Any, schema: Schema, path: str, *, is_unchanged: bool) -> Iterator[StatusCause]:
    """`old` is None where the value has no predecessor, which is so for the items of all but a map list."""
    if value is None:
        return
    # The root never counts as unchanged: the real server compares by the schema, which omits the metadata.
    is_unchanged = is_unchanged or (bool(path) and value == old)
    if rules := schema.get(_RULES):
        try:
            seen = {
                "self": typed(value, schema),
                "oldSelf": typed(_in_order_of(value, old, schema), schema),
            }
        except ValueError as error:
            yield bad_value(path or _ROOT, f"a value does not have its format: {error}")
            return
        for rule in rules:
            try:
                yield from _judge(rule, seen, path, is_unchanged=is_unchanged)
            except cel.UnsupportedError as error:
                raise NotModelledError(
                    f"the CEL rule {rule['rule']!r} at {path or 'the root'}: {error}"
                ) from None
    for part in schema.get("allOf", ()):
        if _RULES.encode() in encode(part):
            raise NotModelledError(f"CEL rules inside allOf, at {path or 'the root'}")
    if isinstance(value, dict):
        properties, additional = schema.get("properties", {}), schema.get("additionalProperties")
        for name, child in value.items():
            before = old.get(name) if isinstance(old, dict) else None
            if name in properties:
                inner = f"{path}.{name}" if path else name
                yield from _check(child, before, properties[name], inner, is_unchanged=is_unchanged)
            elif isinstance(additional, dict):
                yield from _check(child, before, additional, f"{path}[{name}]", is_unchanged=is_unchanged)
    elif isinstance(value, list) and "items" in schema:
        is_keyed = schema.get("x-kubernetes-list-type") == "map" and isinstance(old, list)
        by_key = {list_identity(item, schema): item for item in old} if is_keyed else {}
        for index, item in enumerate(value):
            before = by_key.get(list_identity(item, schema)) if by_key else None
            yield from _check(item, before, schema["items"], f"{path}[{index}]", is_unchanged=is_unchanged)


def _judge(rule: Json, seen: Json, path: str, *, is_unchanged: bool) -> Iterator[StatusCause]:
    expression, variables = cel.compiled(rule["rule"]), seen
    is_transition = "oldSelf" in expression.variables
    if rule.get("optionalOldSelf"):
        variables = {**seen, "oldSelf": cel.optional(seen["oldSelf"])}
    elif is_transition and seen["oldSelf"] is None:
        return
    try:
        result = expression.evaluate(variables)
    except cel.EvaluationError as error:
        yield bad_value(path or _ROOT, f"{error} evaluating rule: {rule.get('message') or rule['rule']}")
        return
    if not isinstance(result, bool):
        raise cel.UnsupportedError("its result is not a bool")
    # Ratcheting: a value that was stored before the rule came may stay, as long as nobody changes it.
    if not result and (is_transition or not is_unchanged):
        reason = rule.get("reason") or "FieldValueInvalid"
        field = (path + rule.get("fieldPath", "").replace("['", "[").replace("']", "]")).lstrip(".")
        yield StatusCause(
            reason=reason, field=field or _ROOT, message=f"{_LABELS[reason]}: {_message(rule, seen)}"
        )


def _message(rule: Json, seen: Json) -> str:
    fallback: str = rule.get("message", "").strip() or f"failed rule: {rule['rule'].strip()}"
    if not rule.get("messageExpression"):
        return fallback
    expression = cel.compiled(rule["messageExpression"])
    if "oldSelf" in expression.variables and (seen["oldSelf"] is None or rule.get("optionalOldSelf")):
        return fallback
    try:
        message = str(expression.evaluate(seen)).strip()
    except cel.EvaluationError:
        return fallback
    return message if message and "\n" not in message else fallback


def _in_order_of(value: Any, old: Any, schema: Schema) -> Any:
    """`old` with its set and map lists sorted like those of `value`, since `==` ignores their order."""
    if old is None or value == old:
        return old
    if isinstance(value, dict) and isinstance(old, dict):
        properties, additional = schema.get("properties", {}), schema.get("additionalProperties")
        other = additional if isinstance(additional, dict) else FREE_FORM
        return {
            key: _in_order_of(value.get(key), was, properties.get(key, other)) for key, was in old.items()
        }
    if not isinstance(value, list) or not isinstance(old, list) or len(value) != len(old):
        return old
    if schema.get("x-kubernetes-list-type") in ("set", "map"):
        places = {list_identity(item, schema): index for index, item in enumerate(value)}
        old = sorted(old, key=lambda item: places.get(list_identity(item, schema), len(places)))
    return [_in_order_of(*pair, schema.get("items", FREE_FORM)) for pair in zip(value, old, strict=True)]
