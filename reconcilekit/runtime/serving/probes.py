"""The named checks behind `/healthz` and `/readyz`, answered in the API server's own format."""

from collections.abc import Awaitable, Callable, Collection
from typing import TypeAlias

from reconcilekit.errors import public_message
from reconcilekit.logs import get_logger
from reconcilekit.tasks import resolved

log = get_logger(__name__)

Check: TypeAlias = Callable[[], Awaitable[bool | None] | bool | None]
"""Fails by raising or by returning False."""


class Probe:
    def __init__(self, name: str) -> None:
        self.name = name
        self._checks: dict[str, Check] = {}

    def add(self, name: str, check: Check) -> None:
        if name in self._checks:
            raise ValueError(f"/{self.name} has a check called {name!r} already")
        self._checks[name] = check

    async def answer(self, *, verbose: bool, excluded: Collection[str]) -> tuple[int, str]:
        lines, healthy = [], True
        for name in sorted(self._checks):
            if name in excluded:
                lines.append(f"[+]{name} excluded: ok")
            elif await self._failure(name) is None:
                lines.append(f"[+]{name} ok")
            else:
                # Anybody may ask a probe; the reason is for those who ask for this check by name.
                lines.append(f"[-]{name} failed: reason withheld")
                healthy = False
        if healthy and not verbose:
            return 200, "ok"
        lines.append(f"{self.name} check {'passed' if healthy else 'failed'}")
        return 200 if healthy else 500, "\n".join(lines) + "\n"

    async def answer_one(self, name: str) -> tuple[int, str]:
        if name not in self._checks:
            return 404, "no such check\n"
        failure = await self._failure(name)
        return (200, "ok") if failure is None else (500, f"internal server error: {failure}\n")

    async def _failure(self, name: str) -> str | None:
        try:
            return "the check failed" if await resolved(self._checks[name]()) is False else None
        except Exception as error:
            log.info("a check failed", probe=self.name, check=name, error=str(error))
            return public_message(error)
