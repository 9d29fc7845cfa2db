"""How every packaged controller takes its settings and joins a Manager."""

from abc import ABC, abstractmethod
from datetime import datetime
from functools import partialmethod
from random import Random
from typing import ClassVar, Literal

from reconcilekit import (
    Client,
    Clock,
    Controller,
    EventRecorder,
    Manager,
    Reader,
    Resource,
    SystemClock,
    get_logger,
)
from reconcilekit.runtime import RelatedObjects
from reconcilekit.toolkit import step_conditions

log = get_logger(__name__)


class LoggedEvents:
    """The recorder where there is no Manager to store Events."""

    def _log(self, type_: str, obj: Resource, reason: str, message: str, /, **_: object) -> None:
        log.info(message, type=type_, reason=reason, regarding=f"{obj.gvk.kind} {obj.key}")

    normal, warning = partialmethod(_log, "Normal"), partialmethod(_log, "Warning")


class _ManagersClock:
    """Parts are given this before there is a Manager."""

    source: Clock = SystemClock()

    def now(self) -> datetime:
        return self.source.now()


class PackagedController(RelatedObjects, ABC):
    """What it is not given, it takes from its Manager. Without one, it reads through `client` and logs its Events."""

    name: ClassVar[str]
    """In logs, metrics and Events."""
    _events_api: ClassVar[Literal["events.k8s.io/v1", "v1"] | None] = "events.k8s.io/v1"
    """None if it records no Event itself, and so asks for no right to."""

    _runs_steps: ClassVar[bool] = False

    def __init__(
        self,
        client: Client,
        *,
        workers: int,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
        api_reader: Reader | None = None,
    ) -> None:
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        # A cluster's CRDs may be a little older than the fields that we write.
        self.client = client.with_options(field_validation="Warn")
        self.api_reader: Reader = api_reader or self.client
        """Reads past the cache."""
        self.recorder: EventRecorder = LoggedEvents() if recorder is None else recorder
        self.clock: Clock = clock or _ManagersClock()
        self.workers, self.random = workers, Random()
        self._controller: Controller | None = None

    def setup_with_manager(self, manager: Manager, /) -> Controller:
        """Add the controller to a Manager, with its watches and the permissions that it needs."""
        if (steps := step_conditions(self)) and not self._runs_steps:
            raise TypeError(
                f"{type(self).__name__} reports no conditions, so its step {steps[0]} would never run"
            )
        self.random = manager.random
        if self.api_reader is self.client:
            self.api_reader = manager.api_reader
        if isinstance(self.recorder, LoggedEvents) and self._events_api:
            self.recorder = manager.event_recorder(self.name, api=self._events_api)
        if isinstance(self.clock, _ManagersClock):
            self.clock.source = manager.clock
        self._controller = self._register(manager)
        return self._controller

    @abstractmethod
    def _register(self, manager: Manager) -> Controller: ...
