"""The log of a program: one format for our lines, the user's structlog lines, and those of `logging`."""

import logging
import re
from typing import Any

import structlog

_NEEDS_NO_QUOTES = re.compile(r"[!#-&(-<>-~]+")
# At debug level these log whole requests, credentials included.
_TALKATIVE = ("aiobotocore", "botocore", "kubernetes_asyncio", "urllib3")


def configure_logging(level: str, log_format: str) -> None:
    stamps: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    render = structlog.processors.JSONRenderer() if log_format == "json" else _as_text
    # Plain tracebacks: the fancier ones show local variables, and so secrets.
    finish: list[Any] = [formatter.remove_processors_meta, structlog.processors.format_exc_info, render]
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(foreign_pre_chain=stamps, processors=finish))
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
