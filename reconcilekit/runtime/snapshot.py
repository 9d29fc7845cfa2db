"""What a Manager is doing at one moment. It names keys and errors, and holds no object's contents."""

from datetime import timedelta

import attrs

from reconcilekit.cache import InformerState
from reconcilekit.model import ObjectKey


@attrs.frozen(kw_only=True)
class KeyState:
    """One key of a controller."""

    key: ObjectKey
    trigger: str
    time: timedelta
    """How long it has been running or queued, or how long it still has to wait."""
    failures: int
    last_error: str | None


@attrs.frozen(kw_only=True)
class ControllerState:
    """The keys of one controller. Those in `scheduled` wait for a timer that is no retry."""

    name: str
    working: bool
    """Whether its sources have synced and its workers have started."""
    running: list[KeyState]
    queued: list[KeyState]
    backing_off: list[KeyState]
    scheduled: list[KeyState]


@attrs.frozen(kw_only=True)
class Snapshot:
    """What `Manager.snapshot()` returns, and the debug route serves."""

    leading: bool
    abandoned: bool = False
    """Whether its stop left tasks behind that would not end."""
    shards: list[int]
    """Those whose keys this replica reconciles."""
    controllers: list[ControllerState]
    informers: list[InformerState]
