"""structlog loggers that write through the standard `logging` module.

Left unconfigured, structlog prints every level to standard output, which a library must not do to its host.
Going through `logging` gives the host its usual levels and handlers.
"""

import logging
from collections.abc import MutableMapping
from typing import Any

import structlog

__all__ = ["get_logger"]


class _Fields(dict[str, Any]):
    """An event that structlog's `ProcessorFormatter` takes as fields, and any other formatter as text."""

    def __str__(self) -> str:
        pairs = (f"{key}={value!r}" for key, value in self.items() if key not in _SHOWN_BY_FORMATTERS)
        return " ".join([str(self["event"]), *pairs])


_SHOWN_BY_FORMATTERS = frozenset({"event", "exc_info", "level", "timestamp"})


def _to_record(logger: logging.Logger, method: str, event: MutableMapping[str, Any]) -> Any:
    options = {"exc_info": event.get("exc_info"), "extra": {"_logger": logger, "_name": method}}
    return (_Fields(event),), options


def get_logger(name: str = "operator") -> structlog.stdlib.BoundLogger:
    """A logger whose lines carry the context of the reconcile that they are written in."""
    processors: list[structlog.typing.Processor] = [
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _to_record,
    ]
    return structlog.stdlib.BoundLogger(logging.getLogger(name), processors, {})
