"""Reads from Managers' snapshots whether they still have something to do."""

from collections.abc import Iterable

import attrs

from reconcilekit.runtime import Manager


@attrs.define
class Activity:
    """`busy` says what is under way; `retries` names each key that backs off, with the seconds it has left."""

    busy: list[str] = attrs.Factory(list)
    retries: list[tuple[str, float]] = attrs.Factory(list)
    interrupted: list[str] = attrs.Factory(list)
    """The caches that are between two watches. A real server refuses a watch while its own cache loads."""
    has_leader: bool = False


def activity_of(managers: Iterable[Manager]) -> Activity:
    activity = Activity()
    for manager in managers:
        snapshot = manager.snapshot()
        activity.has_leader |= snapshot.leading
        is_standby = manager.describe().leader_election is not None and not (
            snapshot.leading or snapshot.taking_over
        )
        if not is_standby and not (snapshot.leading and all(each.working for each in snapshot.controllers)):
            errors = (state.last_error for state in snapshot.informers if not state.synced)
            activity.busy.append(f"a Manager is starting ({next(filter(None, errors), 'its caches load')})")
        activity.interrupted += [
            f"the watch of {state.gvk.kind} is down ({state.last_error or 'it ended'})"
            for state in manager.cache.states()
            if state.interrupted
        ]
        if any(state.backlog for state in snapshot.informers):
            activity.busy.append("events wait for a handler")
        for controller in snapshot.controllers:
            if controller.working:
                keys = controller.running + controller.queued
                activity.busy += [f"{controller.name} reconciles {state.key}" for state in keys[:3]]
                activity.retries += [
                    (
                        f"{controller.name} {state.key} ({state.last_error or 'requeued'})",
                        state.time.total_seconds(),
                    )
                    for state in controller.backing_off
                ]
    return activity
