"""What a trip through the server's Go types does to JSON: empty values go or come, and amounts are respelt."""

import functools
import math
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from reconcilekit.client.errors import BadRequestError
from reconcilekit.model import Json, LabelSelector, Model, Quantity
from reconcilekit.model.base import fields_of
from reconcilekit.testing.memory.builtin.defaults import fill_defaults
from reconcilekit.testing.memory.kinds import FREE_FORM, Schema

# Go drops a zero unless it holds the field by pointer, which OpenAPI does not tell. Most text is held by value,
# and so are the counts in a status. Most other numbers and switches are held by pointer.
_BY_POINTER = {
    *("storageClassName", "volumeAttributesClassName", "runtimeClassName", "ingressClassName", "timeZone"),
    *("collisionCount", "terminatingReplicas", "JobStatus.ready", "JobStatus.terminating"),
    *("ContainerStatus.started", "CSIVolumeSource.readOnly", "holderIdentity", "preferredHolder"),
}
_BY_VALUE = {
    *("hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty", "hostPort"),
    *("paused", "minReadySeconds", "unschedulable", "globalDefault"),
    *("publishNotReadyAddresses", "nodePort", "healthCheckNodePort", "targetPort"),
    *("initialDelaySeconds", "Probe.timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"),
}
_NEVER_OMITTED = {"Role.rules", "ClusterRole.rules"}
_ZEROS: dict[Any, Any] = {str: "", int: 0, bool: False, int | str: 0}


def as_go_has_it(value: Any, schema: Schema, *, defaults: bool = True) -> Any:
    """A copy of a value that fits its schema, as the server would write it out again."""
    title = schema.get("title")
    if title == "Quantity":
        return _canonical(value)
    if title == "Time":
        return f"{datetime.fromisoformat(value.upper()).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    if title == "ObjectMeta":
        return {name: each for name, each in value.items() if each or name == "deletionGracePeriodSeconds"}
    if isinstance(value, list) and "items" in schema:
        return [as_go_has_it(item, schema["items"], defaults=defaults) for item in value]
    if "additionalProperties" in schema:
        return {key: as_go_has_it(each, schema["additionalProperties"]) for key, each in value.items()}
    if "model" not in schema:
        return value
    always, droppable = _shape(schema["model"])
    part = always | {name: each for name, each in value.items() if each or name not in droppable}
    if defaults:
        fill_defaults(schema["title"], part)
    properties = schema["properties"]
    return {
        name: each if each is None else as_go_has_it(each, properties.get(name, FREE_FORM), defaults=defaults)
        for name, each in part.items()
        if each is not None or not defaults
    }


@functools.cache
def _shape(cls: type[Model]) -> tuple[Json, set[str]]:
    """The fields that Go writes even when they are empty, with those values, and the ones that it then drops."""
    always: Json = {}
    droppable = set()
    for field in fields_of(cls):
        name, hint = field.wire_name, field.type
        names = {name, f"{cls.__name__}.{name}"}
        if field.factory in (list, dict) or (field.options.required and hint is LabelSelector):
            droppable |= {name} if hint is not LabelSelector else set()
            always |= {name: None} if field.options.required or names & _NEVER_OMITTED else {}
        elif field.factory:
            always[name] = {}
        elif not field.has_default and hint in _ZEROS:
            always[name] = _ZEROS[hint]
        elif field.has_default and field.default() is not None and (name != "name" or field.options.required):
            always[name] = field.default()
            droppable.add(name)
        elif (
            names & _BY_VALUE
            or hint in (str, str | None)
            or (cls.__name__.endswith("Status") and hint in (int | None, bool | None))
        ):
            droppable |= set() if names & _BY_POINTER else {name}
    return always, droppable


def _canonical(amount: Any) -> str:
    try:
        quantity = Quantity(amount)
    except ValueError as error:
        raise BadRequestError(f"cannot decode the object: {error}") from None
    if (thousandths := quantity.value * 1000).denominator != 1:
        quantity = Quantity(f"{math.ceil(thousandths)}m")
    if not str(amount).lower().rstrip("0123456789+-").endswith("e") or str(amount).endswith("E"):
        return str(quantity * 1)
    exponent = next((e for e in range(18, -6, -3) if quantity.value % Fraction(10) ** e == 0), 0)
    digits = quantity.value / Fraction(10) ** exponent
    return f"{digits}e{exponent}" if exponent and digits else str(digits)
