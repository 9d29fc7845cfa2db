"""A condition that changes and changes back within one reconcile has made no transition."""

from collections.abc import Iterator
from contextlib import contextmanager

from reconcilekit import Condition


@contextmanager
def counting_only_net_changes(conditions: list[Condition]) -> Iterator[None]:
    """Or an override that runs a step and then overrules it would cause a write, and so a reconcile, every time."""
    before = {one.type: (one.status, one.last_transition_time) for one in conditions}
    yield
    unchanged = [one for one in conditions if one.type in before and before[one.type][0] == one.status]
    for one in unchanged:
        if one.last_transition_time != before[one.type][1]:
            one.last_transition_time = before[one.type][1]
    if len(unchanged) == len(conditions):
        conditions.sort(key=lambda one: list(before).index(one.type))
