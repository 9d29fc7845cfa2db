"""Counts the places at which a fault is possible, and strikes at the chosen ones."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from reconcilekit.testing.exploration.faults import Fault, Schedule
from reconcilekit.testing.exploration.timeline import Timeline

T = TypeVar("T")

_POLL = 0.05
_LONGEST_HOLD = 5.0
# Virtual time moves only when all else is idle, so any pause is long enough.
_DELAY, _INSTANT = 0.002, 1e-6
_LONG_TROUBLE = 1800.0
# An operator that retries without a pause would keep the clock still for ever.
_MOST_CALLS_IN_AN_OUTAGE = 20_000


class Injector:
    """`on_crash` must stop the operator and start another. `on_write` checks the invariants."""

    def __init__(
        self,
        schedule: Schedule,
        timeline: Timeline,
        *,
        on_crash: Callable[[], None],
        on_write: Callable[[], None],
    ) -> None:
        self.timeline = timeline
        self.on_write = on_write
        self.points: list[Fault] = []
        self.struck: list[Fault] = []
        self.writes = 0
        self.is_armed = True
        self.is_down = False
        self.is_user_waiting = False
        self.relisting: dict[tuple[str, str], float] = {}
        self.sent: dict[str, list[bytes]] = {}
        self.trouble_ends: float | None = None
        """When the hang or the outage ends that has struck."""
        self.hurried: asyncio.Future[None] | None = None
        """If the schedule has the user stop waiting at a write, this is done from then on."""
        if any(fault[:2] == ("hurry", "write") for fault in schedule):
            self.hurried = asyncio.get_running_loop().create_future()
        self._schedule = frozenset(schedule)
        self._on_crash = on_crash
        self._counts: Counter[str] = Counter()
        self._held: list[asyncio.Event] = []
        self._called_in_this_step: set[str] = set()
        self._outages: Counter[str] = Counter()
        self._before_the_last_edit = 0

    @property
    def is_in_trouble(self) -> bool:
        return self.trouble_ends is not None and asyncio.get_running_loop().time() < self.trouble_ends

    def offered(self) -> list[Fault]:
        """Hurrying stops at the user's last edit, or a scenario that plays the kubelet would miss its cue."""
        early = self._before_the_last_edit
        return [point for index, point in enumerate(self.points) if point.type != "hurry" or index < early]

    def note_edit(self) -> None:
        self._before_the_last_edit = len(self.points)

    def end_step(self) -> None:
        self._called_in_this_step.clear()
        if self.reach("step", "down"):
            self.crash("and is down during the user's next step")

    def reach(self, place: str, *types: str) -> set[str]:
        """Count a place at which these faults are possible, and say which of them strike."""
        if not self.is_armed:
            return set()
        self._counts[place] += 1
        points = [Fault(each, place, self._counts[place]) for each in types]
        striking = [point for point in points if point in self._schedule]
        self.points += points
        self.struck += striking
        return {point.type for point in striking}

    def crash(self, when: str) -> None:
        if not self.is_down:
            self.timeline.note("FAULT", f"the operator crashes {when}")
            self.is_down = True
            self.relisting.clear()
            self._on_crash()

    async def write(
        self,
        what: str,
        commit: Callable[[], Awaitable[T]],
        *,
        fail: Callable[[], T],
        lose: Callable[[], Exception],
        compete: Callable[[], None] | None = None,
    ) -> T:
        """One write of the operator, to a cluster or to an outside system."""
        faults = self.begin_write(what, compete, can_wait=True)
        if "fail" in faults:
            return fail()
        if "delay" in faults:
            self.timeline.note("FAULT", f"{what} is delayed until all else is idle")
            await asyncio.sleep(_DELAY)
            if self.is_down:
                await asyncio.Future()
        try:
            result = await commit()
        finally:
            self.on_write()
        if not self.end_write(what, faults, lose):
            await asyncio.Future()
        if "hurry" in faults:
            await asyncio.sleep(_INSTANT)
        return result

    def begin_write(
        self, what: str, compete: Callable[[], None] | None = None, *, can_wait: bool = False
    ) -> set[str]:
        """The faults that strike this write."""
        self.writes += 1
        further = {"conflict": compete, "delay": can_wait, "hurry": self.is_user_waiting}
        faults = self.reach("write", "crash", "fail", "lose", *filter(further.get, further))
        if "fail" in faults:
            self.timeline.note("FAULT", f"{what} fails, and has no effect")
        elif compete and "conflict" in faults:
            self.timeline.note("FAULT", f"another writer touches the object just before {what}")
            compete()
        return faults

    def end_write(self, what: str, faults: set[str], lose: Callable[[], Exception]) -> bool:
        """Whether the operator lives to hear the reply to a write that took effect."""
        if "crash" in faults:
            self.crash(f"before it hears the reply to {what}")
        elif "lose" in faults:
            self.timeline.note("FAULT", f"{what} takes effect, but its reply is lost")
            raise lose()
        elif "hurry" in faults and self.hurried and not self.hurried.done():
            self.timeline.note("FAULT", "the user acts without waiting for the rest of this")
            self.hurried.set_result(None)
        return "crash" not in faults

    def begin_call(self, system: str, method: str, *, can_wait: bool) -> str | None:
        """Whether a call to an outside system meets a `hang` or an `outage`.

        Each lasts long, so they are offered only at a method's first call in each of the user's steps.
        """
        place = f"{system}.{method}".replace(" ", "_")
        if place not in self._called_in_this_step:
            self._called_in_this_step.add(place)
            if faults := self.reach(place, "outage", *(["hang"] if can_wait else [])):
                self.trouble_ends = asyncio.get_running_loop().time() + _LONG_TROUBLE
                if "hang" in faults:
                    self.timeline.note("FAULT", f"{system}.{method}() hangs for up to half an hour")
                    return "hang"
                self.timeline.note(
                    "FAULT", f"from {method}() on, each call to {system} fails for half an hour"
                )
                self._outages[system] = _MOST_CALLS_IN_AN_OUTAGE
        if self._outages[system] and self.is_in_trouble:
            self._outages[system] -= 1
            return "outage"
        return None

    async def hang(self) -> None:
        await asyncio.sleep(_LONG_TROUBLE)

    async def hold(self) -> None:
        """Wait until the operator has done all that it can without the events, or for a few seconds."""
        released = asyncio.Event()
        self._held.append(released)
        timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD, released.set)
        try:
            await released.wait()
        finally:
            timer.cancel()
            self._held.remove(released)

    async def outwait_stale_caches(self) -> None:
        while self.release() or self.is_relisting():  # noqa: ASYNC110 (polls cost nothing in virtual time)
            await asyncio.sleep(_POLL)

    def is_relisting(self) -> bool:
        now = asyncio.get_running_loop().time()
        return any(now < deadline for deadline in self.relisting.values())

    def release(self) -> bool:
        """End the oldest hold, if there is one."""
        for released in self._held[:1]:
            released.set()
        return bool(self._held)
