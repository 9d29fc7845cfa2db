"""Lets the helpers for `Condition` serve a kind's own condition class, such as `PodCondition`."""

from typing import Any

_STAMPS = ("lastHeartbeatTime", "lastProbeTime", "lastUpdateTime")


class Conditions(list[Any]):
    """A list that was read from a model, and so knows the class of its items even while it is empty."""

    __slots__ = ("item_class",)
    item_class: type[Any]


def is_condition_class(hint: Any) -> bool:
    return isinstance(hint, type) and {"type", "status"} <= getattr(hint, "_fields", {}).keys()


def fitted(wire: dict[str, Any], cls: Any) -> dict[str, Any]:
    """A standard condition's fields as `cls` can hold them: the server refuses a field that it does not know."""
    fields = {each.wire_name: each for each in cls._fields.values()}
    stamps = dict.fromkeys(_STAMPS, wire.get("lastTransitionTime"))
    return {
        key: value
        for key, value in (stamps | wire).items()
        if key in fields and value is not None
        # An empty message may be below the field's least length.
        if fields[key].is_required or (value != "" and key in wire)
    }
