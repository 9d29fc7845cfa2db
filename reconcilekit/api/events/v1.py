"""The kinds of events.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import MicroTime, Model, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "Event",
    "EventSeries",
]


@model
class EventSeries(Model):
    count: int
    last_observed_time: MicroTime | None = field(default=None, required=True)


@resource("events.k8s.io/v1", plural="events")
class Event(Resource):
    action: str | None = None
    deprecated_count: int | None = None
    deprecated_first_timestamp: datetime | None = None
    deprecated_last_timestamp: datetime | None = None
    deprecated_source: core_v1.EventSource = field(factory=lambda: core_v1.EventSource.from_dict({}))
    event_time: MicroTime | None = field(default=None, required=True)
    note: str | None = None
    reason: str | None = None
    regarding: core_v1.ObjectReference = field(factory=lambda: core_v1.ObjectReference.from_dict({}))
    related: core_v1.ObjectReference | None = None
    reporting_controller: str | None = None
    reporting_instance: str | None = None
    series: EventSeries | None = None
    type: str | None = None
