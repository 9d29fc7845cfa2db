"""Shares the shards evenly among the living replicas, through Leases alone.

Each replica holds a member Lease, so that one without shards is counted too, and a Lease for each of its shards.
From a list of them all it works out its share, and takes free shards or gives up surplus ones. Replicas may
briefly disagree on the shares; it is the Leases that keep a shard from having two holders.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress

from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.leader.lease import PASSING_FAILURES, Candidate, LeaseLock, describe
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.services import Services
from reconcilekit.tasks import in_background, task_group

log = get_logger(__name__)

_GROUP = "reconcilekit.dev/shard-group"


def _digest(text: str) -> str:
    """Short enough for a label or a name, whatever the text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Sharder:
    def __init__(
        self,
        candidate: Candidate,
        leader_lease: ObjectKey,
        shards: Shards,
        services: Services,
        *,
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self.leaving = False
        self._candidate, self._group, self._shards = candidate, leader_lease, shards
        self._catch_up, self._holding, self._random = catch_up, services.metrics.leading, services.random
        self._labels = {_GROUP: _digest(leader_lease.name)}
        self._membership = self._lock(
            f"{leader_lease.name}-member-{_digest(candidate.identity)}", guards_work=False
        )
        self._locks = [self._lock(f"{leader_lease.name}-shard-{shard}") for shard in range(shards.count)]
        self._members: dict[str, LeaseLock] = {}
        self._surrender: dict[int, asyncio.Event] = {}
        """Of each shard that we hold."""
        self._opened = asyncio.Event()
        self._last_error = ""

    def check(self) -> None:
        for shard in self._surrender:
            self._locks[shard].check()

    async def run(self) -> None:
        for synced in list(self._shards.prerequisites):
            await synced.wait()
        while not await self._membership.try_to_hold():  # noqa: ASYNC110 - the server is away
            await asyncio.sleep(self._candidate.period)
        async with task_group() as group:
            group.create_task(self._membership.keep())
            group.create_task(self._replay_when_opened())
            while True:
                if not self.leaving and await self._look():
                    for shard in await self._rebalance():
                        self._surrender[shard] = asyncio.Event()
                        group.create_task(self._hold(shard))
                await asyncio.sleep(self._candidate.period * self._random.uniform(0.8, 1.2))

    async def release(self) -> None:
        await asyncio.gather(*(lock.release() for lock in (self._membership, *self._locks)))

    def _lock(self, name: str, *, guards_work: bool = True) -> LeaseLock:
        key = ObjectKey(namespace=self._group.namespace, name=name)
        return LeaseLock(self._candidate, key, self._labels, guards_work=guards_work)

    async def _look(self) -> bool:
        client = self._candidate.client
        try:
            async with self._candidate.request_timeout():
                leases = await client.list(Lease, namespace=self._group.namespace, labels=self._labels)
        except PASSING_FAILURES as error:
            if describe(error) != self._last_error:
                self._last_error = describe(error)
                log.warning("could not list the shards' Leases; retrying", error=self._last_error)
            return False
        self._last_error = ""
        shard_locks, members = {lock.key.name: lock for lock in self._locks}, {}
        for lease in leases:
            name = lease.metadata.name
            if name.startswith(f"{self._group.name}-member-"):
                members[name] = self._members.get(name) or self._lock(name)
            if lock := members.get(name) or shard_locks.get(name):
                lock.observe(lease)
        self._members = members
        if departed := next((lock.seen for lock in members.values() if not lock.holder), None):
            with suppress(*PASSING_FAILURES):  # Somebody else will, or has.
                async with self._candidate.request_timeout():
                    await client.delete(departed, optimistic_lock=True)
        return True

    async def _rebalance(self) -> list[int]:
        """Give up what is over our share, and return the shards that were taken to reach it."""
        identity = self._candidate.identity
        living = sorted({lock.holder for lock in self._members.values() if lock.holder} | {identity})
        least, extras = divmod(self._shards.count, len(living))
        share = least + (living.index(identity) < extras)
        kept = [shard for shard, surrender in self._surrender.items() if not surrender.is_set()]
        for shard in kept[share:]:
            self._surrender[shard].set()
        # One that is ours by the record alone was taken in a write whose reply got lost.
        free = [
            n
            for n, lock in enumerate(self._locks)
            if n not in self._surrender and lock.holder in ("", identity)
        ]
        wanted = self._random.sample(free, max(0, min(len(free), share - len(kept))))
        taken = await asyncio.gather(*(self._locks[shard].try_to_hold() for shard in wanted))
        return [shard for shard, is_ours in zip(wanted, taken, strict=True) if is_ours]

    async def _hold(self, shard: int) -> None:
        lock = self._locks[shard]
        self._holding.labels(lock.key.name).set(1)
        async with in_background(lock.keep):
            await lock.outwait_former_holder()
            self._shards.set_held(shard, True)
            await self._catch_up()
            log.info("took a shard", shard=shard)
            self._shards.open.add(shard)
            self._opened.set()
            await self._surrender[shard].wait()
            await self._shards.close(shard)
        self._shards.set_held(shard, False)
        await lock.release()
        log.info("gave up a shard", shard=shard)
        # A release that came too late leaves the deadline in place, and the next claim must not look like a loss.
        lock.deadline = None
        self._holding.labels(lock.key.name).set(0)
        del self._surrender[shard]

    async def _replay_when_opened(self) -> None:
        """One replay serves all the shards that open together."""
        while True:
            await self._opened.wait()
            self._opened.clear()
            for replay in self._shards.on_open:
                replay()
