"""Filters that keep events from reaching a handler."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeAlias

from reconcilekit.cache import CreateEvent, DeleteEvent, GenericEvent, ObjectEvent, UpdateEvent
from reconcilekit.model import Labels, Selector
from reconcilekit.model.kinds import R


class Predicate(Generic[R]):
    """A test for each type of event; a type without one passes. Combine predicates with `&`, `|` and `~`.

    Wherever a predicate is taken, a plain function of the object also serves: it judges every type of event,
    and an update by its new object.
    """

    def __init__(
        self,
        *,
        create: Callable[[CreateEvent[R]], object] | None = None,
        update: Callable[[UpdateEvent[R]], object] | None = None,
        delete: Callable[[DeleteEvent[R]], object] | None = None,
        generic: Callable[[GenericEvent[R]], object] | None = None,
    ) -> None:
        _refuse_async(create, update, delete, generic)
        self._tests: dict[type, Callable[[Any], object] | None] = {
            CreateEvent: create,
            UpdateEvent: update,
            DeleteEvent: delete,
            GenericEvent: generic,
        }

    def passes(self, event: ObjectEvent[R], /) -> bool:
        """Whether the event goes on to the handler."""
        test = self._tests[type(event)]
        return test is None or bool(test(event))

    def __and__(self, other: "PredicateLike[R]") -> "Predicate[R]":
        return all_of(self, other)

    def __or__(self, other: "PredicateLike[R]") -> "Predicate[R]":
        return any_of(self, other)

    def __invert__(self) -> "Predicate[R]":
        return _on_every_event(lambda event: not self.passes(event))


PredicateLike: TypeAlias = Predicate[R] | Callable[[R], object]


def _refuse_async(*tests: object) -> None:
    for test in tests:
        if inspect.iscoroutinefunction(test):
            name = getattr(test, "__name__", test)
            raise TypeError(f"{name} cannot be a predicate, since it is async; do that test in a handler")


def _on_every_event(test: Callable[[ObjectEvent[Any]], object]) -> Predicate[Any]:
    return Predicate(create=test, update=test, delete=test, generic=test)


def _predicate(given: PredicateLike[R]) -> Predicate[R]:
    if isinstance(given, Predicate):
        return given
    _refuse_async(given)
    return _on_every_event(lambda event: given(event.obj))


def all_of(*predicates: PredicateLike[R]) -> Predicate[R]:
    """Passes what every one passes, and stops at the first refusal."""
    members = [_predicate(one) for one in predicates]
    return _on_every_event(lambda event: all(member.passes(event) for member in members))


def any_of(*predicates: PredicateLike[R]) -> Predicate[R]:
    """Passes what at least one passes, and stops at the first that does."""
    members = [_predicate(one) for one in predicates]
    return _on_every_event(lambda event: any(member.passes(event) for member in members))


def matches_labels(labels: Labels, /) -> Predicate[Any]:
    """Passes the events of objects that match a selector."""
    selector = Selector.of(labels)
    return _on_every_event(lambda event: selector.matches(event.obj.metadata.labels))


def field_changed(value: Callable[[R], object], /) -> Predicate[R]:
    """Drops updates that leave this value alone, as in `field_changed(lambda widget: widget.spec.size)`."""
    _refuse_async(value)
    return Predicate(update=lambda event: value(event.old) != value(event.obj))


generation_changed: Predicate[Any] = field_changed(lambda obj: obj.metadata.generation)
"""Drops updates that leave the spec alone. Some kinds, such as ConfigMap, have no generation."""
labels_changed: Predicate[Any] = field_changed(lambda obj: obj.metadata.labels)
"""Drops updates that leave the labels alone."""
annotations_changed: Predicate[Any] = field_changed(lambda obj: obj.metadata.annotations)
"""Drops updates that leave the annotations alone."""
resource_version_changed: Predicate[Any] = field_changed(lambda obj: obj.metadata.resource_version)
"""Drops resyncs."""
