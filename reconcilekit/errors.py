"""Which errors may be shown to the users of a cluster.

The text of an arbitrary exception can hold anything, such as a command line with its password. Conditions, Events
and webhook refusals have many more readers than the operator's log, so they quote only what was written for them.
"""

from reconcilekit.logs import RUN_FIELDS

__all__ = ["Error", "public_message"]

BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, RecursionError, TypeError)
"""What would be a panic in Go."""


class Error(Exception):
    """The base of the library's errors. Its message is published, as in a condition, so it must hold no secret.

    Raise it, or a subclass, to tell the people who look at an object why a reconcile failed.
    """


class WiringError(Error, TypeError):
    """A reconciler asked for something that its controller was not set up for."""


def public_message(error: BaseException, /, *, log_id: str | None = None) -> str:
    """The message of an `Error`. For any other exception, its class and the ID that finds it in the log.

    In a reconcile, `log_id` is by default that reconcile's ID.
    """
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(public_message(each, log_id=log_id) for each in error.exceptions))
    if isinstance(error, Error):
        return str(error) or type(error).__name__
    log_id = log_id or RUN_FIELDS.get()().get("reconcileID")
    return f"{type(error).__name__}; see the operator's log" + (f" for {log_id}" if log_id else "")
