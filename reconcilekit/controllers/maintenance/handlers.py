"""The stages of a reconcile of one Node. They edit the Node and its data in memory; the reconciler writes."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC
from typing import TypeAlias

import attrs

from reconcilekit import public_message
from reconcilekit.controllers.maintenance.config import Config
from reconcilekit.controllers.maintenance.info import NodeInfo, NodeInfoCache, ProfileInfo
from reconcilekit.controllers.maintenance.metrics import Counters
from reconcilekit.controllers.maintenance.plugin import Parameters, PluginError, RetryError, Surroundings
from reconcilekit.controllers.maintenance.state import (
    DATA_ANNOTATION,
    ENTERING_LABEL,
    LOG_DETAILS_LABEL,
    STATE_LABEL,
    Data,
    ProfileData,
    State,
    labelled_profiles,
)
from reconcilekit.controllers.maintenance.step import NodeMemory, Step, describe

EVENT_ACTION = "ChangeMaintenanceState"


@attrs.frozen(kw_only=True, eq=False)
class ReconcileParameters(Surroundings):
    """What a handler is given: `node`, `config`, `node_info_cache`, and the clients and tools of `Parameters`."""

    config: Config = attrs.field(repr=False)
    node_info_cache: NodeInfoCache = attrs.field(factory=NodeInfoCache)
    _memory: NodeMemory = attrs.field(factory=NodeMemory, alias="_memory", repr=False)
    _counters: Counters = attrs.field(factory=Counters, alias="_counters", repr=False)


NodeHandler: TypeAlias = Callable[[ReconcileParameters, Data], Awaitable[None]]
"""A stage of the reconcile. If it raises, the later ones do not run and the Node is not written."""


async def ensure_label_map(params: ReconcileParameters, data: Data, /) -> None:
    """Give a Node without labels an empty map."""
    params.node.metadata.labels = params.node.metadata.labels or {}


async def maintain_profile_states(params: ReconcileParameters, data: Data, /) -> None:
    """Drop the entries that the profile label does not name, and start its new profiles as operational."""
    named = labelled_profiles(params.node)
    data.profiles = {name: entry for name, entry in data.profiles.items() if name in named}
    for name in named:
        if name in params.config.profiles and name not in data.profiles:
            data.profiles[name] = ProfileData(transition=params.clock.now())


async def apply_profiles(params: ReconcileParameters, data: Data, /) -> None:
    """Take each active profile at most one step further. All of them run, and then the first failure is raised."""
    node, states, memory = params.node, _active_states(params, data), params._memory
    for name, time in memory.unstored_sends.items():
        data.notifications[name] = max(time, data.notifications.get(name, time))
    await _count_pods(params, data, states)
    in_maintenance = State.IN_MAINTENANCE in states.values()
    results, failures, is_entering = [], [], False
    for name, state in states.items():
        p = Parameters(
            node=node,
            state=state,
            profile=name,
            in_maintenance=in_maintenance,
            last_transition=data.profiles[name].transition,
            log_details=node.metadata.labels.get(LOG_DETAILS_LABEL) == "true",
            client=params.client,
            api_reader=params.api_reader,
            fleet=params.fleet,
            recorder=params.recorder,
            log=params.log.bind(profile=name),
            clock=params.clock,
        )
        step = Step(p, params.config.profiles[name].states[state], data, memory)
        try:
            await step.run()
        except Exception as error:
            unfinished = isinstance(error, RetryError) and step.stage in ("enter", "trigger")
            if unfinished:
                p.log.info("a trigger has not finished", reason=describe(error))
            else:
                p.log.warning("a profile failed", step=step.stage, error=describe(error))
                failures.append(error)
            if not (unfinished and step.stage == "enter"):
                step.applied.error = public_message(error)
                _report_failure(params, p, step.stage)
        in_maintenance = in_maintenance or step.applied.next == State.IN_MAINTENANCE
        is_entering = is_entering or step.is_entering
        results.append(ProfileInfo(name, state, step.applied))
    # A Node that was left half drained keeps counting until it is uncordoned.
    if in_maintenance or not (is_entering or node.spec.unschedulable):
        node.metadata.labels.pop(ENTERING_LABEL, None)
    shown = {
        key: node.metadata.labels[key] for key in params.config.label_filter if key in node.metadata.labels
    }
    now = params.clock.now().astimezone(UTC)
    params.node_info_cache.update(
        NodeInfo(node=node.metadata.name, updated=now, labels=shown, profiles=results)
    )
    if failures:
        raise failures[0]


async def update_maintenance_state_label(params: ReconcileParameters, data: Data, /) -> None:
    """Set the state label to the most severe state among the active profiles."""
    states = _active_states(params, data).values()
    params.node.metadata.labels[STATE_LABEL] = max(
        states, key=list(State).index, default=State.OPERATIONAL
    ).value


DEFAULT_HANDLERS: Sequence[NodeHandler] = (
    ensure_label_map,
    maintain_profile_states,
    apply_profiles,
    update_maintenance_state_label,
)
"""The stages of a reconcile, in their order."""


async def handle_node(
    params: ReconcileParameters, data: Data, /, handlers: Sequence[NodeHandler] = DEFAULT_HANDLERS
) -> None:
    """Run the handlers in order, up to the first exception."""
    for handler in handlers:
        await handler(params, data)


def _active_states(params: ReconcileParameters, data: Data) -> dict[str, State]:
    """Of the profiles that both the label and the file name, in the label's order."""
    states = {}
    for name in labelled_profiles(params.node):
        if name in params.config.profiles and name in data.profiles:
            current = data.profiles[name].current
            if current not in list(State):
                raise PluginError(
                    f"{DATA_ANNOTATION} has the unknown state {current!r} for {name}; correct it"
                )
            states[name] = State(current)
    return states


async def _count_pods(params: ReconcileParameters, data: Data, states: dict[str, State]) -> None:
    """Before any `enter` chain runs, since that may drain them."""
    counted, entering = params._memory.counted, []
    for name, state in states.items():
        entry = data.profiles[name]
        if (
            state is State.IN_MAINTENANCE
            and entry.previous != state
            and counted.get(name) != entry.transition
        ):
            counted[name] = entry.transition
            entering.append(name)
    await params._counters.note_pods(params, profiles=list(states), entering=entering)


def _report_failure(params: ReconcileParameters, p: Parameters, stage: str) -> None:
    params._counters.failures[p.profile,] += 1
    note = f"The {stage} step of profile {p.profile} did not succeed, so it stays {p.state}"
    p.recorder.normal(p.node, "ChangeMaintenanceStateFailed", note, action=EVENT_ACTION)
