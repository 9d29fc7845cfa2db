"""structlog loggers that write through the standard `logging` module.

Left unconfigured, structlog prints every level to standard output, which a library must not do to its host.
Going through `logging` gives the host its usual levels and handlers.
"""

import logging
from collections.abc import Callable, MutableMapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import structlog

__all__ = ["get_logger"]

RUN_FIELDS: ContextVar[Callable[[], dict[str, Any]]] = ContextVar("run_fields", default=dict)
"""Gives the fields of the current reconcile. Most runs log nothing, so they are made only for a line."""


class Fields(dict[str, Any]):
    """An event that structlog's `ProcessorFormatter` takes as fields, and any other formatter as text."""

    def __str__(self) -> str:
        pairs = (f"{key}={value!r}" for key, value in self.items() if key not in _SHOWN_BY_FORMATTERS)
        return " ".join([str(self["event"]), *pairs])


_SHOWN_BY_FORMATTERS = frozenset({"event", "exc_info", "level", "timestamp"})
_LEVEL_NAMES = {"exception": "error", "warn": "warning"}


def with_context(logger: object, method: str, event: MutableMapping[str, Any]) -> Fields:
    """A structlog processor that adds the bound context, that of the reconcile, the level and the time."""
    fields = Fields(RUN_FIELDS.get()(), **structlog.contextvars.get_contextvars())
    fields.update(event)
    fields["level"] = _LEVEL_NAMES.get(method, method)
    fields["timestamp"] = datetime.now(UTC).isoformat(timespec="microseconds")[:-6] + "Z"
    return fields


def _to_record(logger: logging.Logger, method: str, event: MutableMapping[str, Any]) -> Any:
    options = {"exc_info": event.get("exc_info"), "extra": {"_logger": logger, "_name": method}}
    return (with_context(logger, method, event),), options


def get_logger(name: str = "operator") -> structlog.stdlib.BoundLogger:
    """A logger whose lines carry the context of the reconcile that they are written in."""
    return structlog.stdlib.BoundLogger(
        logging.getLogger(name), [structlog.stdlib.filter_by_level, _to_record], {}
    )


def info_line(logger: logging.Logger, event: str, **fields: Any) -> None:
    """As a logger's `info`, at half the cost, for the line that every reconcile with a write has."""
    record = logger.makeRecord(
        logger.name,
        logging.INFO,
        __file__,
        0,
        with_context(logger, "info", {"event": event, **fields}),
        (),
        None,
    )
    vars(record).update(_logger=logger, _name="info")
    logger.handle(record)
