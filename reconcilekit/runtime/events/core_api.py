"""Events of the core API, where repeats are counted, similar ones folded and floods dropped."""

from collections.abc import Hashable

import attrs
from cachetools import LRUCache

from reconcilekit.model import GroupVersionKind
from reconcilekit.model.merge_patch import Json
from reconcilekit.runtime.events.occurrence import EventWrite, Namer, Occurrence, timestamp

_EVENT = GroupVersionKind("", "v1", "Event")
_REMEMBERED = 4096
_SIMILAR_BEFORE_FOLDING = 10
_LONGEST_GAP_IN_A_FOLD = 600
_BURST = 25
_SECONDS_PER_TOKEN = 300


@attrs.define
class _Similar:
    last_seen: float
    messages: dict[str, None] = attrs.field(factory=dict)


class CoreEvents:
    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._similar: LRUCache[Hashable, _Similar] = LRUCache(_REMEMBERED)
        self._written: LRUCache[Hashable, Json] = LRUCache(_REMEMBERED)
        self._buckets: LRUCache[Hashable, tuple[float, float]] = LRUCache(_REMEMBERED)

    def take(self, occurrence: Occurrence, now: float) -> EventWrite | None:
        subject = (occurrence.reporter, occurrence.regarding._replace(resource_version=""), occurrence.type)
        topic, message = (*subject, occurrence.reason), occurrence.message
        identity: Hashable = (*topic, message)
        if self._folds(topic, message, now):
            identity, message = topic, f"(combined from similar events): {message}"
        first = self._written.get(identity)
        news = {
            "count": first["count"] + 1 if first else 1,
            "lastTimestamp": timestamp(occurrence.time, "seconds"),
            "message": message,
        }
        event = self._written[identity] = (first or self._new(occurrence)) | news
        return EventWrite(_EVENT, event, news if first else None) if self._has_token(subject, now) else None

    def _new(self, occurrence: Occurrence) -> Json:
        return {
            "metadata": self._namer(occurrence),
            "involvedObject": occurrence.regarding.wire(),
            "type": occurrence.type,
            "reason": occurrence.reason,
            "source": {"component": occurrence.reporter},
            "reportingComponent": occurrence.reporter,
            "firstTimestamp": timestamp(occurrence.time, "seconds"),
        }

    def _folds(self, topic: Hashable, message: str, now: float) -> bool:
        similar = self._similar.get(topic)
        if similar is None or now - similar.last_seen > _LONGEST_GAP_IN_A_FOLD:
            similar = self._similar[topic] = _Similar(now)
        similar.last_seen = now
        similar.messages[message] = None
        if len(similar.messages) < _SIMILAR_BEFORE_FOLDING:
            return False
        del similar.messages[next(iter(similar.messages))]
        return True

    def _has_token(self, subject: Hashable, now: float) -> bool:
        tokens, counted_at = self._buckets.get(subject, (_BURST, now))
        tokens = min(_BURST, tokens + (now - counted_at) / _SECONDS_PER_TOKEN)
        self._buckets[subject] = (tokens - 1 if tokens >= 1 else tokens, now)
        return tokens >= 1
