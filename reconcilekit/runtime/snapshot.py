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
    """How long it has been in this state, or how long it still has to wait for its timer."""
    failures: int
    last_error: str | None
    """The whole text, which may hold secrets. The debug route shows `public_error` in its place."""
    public_error: str | None = None
    stack: list[str] = attrs.Factory(list)
    """Where it waits, if it has been running for over a minute."""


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
    waiting: list[KeyState] = attrs.Factory(list)
    """Those whose last run raised `NotReady`. One with a timer is in `scheduled` too."""
    failed: list[KeyState] = attrs.Factory(list)
    """Those whose last run raised `TerminalError`."""


@attrs.frozen(kw_only=True)
class DaemonState:
    """The tasks of one daemon. Those in `backing_off` have raised, and wait to be started again."""

    name: str
    running: list[KeyState]
    backing_off: list[KeyState]


@attrs.frozen(kw_only=True)
class Snapshot:
    """What `Manager.snapshot()` returns, and the debug route serves."""

    leading: bool
    taking_over: bool = False
    """Whether it holds the leader's Lease, and waits for a former holder to stop or for its caches to catch up."""
    abandoned: bool = False
    """Whether its stop left tasks behind that would not end."""
    shards: list[int]
    """Those whose keys this replica reconciles."""
    controllers: list[ControllerState]
    informers: list[InformerState]
    daemons: list[DaemonState] = attrs.Factory(list)
