"""What a reconciler is asked, and the ways in which it can answer."""

from collections.abc import Iterator
from datetime import timedelta

import attrs

from reconcilekit.errors import Error
from reconcilekit.model import ObjectKey
from reconcilekit.model.conditions import check_reason


@attrs.frozen
class Request:
    """Asks for the object of this key to be reconciled. It says nothing of what happened to it."""

    key: ObjectKey


@attrs.frozen(kw_only=True)
class Result:
    """When to reconcile again even if nothing happens. An event comes sooner, and cancels the wait."""

    requeue_after: timedelta | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.instance_of(timedelta))
    )
    """After this long; zero or less is as `requeue`. To poll, the builder's `every` is simpler."""
    requeue: bool = False
    """After the back-off, as for an error, but without one being logged or counted."""
    priority: int | None = None
    """For the requeue; by default the key keeps its priority."""


class TerminalError(Error):
    """Retrying cannot help, so wait for the next event. It counts as the cause of another error too."""


class NotReady(Error):  # noqa: N818 - it is no error
    """Ends a run that is waiting for something. It is not counted, logged or backed off as an error is.

    The next run comes at the next event, or after `retry_after`. The reconciler's `condition` becomes False,
    with this reason and message.
    """

    def __init__(self, reason: str, message: str, retry_after: timedelta | None = None) -> None:
        check_reason(reason)
        if not isinstance(retry_after, timedelta | None):
            raise TypeError(f"retry_after is a timedelta, not {retry_after!r}")
        super().__init__(reason, message, retry_after)
        self.reason, self.message, self.retry_after = reason, message, retry_after

    def __str__(self) -> str:
        return self.message


class ReconcileTimeoutError(Error):
    """A run took longer than its controller's `reconcile_timeout`."""


def check_result(result: object) -> Result | None:
    if result is None or isinstance(result, Result):
        return result
    raise TypeError(f"a reconciler returns a Result or None, not a {type(result).__name__}")


def asks_for_requeue(result: Result | None) -> bool:
    return result is not None and (result.requeue or result.requeue_after is not None)


def soonest(*results: Result | None) -> Result | None:
    """One result that asks for all that these do."""
    asking = [result for result in results if result is not None and asks_for_requeue(result)]
    if len(asking) < 2:
        return asking[0] if asking else None
    delays = [each.requeue_after for each in asking]
    positive = [delay for delay in delays if delay is not None and delay > timedelta(0)]
    priorities = [each.priority for each in asking if each.priority is not None]
    return Result(
        requeue_after=min(positive, default=None),
        requeue=len(positive) < len(delays) or any(each.requeue for each in asking),
        priority=max(priorities, default=None),
    )


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The error itself, or all that a group holds."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from leaves(each)
    else:
        yield error


def waits_in(error: BaseException) -> list[NotReady]:
    return [each for each in leaves(error) if isinstance(each, NotReady)]


def failures_in(error: BaseException) -> list[BaseException]:
    return [each for each in leaves(error) if not isinstance(each, NotReady)]


def is_terminal(error: BaseException, _seen: tuple[BaseException, ...] = ()) -> bool:
    """Whether no part of a failure is worth retrying."""

    def is_hopeless(one: BaseException) -> bool:
        if isinstance(one, TerminalError):
            return True
        cause = one.__cause__
        return cause is not None and cause not in _seen and is_terminal(cause, (*_seen, cause))

    failures = failures_in(error)
    return bool(failures) and all(map(is_hopeless, failures))
