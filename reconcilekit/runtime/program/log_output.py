"""The log of a program: one format for our lines, the user's structlog lines, and those of `logging`."""

import logging
import re
from typing import Any

import structlog

from reconcilekit.logs import Fields, with_context

_NEEDS_NO_QUOTES = re.compile(r"[!#-&(-<>-~]+")
# At debug level these log whole requests, credentials included.
_TALKATIVE = ("aiobotocore", "botocore", "kubernetes_asyncio", "urllib3")


class _Formatter(logging.Formatter):
    def __init__(self, log_format: str) -> None:
        super().__init__()
        self._render = structlog.processors.JSONRenderer() if log_format == "json" else _as_text

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.msg, Fields):
            fields = dict(record.msg)
        else:
            fields = with_context(None, record.levelname.lower(), {"event": record.getMessage()})
        if record.exc_info:
            fields["exc_info"] = record.exc_info
        if "exc_info" in fields:
            # Plain tracebacks: the fancier ones show local variables, and so secrets.
            structlog.processors.format_exc_info(None, "", fields)
        return str(self._render(None, "", fields))


def configure_logging(level: str, log_format: str) -> None:
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            with_context,
            lambda logger, method, fields: ((fields,), {}),
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.INFO, logging.getLogger().level))


def _as_text(logger: Any, method: str, fields: structlog.typing.EventDict) -> str:
    """Like structlog's console renderer, at a fifth of its cost."""
    words = [f"{fields.pop('timestamp')} {fields.pop('level'):7} {fields.pop('event')!s:24}"]
    traceback = fields.pop("exception", None)
    for name in sorted(fields):
        value = fields[name]
        is_plain = isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value)
        words.append(f"{name}={value}" if is_plain else f"{name}={value!r}")
    return " ".join(words) + (f"\n{traceback}" if traceback else "")
