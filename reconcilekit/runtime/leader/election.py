"""Leader election. The leader's Lease also records the number of shards, on which all replicas must agree."""

import asyncio
from collections.abc import Callable
from random import Random

from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.client import ConfigError
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.leader.lease import Candidate, LeaseLock
from reconcilekit.runtime.leader.settings import JITTER

log = get_logger(__name__)

_SHARDS = "reconcilekit.dev/shards"


class LeaderLock(LeaseLock):
    def __init__(self, candidate: Candidate, key: ObjectKey, *, shards: int | None) -> None:
        super().__init__(candidate, key)
        self.agreed = asyncio.Event()
        """Set once a living leader is known to have our number of shards."""
        self._shards = str(shards) if shards else None

    async def run(self, random: Random, on_change: Callable[[Lease, bool], None]) -> None:
        """Try until elected, then renew until that fails."""
        log.info("trying to become leader", lease=str(self.key), identity=self._candidate.identity)
        while not await self.try_to_hold():  # noqa: ASYNC110 - a Lease runs out without any event
            await asyncio.sleep(self._candidate.period * (1 + JITTER * random.random()))
        assert self.seen is not None
        log.info("became leader", lease=str(self.key))
        self.agreed.set()
        on_change(lease := self.seen, True)
        try:
            await self.keep()
        finally:
            on_change(lease, False)

    def _may_take(self, lease: Lease) -> bool:
        is_alive = self.observe(lease) and lease.spec.holder_identity
        theirs = lease.metadata.annotations.get(_SHARDS)
        if theirs == self._shards:
            if is_alive:
                self.agreed.set()
            return self.holder in ("", self._candidate.identity)
        if is_alive:
            raise ConfigError(
                f"the replicas that share Lease {self.key} run with {theirs or 'no'} shards, and this one with "
                f"{self._shards or 'no'} shards; stop all of them before changing the number"
            )
        # Any of the others that is still alive takes the Lease well within this time.
        return self.unchanged_for >= 2 * max(self._candidate.duration, lease.spec.lease_duration_seconds or 0)

    def _mark(self, lease: Lease) -> None:
        lease.metadata.annotations.pop(_SHARDS, None)
        if self._shards:
            lease.metadata.annotations[_SHARDS] = self._shards
