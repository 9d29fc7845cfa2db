"""What a check, a trigger, a notifier or a schedule must do, and what it is given."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Protocol

import attrs
from structlog.stdlib import BoundLogger

from reconcilekit import Client, Clock, Error, EventRecorder, Reader, SystemClock, get_logger
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.maintenance.fleet import Fleet
from reconcilekit.controllers.maintenance.state import NEVER, ProfileData, State
from reconcilekit.controllers.wiring import LoggedEvents


@attrs.frozen(kw_only=True, eq=False)
class Surroundings:
    node: Node = attrs.field(repr=False)
    """The reconcile's private copy. Edits to it are written at the end of the reconcile."""
    client: Client
    api_reader: Reader = attrs.Factory(lambda self: self.client, takes_self=True)
    """Reads past the cache."""
    fleet: Fleet = attrs.Factory(lambda self: Fleet(self.client), takes_self=True)
    recorder: EventRecorder = attrs.field(factory=LoggedEvents)
    log: BoundLogger = attrs.Factory(lambda: get_logger(__package__))
    clock: Clock = attrs.field(factory=SystemClock)


@attrs.frozen(kw_only=True, eq=False)
class Parameters(Surroundings):
    """What a plugin is given: one Node in one profile, `client`, `api_reader`, `fleet`, `recorder`, `log`, `clock`."""

    state: State
    profile: str
    in_maintenance: bool = False
    """Whether any profile of the Node is in maintenance."""
    last_transition: datetime = NEVER
    log_details: bool = False


@attrs.frozen
class CheckResult:
    """A check's verdict. `info` explains it on the info route."""

    passed: bool
    info: Mapping[str, Any] = attrs.field(factory=dict)


class PluginError(Error):
    """A plugin cannot do its work. It is logged without a traceback, and its message is shown on the info route."""


class RetryError(Error):
    """A trigger has not finished yet. The Node is written as it stands, and the chain runs again next reconcile."""


class Checker(Protocol):
    """Decides on a transition. It may also have `async on_transition(p)`, called when its transition wins."""

    async def check(self, p: Parameters, /) -> CheckResult:
        """Whether the condition holds. It must not edit the Node."""
        ...


class Trigger(Protocol):
    """Acts on a transition, or on entering a state."""

    async def trigger(self, p: Parameters, /) -> None:
        """Edit `p.node`, or act elsewhere. It can be called again for the same transition."""
        ...


class Notifier(Protocol):
    """Tells people about a Node."""

    async def notify(self, p: Parameters, /) -> None:
        """Send one message."""
        ...


class Schedule(Protocol):
    """Decides when a notifier sends."""

    def should_notify(self, *, now: datetime, last_sent: datetime, profile_data: ProfileData) -> bool:
        """Whether a message is due. If none was ever sent, `last_sent` is in the year 1."""
        ...
