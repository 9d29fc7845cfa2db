"""Events of `events.k8s.io`, where repeats form a series that is written only now and then."""

import socket
from collections.abc import Hashable
from datetime import datetime

import attrs
from cachetools import LRUCache

from reconcilekit.model import GroupVersionKind
from reconcilekit.model.merge_patch import Json
from reconcilekit.runtime.events.occurrence import EventWrite, Namer, Occurrence, timestamp

_EVENT = GroupVersionKind("events.k8s.io", "v1", "Event")
_REMEMBERED = 4096
_QUIET_THAT_ENDS_A_SERIES = 6 * 60
_SECONDS_BETWEEN_REFRESHES = 30 * 60
_LONGEST_NOTE = 1024
_LONGEST_INSTANCE = 128


@attrs.define
class _Series:
    event: Json
    last_time: datetime
    last_seen: float
    written_at: float
    count: int = 1
    written_count: int = 1

    def write(self, now: float) -> EventWrite:
        self.written_at, self.written_count = now, self.count
        news = {
            "series": {"count": self.count, "lastObservedTime": timestamp(self.last_time, "microseconds")}
        }
        return EventWrite(_EVENT, self.event | news, news)


class SeriesEvents:
    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._series: LRUCache[Hashable, _Series] = LRUCache(_REMEMBERED)

    def __bool__(self) -> bool:
        return bool(self._series)

    def take(self, occurrence: Occurrence, now: float) -> EventWrite | None:
        o = occurrence
        identity = (o.type, o.action, o.reason, o.reporter, o.regarding, o.related)
        series = self._series.get(identity)
        if series is None:
            series = self._series[identity] = _Series(self._new(o), o.time, last_seen=now, written_at=now)
            return EventWrite(_EVENT, series.event)
        series.count, series.last_time, series.last_seen = series.count + 1, o.time, now
        return series.write(now) if series.count == 2 else None

    def due(self, now: float, *, ending: bool = False) -> list[EventWrite]:
        """The counts that are to be written by now. Series that have gone quiet are forgotten."""
        writes = []
        for identity, series in list(self._series.items()):
            ended = ending or now - series.last_seen >= _QUIET_THAT_ENDS_A_SERIES
            if series.count > series.written_count and (
                ended or now - series.written_at >= _SECONDS_BETWEEN_REFRESHES
            ):
                writes.append(series.write(now))
            if ended:
                del self._series[identity]
        return writes

    def _new(self, occurrence: Occurrence) -> Json:
        return {
            "metadata": self._namer(occurrence),
            "regarding": occurrence.regarding.wire(),
            "type": occurrence.type,
            "reason": occurrence.reason,
            "action": occurrence.action,
            "note": occurrence.message.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
            "eventTime": timestamp(occurrence.time, "microseconds"),
            "reportingController": occurrence.reporter,
            "reportingInstance": f"{occurrence.reporter}-{socket.gethostname()}"[:_LONGEST_INSTANCE],
        } | ({"related": occurrence.related.wire()} if occurrence.related else {})
