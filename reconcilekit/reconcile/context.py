"""What is known about the reconcile that the running code is part of, and why it was started."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs
import msgspec

from reconcilekit.client.own_writes import AUTHOR
from reconcilekit.client.writes import Write
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.reconcile.outcome import ReconcileTimeoutError, Result, soonest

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


def describe_causes(causes: tuple[object, ...]) -> str:
    return str(causes[0]) if len(causes) == 1 else ", ".join(dict.fromkeys(map(str, causes)))


class Run(msgspec.Struct):
    controller: str
    key: ObjectKey
    number: int
    """Its controller's random 128 bits, counted on. As a UUID, that is its ID."""
    causes: tuple[object, ...]
    failures: int
    """How many runs of this key have failed in a row before this one."""
    writes: int = 0
    updates: list[Write] = []
    own_versions: dict[str, str] = {}
    """What it last wrote to objects that have its own key, by their UID."""
    requeue: Result | None = None
    """What parts of the run have asked for. It counts whatever the outcome is."""
    has_failed_step: bool = False
    after_steps: list[Callable[[], Awaitable[None]]] | None = None
    """While steps have yet to run, what must wait for them."""
    deadline: asyncio.Timeout | None = None
    timeout_error: ReconcileTimeoutError | None = None
    """What the run ends with if `deadline` expires."""
    abandoned_threads: list[asyncio.Future[Any]] = []

    @property
    def id(self) -> str:
        digits = f"{self.number:032x}"
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

    @property
    def info(self) -> ReconcileInfo:
        return ReconcileInfo(
            id=self.id, controller=self.controller, key=self.key, trigger=describe_causes(self.causes)
        )

    def log_fields(self) -> dict[str, Any]:
        trigger = describe_causes(self.causes)
        return {
            "namespace": self.key.namespace,
            "name": self.key.name,
            "reconcileID": self.id,
            "trigger": trigger,
        }

    def __repr__(self) -> str:
        return f"<reconcile of {self.key}>"


CURRENT: ContextVar[Run | None] = ContextVar("reconcile", default=None)


def current_reconcile() -> ReconcileInfo | None:
    """The reconcile that the caller is part of, or None outside one."""
    run = CURRENT.get()
    return run.info if run else None


def ask_for(result: Result | None) -> None:
    """Have the current key run again as `result` says, or sooner."""
    if result and (run := CURRENT.get()):
        run.requeue = soonest(run.requeue, result)


@contextmanager
def bookkeeping() -> Iterator[None]:
    """Writes in this block are the library's own, and do not wake the key."""
    author = AUTHOR.get()
    token = AUTHOR.set(author and msgspec.structs.replace(author, is_bookkeeping=True))
    try:
        yield
    finally:
        AUTHOR.reset(token)


def note_write(write: Write) -> None:
    """Attribute a write to the reconcile that made it."""
    if run := CURRENT.get():
        run.writes += 1
        if write.key == run.key:
            run.own_versions[write.uid] = write.version
        if write.before and write.after and len(run.updates) < MOST_UPDATES_NOTED:
            run.updates.append(write)
