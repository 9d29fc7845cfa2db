"""The order in which the parts of a Manager start and stop, and what one part's failure does to the rest."""

import asyncio
from datetime import timedelta

from reconcilekit.errors import Error
from reconcilekit.logs import get_logger
from reconcilekit.runtime.leader.settings import LeadershipLostError
from reconcilekit.runtime.manager.stages import Stage

log = get_logger(__name__)

# Even a stop with no grace lets cancelled tasks unwind, or they would be left behind.
_TIME_TO_UNWIND = 1


class ShutdownTimeoutError(Error):
    """Something was still running when the grace period of a stop ran out."""


class Lifecycle:
    def __init__(self, grace_period: timedelta | None) -> None:
        self.error: BaseException | None = None
        self.stopping = False
        self.abandoned = False
        """Whether the stop left tasks behind that would not end."""
        self.grace_period = grace_period
        self._failed = asyncio.Event()
        self._patience: asyncio.Timeout | None = None
        self.start_up = Stage("start-up steps", self.fail)
        self.servers = Stage("servers", self.fail)
        self.webhooks = Stage("webhooks", self.fail)
        self.caches = Stage("caches", self.fail)
        self.others = Stage("runnables", self.fail)
        self.warm_ups = Stage("controllers", self.fail)
        self.leaders = Stage("controllers and runnables", self.fail)
        self.election = Stage("leader election", self.fail)
        self.recorder = Stage("event recorder", self.fail)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, BaseExceptionGroup) and error.subgroup(LeadershipLostError):
            # Several workers or Leases noticed the same thing.
            for each in error.exceptions:
                self.fail(each)
            return
        if self.error is None:
            self.error = error
        elif not (isinstance(error, LeadershipLostError) and isinstance(self.error, LeadershipLostError)):
            log.error("a further part failed while stopping", error=str(error), exc_info=error)
        self._failed.set()
        if isinstance(error, LeadershipLostError):
            # Another replica may be leading already, so nothing gets time to finish.
            self.grace_period = timedelta(0)
            if self._patience and not self._patience.expired():
                self._patience.reschedule(0)

    def check_not_stopping(self) -> None:
        if self.stopping:
            raise RuntimeError("nothing can be added to a Manager that is stopping")

    async def until_failure(self) -> None:
        await self._failed.wait()

    async def stop_working(self) -> None:
        """Stop all but the election and the recorder."""
        self.stopping = True
        order = [
            [self.start_up],
            [self.others],
            [self.warm_ups, self.leaders],
            [self.caches],
            [self.webhooks],
            [self.servers],
        ]
        grace = self.grace_period
        try:
            async with asyncio.timeout(None if grace is None else grace.total_seconds()) as self._patience:
                for together in order:
                    for stage in together:
                        stage.cancel()
                    for stage in together:
                        await stage.stop()
        except TimeoutError:
            if self.grace_period:
                late = next(stage for together in order for stage in together if stage.tasks)
                self._patience = None
                self.fail(ShutdownTimeoutError(f"the Manager's {late.name} did not stop within {grace}"))
        finally:
            self._patience = None
            stages = [stage for together in order for stage in together]
            for stage in stages:
                stage.cancel()
            if tasks := [task for stage in stages for task in stage.tasks]:
                await asyncio.wait(tasks, timeout=_TIME_TO_UNWIND)
            self.abandoned = any(stage.tasks for stage in stages)
