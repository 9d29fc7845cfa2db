"""One profile's step in one reconcile: enter, notify, check, trigger."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from reconcilekit import ApiError, KindNotServedError, TransportError, public_message
from reconcilekit.controllers.maintenance.info import Applied, ChainInfo, CheckInfo, TransitionInfo
from reconcilekit.controllers.maintenance.plugin import (
    CheckResult,
    Parameters,
    PluginError,
    RetryError,
    Trigger,
)
from reconcilekit.controllers.maintenance.profiles import Chains, Instance, Transition
from reconcilekit.controllers.maintenance.state import ENTERING_LABEL, NEVER, Data, State

ROUTINE_ERRORS = (
    ApiError,
    KindNotServedError,
    PluginError,
    RetryError,
    TransportError,
    OSError,
)
"""These need no traceback."""


@attrs.define
class NodeMemory:
    """What has been done for a Node although its annotation may not say so, and must not be done again."""

    uid: str = ""
    unstored_sends: dict[str, datetime] = attrs.field(factory=dict)
    announced: dict[tuple[str, str], datetime] = attrs.field(factory=dict)
    """By profile and notifier, the transition that it last sent for."""
    counted: dict[str, datetime] = attrs.field(factory=dict)
    """By profile, the transition into maintenance for which the Pods were counted."""


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


class Step:
    """`run` raises what a plugin raises. `stage` then says how far it came, and `applied` what it found."""

    def __init__(self, p: Parameters, chains: Chains, data: Data, memory: NodeMemory) -> None:
        self._p, self._chains, self._data, self._memory = p, chains, data, memory
        self._entry = data.profiles[p.profile]
        self.applied = Applied(next=p.state)
        self.stage = "enter"
        self.is_entering = False
        """Whether a transition into maintenance has won."""

    async def run(self) -> None:
        p, entry = self._p, self._entry
        if entry.previous != entry.current:
            await self._trigger(self._chains.enter)
        self.stage = "notify"
        await self._notify()
        self.stage = "check"
        winner = await self._choose()
        if winner and (target := winner.next) != p.state:
            self.stage, self.is_entering = "trigger", target is State.IN_MAINTENANCE
            if self.is_entering:
                p.node.metadata.labels.setdefault(ENTERING_LABEL, f"{p.clock.now().timestamp():.0f}")
            await self._trigger(winner.triggers)
            entry.current, entry.transition, self.applied.next = target, p.clock.now(), target
        entry.previous = p.state

    async def _trigger(self, chain: Sequence[Instance[Trigger]]) -> None:
        for instance in chain:
            await instance.plugin.trigger(self._p)

    async def _notify(self) -> None:
        p, entry, memory, sent = self._p, self._entry, self._memory, self._data.notifications
        for one in self._chains.notify:
            announced = memory.announced.get((p.profile, one.name)) == entry.transition
            due = one.schedule.should_notify(
                now=p.clock.now(),
                last_sent=sent.setdefault(one.name, NEVER),
                profile_data=attrs.evolve(entry, previous=entry.current if announced else entry.previous),
            )
            if p.log_details:
                p.log.info("schedule decided", instance=one.name, due=due)
            if due:
                if not p.client.dry_run:
                    await one.plugin.notify(p)
                sent[one.name] = memory.unstored_sends[one.name] = p.clock.now()
                memory.announced[p.profile, one.name] = entry.transition
                p.log.info(
                    "dry run: would notify" if p.client.dry_run else "sent a notification", instance=one.name
                )

    async def _choose(self) -> Transition | None:
        errors: list[Exception] = []
        transitions = self._chains.transitions
        self.applied.transitions = [await self._evaluate(one, errors) for one in transitions]
        if errors:
            raise errors[0]
        for transition, result in zip(transitions, self.applied.transitions, strict=True):
            if result.passed:
                for instance in transition.checks:
                    if on_transition := getattr(instance.plugin, "on_transition", None):
                        await on_transition(self._p)
                return transition
        return None

    async def _evaluate(self, transition: Transition, errors: list[Exception]) -> TransitionInfo:
        p, checks, complaints = self._p, {}, []
        for instance in transition.checks:
            try:
                result = await instance.plugin.check(p)
            except Exception as error:
                if errors:  # Only the first is raised, and logged then.
                    p.log.warning("a check failed", instance=instance.name, error=describe(error))
                errors.append(error)
                complaints.append(f"{instance.name}: {public_message(error)}")
                result = CheckResult(False, {"error": public_message(error)})
            checks[instance.name] = CheckInfo(instance.type, bool(result.passed), dict(result.info or {}))
            if p.log_details:
                p.log.info("check decided", instance=instance.name, passed=result.passed, info=result.info)
        holds = not complaints and transition.expression.holds(
            {name: one.passed for name, one in checks.items()}
        )
        return TransitionInfo(
            passed=holds and not (transition.next is State.IN_MAINTENANCE and p.in_maintenance),
            target=transition.next,
            error="; ".join(complaints),
            chain=ChainInfo(holds, transition.expression.text, checks),
        )
