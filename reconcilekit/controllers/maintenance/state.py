"""What is stored on a Node. SAP's controller reads the same text, and gives a Node up if it has any other key."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

import attrs
import msgspec

from reconcilekit.api.core.v1 import Node

PROFILE_LABEL = "cloud.sap/maintenance-profile"
STATE_LABEL = "cloud.sap/maintenance-state"
LOG_DETAILS_LABEL = "cloud.sap/maintenance-log-details"
ENTERING_LABEL = "maintenance.reconcilekit.dev/entering-since"
"""On a Node whose triggers on the way into maintenance have begun, such as a drain. Its value is a Unix time."""
DATA_ANNOTATION = "cloud.sap/maintenance-data"
DEFAULT_PROFILE = "default"

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_OLD_FIELDS = ("lasttransition", "lastnotificationtimes", "profilestates", "previousstates")


class State(StrEnum):
    """Where a Node stands in one profile, least severe first."""

    OPERATIONAL = "operational"
    MAINTENANCE_REQUIRED = "maintenance-required"
    IN_MAINTENANCE = "in-maintenance"


NEVER = datetime(1, 1, 1, tzinfo=UTC)


class _ReadTime(datetime):
    """Remembers its text, whose nanoseconds and offset must survive a write."""

    text = ""


@attrs.define(kw_only=True)
class ProfileData:
    """One profile's entry. A state that this version does not know stays a plain string."""

    transition: datetime
    """When `current` was reached."""
    current: State | str = State.OPERATIONAL
    previous: State | str = State.OPERATIONAL
    """Differs from `current` until the state has been entered."""


@attrs.define
class Data:
    """The annotation: an entry for each profile, and the time at which each notifier last sent."""

    profiles: dict[str, ProfileData] = attrs.field(factory=dict)
    notifications: dict[str, datetime] = attrs.field(factory=dict)

    @classmethod
    def parse(cls, text: str, /) -> Self:
        """Read today's form, or that of v0.17 to v1.1. Raises `ValueError` for anything else."""
        try:
            raw = msgspec.json.decode(text or "{}")
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        if not any(key.lower() in _OLD_FIELDS for key in _entries(raw)):
            profiles, sent = _fields(raw, "profiles", "notifications")
            entries = {name: _profile(entry) for name, entry in _entries(profiles).items()}
        else:
            transition, sent, states, previous = _fields(raw, *_OLD_FIELDS)
            entries = {
                name: ProfileData(
                    transition=_time(transition),
                    current=_state(state),
                    previous=_state(_entries(previous).get(name, state)),
                )
                for name, state in _entries(states).items()
            }
        return cls(entries, {name: _time(time) for name, time in _entries(sent).items()})

    def dump(self) -> str:
        """The annotation's text, in today's form."""
        profiles = {
            name: {"Transition": _text(one.transition), "Current": one.current, "Previous": one.previous}
            for name, one in sorted(self.profiles.items())
        }
        sent = {name: _text(time) for name, time in sorted(self.notifications.items())}
        return msgspec.json.encode({"Profiles": profiles, "Notifications": sent}).decode()


def data_of(node: Node) -> Data:
    return Data.parse(node.metadata.annotations.get(DATA_ANNOTATION, ""))


def labelled_profiles(node: Node) -> list[str]:
    """What the label names, each once and in its order. Without the label, that is the default profile."""
    label = node.metadata.labels.get(PROFILE_LABEL)
    return list(dict.fromkeys(label.split("--"))) if label else [DEFAULT_PROFILE]


def _entries(raw: Any) -> dict[str, Any]:
    if not isinstance(raw, dict | None):
        raise ValueError(f"expected a JSON object, but found a {type(raw).__name__}")
    return {key: value for key, value in (raw or {}).items() if value is not None}


def _fields(raw: Any, *names: str) -> list[Any]:
    found = {key.lower(): value for key, value in _entries(raw).items()}
    if unknown := [key for key in raw or () if key.lower() not in names]:
        raise ValueError(f"unknown key {unknown[0][:60]!r}")
    return [found.get(name) for name in names]


def _profile(raw: Any) -> ProfileData:
    transition, current, previous = _fields(raw, "transition", "current", "previous")
    return ProfileData(transition=_time(transition), current=_state(current), previous=_state(previous))


def _state(raw: Any) -> State | str:
    if not isinstance(raw, str | None):
        raise ValueError(f"expected a state, but found a {type(raw).__name__}")
    with suppress(ValueError):
        return State(raw or "")
    return raw or ""


def _time(raw: Any) -> datetime:
    if raw is None:
        return NEVER
    if not isinstance(raw, str) or not _RFC_3339.fullmatch(raw):
        raise ValueError(f"{str(raw)[:60]!r} is not an RFC 3339 time")
    time = _ReadTime.fromisoformat(raw)
    time.text = raw
    return time


def _text(time: datetime) -> str:
    if isinstance(time, _ReadTime) and time.text:
        return time.text
    return f"{plain_utc(time, 'T')}Z"


def plain_utc(time: datetime, separator: str) -> str:
    """Date and time in UTC without a zone, and as Go writes it: no zeros at the end of the fraction."""
    text = time.astimezone(UTC).replace(tzinfo=None).isoformat(separator, "microseconds")
    return text.rstrip("0").rstrip(".")
