"""A profile with its names resolved to plugins: what a reconcile runs."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import attrs

from reconcilekit.controllers.maintenance.expressions import Expression
from reconcilekit.controllers.maintenance.plugin import Checker, Notifier, Schedule, Trigger
from reconcilekit.controllers.maintenance.state import State

P = TypeVar("P")


@attrs.frozen
class Instance(Generic[P]):
    name: str
    type: str
    plugin: P


@attrs.frozen
class Notification:
    name: str
    plugin: Notifier
    schedule: Schedule


@attrs.frozen(kw_only=True)
class Transition:
    expression: Expression
    checks: tuple[Instance[Checker], ...]
    next: State
    triggers: tuple[Instance[Trigger], ...]


@attrs.frozen(kw_only=True)
class Chains:
    enter: tuple[Instance[Trigger], ...] = ()
    notify: tuple[Notification, ...] = ()
    transitions: tuple[Transition, ...] = ()


@attrs.frozen
class Profile:
    """A loaded profile. What `states` holds for each state is internal."""

    name: str
    states: Mapping[State, Chains] = attrs.field(factory=lambda: dict.fromkeys(State, Chains()))
