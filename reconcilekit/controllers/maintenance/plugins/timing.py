"""Checks and schedules that depend on the calendar and the clock, all in UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Self

import attrs

from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters
from reconcilekit.controllers.maintenance.state import NEVER, ProfileData, State
from reconcilekit.model import parse_duration

# Not from `calendar`, whose names follow the locale.
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = timedelta(days=1)
_LEAP_YEAR = 2000


def _weekday(text: str) -> int:
    for number, name in enumerate(_WEEKDAYS):
        if text.lower() in (name, name[:3]):
            return number
    raise ValueError(f"{text[:40]!r} is not a weekday; write one like monday or mon")


def _time_of_day(text: str) -> time:
    if not (parts := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", text)):
        raise ValueError(f"{text[:40]!r} is not a time of day; write one from 0:00 to 23:59")
    return time(int(parts[1]), int(parts[2]))


def _day_of_year(text: str) -> date:
    try:
        month, day = text.split()
        return date(_LEAP_YEAR, _MONTHS.index(month.lower()) + 1, int(day))
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:40]!r} is not a day of the year; write one like Dec 24") from None


Weekdays = tuple[Annotated[int, _weekday], ...]
TimeOfDay = Annotated[time, _time_of_day]


@attrs.frozen
class Wait:
    duration: Annotated[timedelta, parse_duration]

    async def check(self, p: Parameters) -> CheckResult:
        remaining = self.duration - self._waited(p.last_transition, p.clock.now())
        if remaining < timedelta(0):
            return CheckResult(True)
        return CheckResult(False, {"remaining_seconds": remaining.total_seconds()})

    def _waited(self, since: datetime, now: datetime) -> timedelta:
        return now - since


@attrs.frozen
class WaitExclude(Wait):
    exclude: Weekdays

    def _waited(self, since: datetime, now: datetime) -> timedelta:
        return self._counted_until(now) - self._counted_until(since)

    def _counted_until(self, moment: datetime) -> timedelta:
        """The time on days that count, from the first day of the year 1, which was a Monday."""
        weeks, rest = divmod(moment - NEVER, 7 * _DAY)
        days = [day for day in range(7) if day not in self.exclude]
        this_week = (min(max(rest - day * _DAY, timedelta(0)), _DAY) for day in days)
        return sum(this_week, weeks * len(days) * _DAY)


@attrs.frozen
class TimeWindow:
    start: TimeOfDay
    end: TimeOfDay
    weekdays: Weekdays
    exclude: tuple[Annotated[date, _day_of_year], ...] = ()

    @classmethod
    def from_options(cls, options: Options) -> Self:
        window = options.decode(cls)
        if window.start > window.end:
            options.error("start", "is after end; for a window across midnight, join two with ||")
        return window

    async def check(self, p: Parameters) -> CheckResult:
        now = p.clock.now().astimezone(UTC)
        is_open_today = (
            now.weekday() in self.weekdays and now.date().replace(year=_LEAP_YEAR) not in self.exclude
        )
        return CheckResult(is_open_today and self.start < now.time() < self.end)


@attrs.frozen
class Periodic:
    interval: timedelta = timedelta(hours=1)

    def should_notify(self, *, now: datetime, last_sent: datetime, profile_data: ProfileData) -> bool:
        if profile_data.previous != profile_data.current:
            return True
        return profile_data.current != State.OPERATIONAL and now - last_sent >= self.interval


@attrs.frozen
class Oneshot:
    delay: timedelta = timedelta(minutes=1)

    def should_notify(self, *, now: datetime, last_sent: datetime, profile_data: ProfileData) -> bool:
        return now - profile_data.transition >= self.delay and last_sent <= profile_data.transition


@attrs.frozen
class Scheduled:
    instant: TimeOfDay
    weekdays: Weekdays

    def should_notify(self, *, now: datetime, last_sent: datetime, profile_data: ProfileData) -> bool:
        now = now.astimezone(UTC)
        midnight = datetime.combine(now, time(), UTC)
        sent_today = midnight <= last_sent < midnight + _DAY
        return now.weekday() in self.weekdays and now.time() >= self.instant and not sent_today
