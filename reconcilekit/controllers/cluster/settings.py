"""Refuses settings that cannot work when a controller is made, and not hours later."""

from datetime import timedelta


def require_positive(**durations: timedelta) -> None:
    for name, duration in durations.items():
        if duration <= timedelta(0):
            raise ValueError(f"{name} must be longer than zero, not {duration.total_seconds():g} s")


def require_at_least_one(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be at least 1, not {count}")
