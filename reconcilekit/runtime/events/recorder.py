"""What a reconciler records Events with."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from reconcilekit.clock import Clock
from reconcilekit.logs import get_logger
from reconcilekit.model import Resource
from reconcilekit.runtime.events.occurrence import Occurrence, Reference
from reconcilekit.runtime.events.sink import EventSink

log = get_logger(__name__)

_DRY_RUN = ContextVar("dry_run_events", default=False)


@contextmanager
def dry_run_events() -> Iterator[None]:
    """Within this block, recorders store no Event: it would tell of something that did not happen."""
    token = _DRY_RUN.set(True)
    try:
        yield
    finally:
        _DRY_RUN.reset(token)


class EventRecorder(Protocol):
    """Tells the people who look at an object what happened to it. Recording never waits and never fails.

    `reason` is one CamelCase word. `action` (by default the reason) and `related` exist only in `events.k8s.io`.
    """

    def normal(
        self,
        obj: Resource,
        reason: str,
        message: str,
        /,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        """Record something that went as it should."""
        ...

    def warning(
        self,
        obj: Resource,
        reason: str,
        message: str,
        /,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        """Record something that needs attention."""
        ...


class SinkRecorder:
    def __init__(self, sink: EventSink, reporter: str, clock: Clock, *, core_api: bool) -> None:
        self._sink, self._reporter, self._clock, self._core_api = sink, reporter, clock, core_api

    def normal(
        self,
        obj: Resource,
        reason: str,
        message: str,
        /,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        self._record("Normal", obj, reason, message, action, related)

    def warning(
        self,
        obj: Resource,
        reason: str,
        message: str,
        /,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        self._record("Warning", obj, reason, message, action, related)

    def _record(
        self, type_: str, obj: Resource, reason: str, message: str, action: str, related: Resource | None
    ) -> None:
        if _DRY_RUN.get():
            log.debug("a dry run stores no Event", reason=reason)
            return
        try:
            occurrence = Occurrence(
                reporter=self._reporter,
                regarding=Reference.to(obj),
                related=None if related is None else Reference.to(related),
                type=type_,
                reason=reason,
                action=action or reason,
                message=str(message).encode(errors="replace").decode(),
                time=self._clock.now(),
            )
        except Exception:
            log.exception("could not record an Event", reason=reason)
        else:
            self._sink.offer(occurrence, core_api=self._core_api)
