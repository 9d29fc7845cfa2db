"""What both controllers reach the world through. Whatever they were not given comes from their Manager."""

from datetime import datetime

import attrs

from reconcilekit import Client, Clock, EventRecorder, Manager, Reader, Resource, SystemClock


@attrs.define(kw_only=True)
class Connection:
    client: Client
    api_reader: Reader | None
    recorder: EventRecorder | None
    clock: Clock | None

    def complete_from(self, manager: Manager, reporter: str) -> None:
        if self.api_reader is None:
            self.api_reader = manager.api_reader
        if self.recorder is None:
            # The newer API would fold Events that differ only in their message, such as in the taints listed.
            self.recorder = manager.event_recorder(reporter, api="v1")
        if self.clock is None:
            self.clock = manager.clock

    @property
    def live(self) -> Reader:
        """For the reads that a lagging cache must not answer."""
        return self.client if self.api_reader is None else self.api_reader

    def now(self) -> datetime:
        return (self.clock or SystemClock()).now()

    def normal(self, obj: Resource, reason: str, message: str) -> None:
        if self.recorder is not None:
            self.recorder.normal(obj, reason, message)

    def warning(self, obj: Resource, reason: str, message: str) -> None:
        if self.recorder is not None:
            self.recorder.warning(obj, reason, message)
