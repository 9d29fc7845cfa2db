"""What is known about the reconcile that the running code is part of, and why it was started."""

from contextvars import ContextVar

import attrs
import msgspec

from reconcilekit.client.writes import Write
from reconcilekit.model import GroupVersionKind, ObjectKey

MOST_UPDATES_NOTED = 16


class Trigger(msgspec.Struct, frozen=True, gc=False):
    """An event that queued a key. Other causes, such as "timer" and "retry", are plain strings."""

    event: str
    gvk: GroupVersionKind
    key: ObjectKey
    version: str

    def __str__(self) -> str:
        return f"{self.event} {self.gvk.kind} {self.key}"


@attrs.frozen(kw_only=True)
class ReconcileInfo:
    """One run of a reconciler. Its log lines carry the same facts."""

    id: str
    controller: str
    key: ObjectKey
    trigger: str
    """Such as `update ConfigMap default/demo`, `timer` or `retry`. For logs: never act on it."""


@attrs.define
class Run:
    info: ReconcileInfo
    writes: int = 0
    updates: list[Write] = attrs.field(factory=list)


CURRENT: ContextVar[Run | None] = ContextVar("reconcile", default=None)


def current_reconcile() -> ReconcileInfo | None:
    """The reconcile that the caller is part of, or None outside one."""
    run = CURRENT.get()
    return run.info if run else None


def note_write(write: Write) -> None:
    """Attribute a write to the reconcile that made it."""
    if run := CURRENT.get():
        run.writes += 1
        if write.before and write.after and len(run.updates) < MOST_UPDATES_NOTED:
            run.updates.append(write)
