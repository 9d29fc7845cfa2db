"""Leader election through a Lease, on the same terms as client-go, so that both can stand for one Lease."""

import asyncio
import socket
import uuid
from collections.abc import Callable
from datetime import timedelta
from random import Random

import attrs

from reconcilekit.client import (
    AlreadyExistsError,
    ApiError,
    Client,
    ConfigError,
    ConflictError,
    KindNotServedError,
    TransportError,
)
from reconcilekit.client.config import pod_namespace
from reconcilekit.clock import Clock
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey, ObjectMeta
from reconcilekit.runtime.lease import Lease

__all__ = ["Elector", "LeaderElection", "LeadershipLostError"]

log = get_logger(__name__)

_JITTER = 1.2
_PASSING_FAILURES = (ApiError, KindNotServedError, TransportError, TimeoutError)


class LeadershipLostError(Exception):
    """The Lease was not renewed in time, so another replica may be leading. The Manager ends with this."""


@attrs.frozen(kw_only=True)
class LeaderElection:
    """Lets only one replica at a time run the controllers: the one that holds the Lease called `name`."""

    name: str = attrs.field(validator=attrs.validators.min_len(1))
    namespace: str | None = None
    """The Pod's own by default."""
    lease_duration: timedelta = timedelta(seconds=15)
    """How long a standby must see the Lease unchanged before it takes over."""
    renew_deadline: timedelta = timedelta(seconds=10)
    """How long the leader goes on without a renewal."""
    retry_period: timedelta = timedelta(seconds=2)
    release_on_stop: bool = False
    """Hand over at once on a clean stop. That is safe only if nothing goes on writing after the Manager."""

    def __attrs_post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > _JITTER * self.retry_period > timedelta(0):
            raise ValueError(
                f"leader election needs lease duration ({self.lease_duration}) > renew deadline "
                f"({self.renew_deadline}) > 1.2 x retry period ({self.retry_period}) > 0"
            )


class Elector:
    """Timestamps in the Lease are never compared with our clock: only how long we have seen it unchanged counts."""

    def __init__(
        self,
        settings: LeaderElection,
        client: Client,
        *,
        clock: Clock,
        random: Random,
        on_change: Callable[[Lease, bool], None],
    ) -> None:
        self.settings = settings
        # Not from `random`: two replicas with one seed must still differ.
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client, self._clock, self._random, self._on_change = client, clock, random, on_change
        self._request_timeout = max(settings.renew_deadline.total_seconds() / 2, 1)
        self._key = ObjectKey(namespace=settings.namespace or "", name=settings.name)
        self._held: Lease | None = None
        self._deadline: float | None = None
        self._seen: Lease | None = None
        self._seen_since = 0.0
        self._last_error = ""

    def locate(self) -> None:
        namespace = self.settings.namespace or pod_namespace()
        if not namespace:
            raise ConfigError(
                "leader election needs a namespace outside a cluster; "
                "pass --leader-election-namespace, or LeaderElection(namespace=...)"
            )
        self._key = ObjectKey(namespace=namespace, name=self.settings.name)

    def check(self) -> None:
        """Raise if we led and may no longer. After a pause, events are served before the renewal's timer is."""
        if self._deadline is not None and asyncio.get_running_loop().time() >= self._deadline:
            raise self._lost()

    async def run(self) -> None:
        """Stand until elected, then renew until that fails."""
        period = self.settings.retry_period.total_seconds()
        log.info("standing for leader", lease=str(self._key), identity=self.identity)
        while not await self._try():  # noqa: ASYNC110 - a Lease runs out without any event
            await asyncio.sleep(period * (1 + _JITTER * self._random.random()))
        assert self._held is not None
        lease = self._held
        log.info("became leader", lease=str(self._key))
        self._on_change(lease, True)
        try:
            async with asyncio.timeout_at(self._deadline) as deadline:
                while True:
                    await asyncio.sleep(period)
                    self.check()
                    if await self._try():
                        deadline.reschedule(self._deadline)
        except TimeoutError:
            raise self._lost() from None
        finally:
            self._on_change(lease, False)

    async def release(self) -> None:
        """Give the Lease up, if a fresh read shows that it is still ours."""
        if self._deadline is None or asyncio.get_running_loop().time() >= self._deadline:
            return
        self._deadline = float("-inf")
        try:
            async with asyncio.timeout(self._request_timeout):
                while (
                    lease := await self._client.get(Lease, self._key)
                ).spec.holder_identity == self.identity:
                    lease.spec.holder_identity, lease.spec.lease_duration_seconds = "", 1
                    lease.spec.acquire_time = lease.spec.renew_time = self._clock.now()
                    try:
                        await self._client.update(lease)
                    except ConflictError:
                        continue
                    return
        except _PASSING_FAILURES as error:
            log.warning("could not release the Lease, so it has to run out", error=_describe(error))

    async def _try(self) -> bool:
        # Standbys count from when the write lands, so counting from before it is sent errs on the safe side.
        began = asyncio.get_running_loop().time()
        try:
            self._held = await self._renewed() or await self._claimed()
        except (ConflictError, AlreadyExistsError):
            return False  # Another candidate was faster.
        except _PASSING_FAILURES as error:
            if _describe(error) != self._last_error:
                self._last_error = _describe(error)
                log.warning(
                    "could not reach the Lease; retrying", lease=str(self._key), error=self._last_error
                )
            return False
        if self._held:
            self._last_error = ""
            self._deadline = began + self.settings.renew_deadline.total_seconds()
        return self._held is not None

    async def _renewed(self) -> Lease | None:
        """The usual renewal: one PUT, with no read."""
        lease, self._held = self._held, None
        if lease is None:
            return None
        lease.spec.renew_time = self._clock.now()
        try:
            async with asyncio.timeout(self._request_timeout):
                return await self._client.update(lease)
        except _PASSING_FAILURES:
            return None

    async def _claimed(self) -> Lease | None:
        async with asyncio.timeout(self._request_timeout):
            found = await self._client.find(Lease, self._key)
        if found and not self._is_free(found):
            if self._deadline is not None:
                self._deadline = float("-inf")
                raise LeadershipLostError(f"Lease {self._key} is now held by {found.spec.holder_identity}")
            return None
        lease = found or Lease(metadata=ObjectMeta(namespace=self._key.namespace, name=self._key.name))
        spec = lease.spec
        spec.renew_time = self._clock.now()
        # Rounded up, or standbys would wait less than was configured.
        spec.lease_duration_seconds = -(-self.settings.lease_duration // timedelta(seconds=1))
        if spec.holder_identity != self.identity:
            spec.holder_identity, spec.acquire_time = self.identity, spec.renew_time
            spec.lease_transitions = spec.lease_transitions + 1 if found else 0
        async with asyncio.timeout(self._request_timeout):
            return await (self._client.update(lease) if found else self._client.create(lease))

    def _is_free(self, lease: Lease) -> bool:
        now = asyncio.get_running_loop().time()
        if self._seen is None or self._seen.spec != lease.spec:
            self._seen, self._seen_since = lease.__replace__(), now
        if lease.spec.holder_identity in ("", self.identity):
            return True
        return now - self._seen_since >= lease.spec.lease_duration_seconds

    def _lost(self) -> LeadershipLostError:
        why = f": {self._last_error}" if self._last_error else ""
        return LeadershipLostError(
            f"Lease {self._key} was not renewed within {self.settings.renew_deadline}{why}"
        )


def _describe(error: Exception) -> str:
    return str(error) or "the API server did not answer in time"
