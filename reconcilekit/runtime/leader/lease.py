"""Holding one Lease, on the same terms as client-go, so that Go and Python processes can compete for the same one.

Its timestamps are never compared with our clock: all that counts is how long we have seen it unchanged.
"""

import asyncio
import math
from collections.abc import Mapping
from datetime import timedelta
from typing import NoReturn

import attrs

from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.client import (
    AlreadyExistsError,
    ApiError,
    Client,
    ConflictError,
    KindNotServedError,
    TooManyRequestsError,
    TransportError,
)
from reconcilekit.clock import Clock
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey, ObjectMeta
from reconcilekit.runtime.leader.settings import LeadershipLostError

log = get_logger(__name__)

_TIME_TO_STOP = 1
PASSING_FAILURES = (ApiError, KindNotServedError, TransportError, TimeoutError)


@attrs.frozen(kw_only=True)
class Candidate:
    """Who competes for Leases, and on what terms. The times are in seconds."""

    identity: str
    client: Client
    clock: Clock
    duration: float
    renew_deadline: float
    period: float

    def request_timeout(self) -> asyncio.Timeout:
        return asyncio.timeout(max(self.renew_deadline / 2, 1))


def describe(error: Exception) -> str:
    if isinstance(error, TooManyRequestsError):
        return f"the API server throttles this client (429): {error}"
    return str(error) or "the API server did not answer in time"


def _now() -> float:
    return asyncio.get_running_loop().time()


class LeaseLock:
    def __init__(
        self,
        candidate: Candidate,
        key: ObjectKey,
        labels: Mapping[str, str] | None = None,
        *,
        guards_work: bool = True,
    ) -> None:
        self.key = key
        self.seen: Lease | None = None
        self.deadline: float | None = None
        """Until when we may act on it; None if we have not held it."""
        self.has_met_others = False
        """Whether we have seen it in any hands but ours."""
        self._guards_work, self._safe_from = guards_work, -math.inf
        self._candidate, self._labels = candidate, dict(labels or {})
        self._renewable: Lease | None = None
        self._seen_since = 0.0
        self._last_error = ""

    def observe(self, lease: Lease) -> bool:
        """Note a fresh read, and say whether it shows a change since the one before."""
        before, self.seen = self.seen, lease.__replace__()
        self.has_met_others |= lease.spec.holder_identity != self._candidate.identity
        if before is None or before.spec != lease.spec:
            self._seen_since = _now()
            return before is not None
        return False

    @property
    def holder(self) -> str:
        """Who holds it by the last read; empty if it is absent, was released or has run out."""
        if self.seen is None or self.unchanged_for >= (self.seen.spec.lease_duration_seconds or 0):
            return ""
        return self.seen.spec.holder_identity or ""

    @property
    def unchanged_for(self) -> float:
        return _now() - self._seen_since

    def check(self) -> None:
        """Raise if we held it and may no longer. After a pause, events are served before any timer is."""
        if self.deadline is not None and _now() >= self.deadline:
            raise self._lost()

    async def try_to_hold(self) -> bool:
        """Take or renew it, if we may."""
        # Others count from when the write lands, so counting from before it is sent errs on the safe side.
        began = _now()
        try:
            self._renewable = await self._renewed() or await self._claimed()
        except (ConflictError, AlreadyExistsError):
            return False  # Another candidate was faster.
        except PASSING_FAILURES as error:
            if describe(error) != self._last_error:
                self._last_error = describe(error)
                log.warning(
                    "could not reach the Lease; retrying", lease=str(self.key), error=self._last_error
                )
            return False
        self._last_error = ""
        if self._renewable:
            self.observe(self._renewable)
            self.deadline = began + self._candidate.renew_deadline
        return self._renewable is not None

    async def outwait_former_holder(self) -> None:
        """A Lease that we had to create may have been deleted under a holder that has yet to notice."""
        if (seconds := self._safe_from - _now()) > 0:
            log.info(
                "created the Lease; waiting out any former holder",
                lease=str(self.key),
                seconds=round(seconds),
            )
            await asyncio.sleep(seconds)

    async def keep(self) -> NoReturn:
        """Renew it until that fails."""
        try:
            async with asyncio.timeout_at(self.deadline) as timeout:
                while True:
                    await asyncio.sleep(self._candidate.period)
                    self.check()
                    if await self.try_to_hold():
                        timeout.reschedule(self.deadline)
        except TimeoutError:
            raise self._lost() from None

    async def release(self) -> None:
        """Give it up, if a fresh read shows that it is still ours."""
        if self.deadline is None or not self._safe_from <= _now() < self.deadline:
            return
        self.deadline = self._renewable = None
        candidate = self._candidate
        try:
            async with candidate.request_timeout():
                while (
                    lease := await candidate.client.get(Lease, self.key)
                ).spec.holder_identity == candidate.identity:
                    lease.spec.holder_identity, lease.spec.lease_duration_seconds = "", 1
                    lease.spec.acquire_time = lease.spec.renew_time = candidate.clock.now()
                    try:
                        await candidate.client.update(lease)
                    except ConflictError:
                        continue
                    return
        except PASSING_FAILURES as error:
            log.warning("could not release the Lease, so it has to run out", error=describe(error))

    async def _renewed(self) -> Lease | None:
        """The usual renewal: one PUT, with no read."""
        lease, self._renewable = self._renewable, None
        if lease is None:
            return None
        lease.spec.renew_time = self._candidate.clock.now()
        try:
            async with self._candidate.request_timeout():
                return await self._candidate.client.update(lease)
        except PASSING_FAILURES:
            return None

    async def _claimed(self) -> Lease | None:
        candidate = self._candidate
        async with candidate.request_timeout():
            found = await candidate.client.find(Lease, self.key)
        if found and not self._may_take(found):
            if self.deadline is not None:
                self.deadline = float("-inf")
                raise LeadershipLostError(f"Lease {self.key} is now held by {found.spec.holder_identity}")
            return None
        if not found and self.holder not in ("", candidate.identity):
            return None  # Somebody deleted it. Its holder still acts on it, and will create it again.
        lease = found or Lease(metadata=ObjectMeta(namespace=self.key.namespace, name=self.key.name))
        self._mark(lease)
        spec = lease.spec
        spec.renew_time = candidate.clock.now()
        # Rounded up, or others would wait less than was configured.
        spec.lease_duration_seconds = math.ceil(candidate.duration)
        if spec.holder_identity != candidate.identity:
            spec.holder_identity, spec.acquire_time = candidate.identity, spec.renew_time
            spec.lease_transitions = (spec.lease_transitions or 0) + 1 if found else 0
        if not found and self.deadline is None and self._guards_work:
            # Set before the write, whose reply may get lost. A holder stops by its renew deadline.
            self._safe_from = _now() + min(candidate.renew_deadline + _TIME_TO_STOP, candidate.duration)
        async with candidate.request_timeout():
            return await (candidate.client.update(lease) if found else candidate.client.create(lease))

    def _may_take(self, lease: Lease) -> bool:
        self.observe(lease)
        return self.holder in ("", self._candidate.identity)

    def _mark(self, lease: Lease) -> None:
        lease.metadata.labels.update(self._labels)

    def _lost(self) -> LeadershipLostError:
        why = f": {self._last_error}" if self._last_error else ""
        deadline = timedelta(seconds=self._candidate.renew_deadline)
        return LeadershipLostError(f"Lease {self.key} was not renewed within {deadline}{why}")
