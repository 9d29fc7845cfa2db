"""How long a key waits before it is tried again."""

import asyncio
import math
from collections import Counter
from collections.abc import Hashable
from datetime import timedelta
from typing import Protocol


class RateLimiter(Protocol):
    """Decides the delay of each retry."""

    def next_delay(self, key: Hashable, /) -> timedelta:
        """Count one more failure of the key, and say how long it must wait."""
        ...

    def failures(self, key: Hashable, /) -> int:
        """The failures counted since the key was last forgotten."""
        ...

    def forget(self, key: Hashable, /) -> None:
        """The key succeeded: keep nothing of it."""
        ...


class _PerKey(RateLimiter):
    def __init__(self) -> None:
        self._failures: Counter[Hashable] = Counter()

    def failures(self, key: Hashable, /) -> int:
        return self._failures[key]

    def forget(self, key: Hashable, /) -> None:
        self._failures.pop(key, None)


class ExponentialBackoff(_PerKey):
    """Doubles a key's delay with each failure, from `base` up to `cap`. It is a controller's default."""

    def __init__(
        self, *, base: timedelta = timedelta(milliseconds=5), cap: timedelta = timedelta(seconds=1000)
    ) -> None:
        if base <= timedelta(0) or cap <= timedelta(0):
            raise ValueError("base and cap must be positive")
        super().__init__()
        self._base, self._cap = base, cap

    def next_delay(self, key: Hashable, /) -> timedelta:
        doublings = self._failures[key]
        self._failures[key] += 1
        return self._cap if doublings >= math.log2(self._cap / self._base) else self._base * (1 << doublings)


class FastSlow(_PerKey):
    """Gives a key `fast` for its first `fast_tries` failures, and `slow` from then on."""

    def __init__(self, *, fast: timedelta, slow: timedelta, fast_tries: int) -> None:
        super().__init__()
        self._fast, self._slow, self._fast_tries = fast, slow, fast_tries

    def next_delay(self, key: Hashable, /) -> timedelta:
        self._failures[key] += 1
        return self._fast if self._failures[key] <= self._fast_tries else self._slow


class TokenBucket(RateLimiter):
    """Limits the retries of all keys together to `per_second`, after a first `burst`."""

    def __init__(self, *, per_second: float = 10, burst: int = 100) -> None:
        if per_second <= 0 or burst < 1:
            raise ValueError("per_second and burst must be positive")
        self._rate, self._burst = per_second, burst
        self._tokens = float(burst)
        self._counted_at = -math.inf

    def next_delay(self, key: Hashable, /) -> timedelta:
        now = asyncio.get_running_loop().time()
        # A token is taken even if there is none, so that delays add up.
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate) - 1
        self._counted_at = now
        return timedelta(seconds=max(0, -self._tokens / self._rate))

    def failures(self, key: Hashable, /) -> int:
        return 0

    def forget(self, key: Hashable, /) -> None:
        pass


class MaxOf(RateLimiter):
    """Asks several limiters, and takes the longest delay."""

    def __init__(self, first: RateLimiter, /, *others: RateLimiter) -> None:
        self._members = (first, *others)

    def next_delay(self, key: Hashable, /) -> timedelta:
        return max(member.next_delay(key) for member in self._members)

    def failures(self, key: Hashable, /) -> int:
        return max(member.failures(key) for member in self._members)

    def forget(self, key: Hashable, /) -> None:
        for member in self._members:
            member.forget(key)


class MaxWait(MaxOf):
    """Cuts another limiter's delays off at `cap`."""

    def __init__(self, limiter: RateLimiter, /, *, cap: timedelta) -> None:
        super().__init__(limiter)
        self._cap = cap

    def next_delay(self, key: Hashable, /) -> timedelta:
        return min(super().next_delay(key), self._cap)
