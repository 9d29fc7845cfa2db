"""Leases as timers that all Nodes share. They are read live, and written on condition that they have not changed."""

from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

import attrs

from reconcilekit import Client, ObjectKey, ObjectMeta
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters

_SECOND = timedelta(seconds=1)


def time_left(lease: Lease, now: datetime) -> timedelta | None:
    """None if the Lease is free."""
    spec = lease.spec
    if spec.renew_time is None or spec.lease_duration_seconds is None:
        return None
    left = spec.lease_duration_seconds * _SECOND - (now - spec.renew_time)
    return left if left >= timedelta(0) else None


def new_lease(key: ObjectKey) -> Lease:
    return Lease(metadata=ObjectMeta(namespace=key.namespace, name=key.name))


async def hold(client: Client, lease: Lease, *, holder: str, since: datetime, duration: timedelta) -> Lease:
    spec = lease.spec
    spec.holder_identity, spec.acquire_time, spec.renew_time = holder, since, since
    spec.lease_duration_seconds = max(duration // _SECOND, 1)
    return await (client.update(lease) if lease.metadata.resource_version else client.create(lease))


@attrs.frozen
class Stagger:
    duration: timedelta
    lease_name: str
    lease_namespace: str
    parallel: int = 1
    _found_free: WeakKeyDictionary[Parameters, Lease] = attrs.field(
        factory=WeakKeyDictionary, init=False, eq=False, repr=False
    )

    async def check(self, p: Parameters) -> CheckResult:
        self._found_free.pop(p, None)
        waits = []
        for number in range(self.parallel):
            key = ObjectKey(namespace=self.lease_namespace, name=f"{self.lease_name}-{number}")
            lease = await p.api_reader.find(Lease, key) or await self._create_free(p, key)
            if (left := time_left(lease, p.clock.now())) is None:
                self._found_free[p] = lease
                return CheckResult(True)
            waits.append(left.total_seconds())
        return CheckResult(False, {"availableInSec": waits})

    async def on_transition(self, p: Parameters) -> None:
        if lease := self._found_free.pop(p, None):
            count = lease.spec.lease_transitions
            lease.spec.lease_transitions = 0 if count is None else count + 1
            await hold(
                p.client, lease, holder=p.node.metadata.name, since=p.clock.now(), duration=self.duration
            )

    async def _create_free(self, p: Parameters, key: ObjectKey) -> Lease:
        long_ago = p.clock.now() - 2 * max(self.duration, _SECOND)
        return await hold(
            p.client, new_lease(key), holder=p.node.metadata.name, since=long_ago, duration=self.duration
        )
