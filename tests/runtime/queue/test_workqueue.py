import asyncio
import weakref
from contextlib import ExitStack
from datetime import timedelta

import attrs
import pytest
import uvloop
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from reconcilekit import ExponentialBackoff, WorkQueue
from reconcilekit.runtime import FastSlow, MaxOf, MaxWait, QueueShutDownError, TokenBucket
from reconcilekit.testing import virtual_time
from tests.support.observing import now, seconds


@attrs.define
class Expected:
    priority: int
    due: float
    place: int | None = None


class QueueAgainstModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), ExitStack()
        self.call(lambda: self.stack.enter_context(virtual_time()))
        self.queue = WorkQueue()
        self.pending, self.processing = {}, []
        self.time, self.places = 0, 0

    def call(self, function):
        async def inside():
            return function()

        return self.runner.run(inside())

    def teardown(self):
        self.call(self.stack.close)
        self.runner.close()

    def join_the_back(self, entry):
        self.places += 1
        entry.place = self.places

    def takeable(self):
        ready = [
            (-e.priority, e.place, k) for k, e in self.pending.items() if e.place and k not in self.processing
        ]
        return [(key, -priority) for priority, _, key in sorted(ready)]

    @rule(key=st.integers(1, 4), priority=st.integers(-1, 1), delay=st.integers(-1, 3))
    def add(self, key, priority, delay):
        # Each key falls due at a fraction of its own, so that no two timers tie.
        delay = delay - key / 10 if delay > 0 else delay
        self.call(lambda: self.queue.add(key, after=seconds(delay), priority=priority))
        entry = self.pending.setdefault(key, Expected(priority, self.time + delay))
        entry.due = min(entry.due, self.time + delay)
        if (entry.place is None and delay <= 0) or (entry.place and priority > entry.priority):
            self.join_the_back(entry)
        entry.priority = max(entry.priority, priority)

    @rule()
    def pass_a_second(self):
        self.runner.run(asyncio.sleep(1))
        self.time += 1
        for entry in sorted(self.pending.values(), key=lambda entry: entry.due):
            if entry.place is None and entry.due <= self.time:
                self.join_the_back(entry)

    @rule()
    def take(self):
        async def take():
            taker = asyncio.create_task(self.queue.get())
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if taker.cancel():
                await asyncio.wait([taker])
                return None
            return taker.result().key, taker.result().priority

        taken = self.runner.run(take())
        assert taken == next(iter(self.takeable()), None)
        if taken:
            del self.pending[taken[0]]
            self.processing.append(taken[0])

    @precondition(lambda self: self.processing)
    @rule(data=st.data())
    def finish(self, data):
        key = data.draw(st.sampled_from(self.processing))
        self.processing.remove(key)
        self.call(lambda: self.queue.done(key))

    @invariant()
    def the_length_counts_ready_keys(self):
        assert len(self.queue) == sum(entry.place is not None for entry in self.pending.values())


TestQueueAgainstModel = QueueAgainstModel.TestCase
TestQueueAgainstModel.settings = settings(max_examples=150, stateful_step_count=40)


@pytest.mark.parametrize(("after", "expected"), [(None, 2), (seconds(1), 1), (seconds(3), 2)])
async def test_a_rate_limited_add_asks_once_even_if_it_merges_and_takes_the_shorter_delay(
    virtual, after, expected
):
    queue, began = WorkQueue(rate_limiter=ExponentialBackoff(base=seconds(2))), now()
    queue.add("a", rate_limited=True, after=after)
    queue.add("a", rate_limited=True)
    assert (queue.rate_limiter.failures("a"), len(queue)) == (2, 0)
    queue.forget("a")
    assert (await queue.get()).key == "a"
    assert (queue.rate_limiter.failures("a"), now() - began) == (0, pytest.approx(expected))


async def test_shutting_down_wakes_every_taker_and_hands_out_nothing_more(virtual):
    queue = WorkQueue()
    takers = [asyncio.create_task(queue.get()) for _ in range(3)]
    await asyncio.sleep(1)
    queue.add("ready")
    queue.shut_down()
    queue.add("late")
    outcomes = await asyncio.gather(*takers, queue.get(), return_exceptions=True)
    assert ([type(outcome) for outcome in outcomes], len(queue)) == ([QueueShutDownError] * 4, 0)


def delays(limiter, count, key="a"):
    return [limiter.next_delay(key).total_seconds() for _ in range(count)]


def test_the_default_backoff_doubles_from_five_milliseconds_and_never_overflows():
    limiter = WorkQueue().rate_limiter
    found = delays(limiter, 5000)
    assert (found[:3], found[17], set(found[18:])) == ([0.005, 0.01, 0.02], 655.36, {1000})
    assert delays(limiter, 1, "b") == [0.005]


async def test_a_token_bucket_is_shared_by_all_keys_and_its_delays_add_up(virtual):
    bucket = TokenBucket()
    assert [*delays(bucket, 100), *delays(bucket, 2, "b")] == [0] * 100 + [0.1, 0.2]
    bucket.forget("a")
    await asyncio.sleep(0.1)
    assert (delays(bucket, 1), bucket.failures("a")) == ([pytest.approx(0.2)], 0)


def test_limiters_combine():
    steps = FastSlow(fast=seconds(3), slow=seconds(5), fast_tries=2)
    limiter = MaxWait(MaxOf(steps, ExponentialBackoff(base=seconds(1))), cap=timedelta(seconds=10))
    assert (delays(limiter, 5), limiter.failures("a")) == ([3, 3, 5, 8, 10], 5)
    limiter.forget("a")
    assert (limiter.failures("a"), steps.failures("a")) == (0, 0)


async def test_raising_priorities_leaves_nothing_behind():
    class Key:
        pass

    queue, alive = WorkQueue(), weakref.WeakSet()
    for _ in range(100):
        alive.add(key := Key())
        queue.add(key, priority=-1)
        queue.add(key)
        queue.done((await queue.get()).key)
    assert list(alive) == [key]


async def test_an_add_from_a_thread_is_refused_and_does_not_lose_its_key():
    queue = WorkQueue()
    with pytest.raises(RuntimeError):
        await asyncio.to_thread(queue.add, "a")
    queue.add("a")
    assert len(queue) == 1


def test_delays_below_uvloops_resolution_merge_like_any_other():
    async def play():
        queue = WorkQueue()
        queue.add("a", after=seconds(0.0001), cause="sooner")
        queue.add("a", after=seconds(3600), cause="later")
        return await queue.get()

    assert uvloop.run(play()).causes == ("sooner",)
