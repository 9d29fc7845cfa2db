"""Sharding at scale: four processes on a real API server, and fifty replicas under virtual time."""

import asyncio
import itertools
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import pytest

from examples.widget_operator import Widget
from reconcilekit import Client
from reconcilekit.testing import ControlPlane, in_memory_cluster
from tests.support.fleet import Fleet, come_and_go
from tests.support.kinds import KINDS
from tests.support.operator import Operator, eventually
from tests.support.process_costs import cpu_seconds
from tests.support.widgets import Widgets

PROGRAM = Path(__file__).with_name("programs") / "recording_replica.py"
FLAGS = ["--shards=16", "--leader-election-namespace=default", "--log-level=info"]


def held(replica):
    output = replica.output
    return output.count("took a shard") - output.count("gave up a shard")


def runs(replica, until):
    """Each reconcile as (name, begin, end). One that a kill or a pause cut short counts up to that moment."""
    open_runs = {}
    for edge, name, moment in re.findall(r"^(begin|end) (\S+) (\S+)$", replica.output, re.M):
        if float(moment) > until:
            break
        if edge == "begin":
            open_runs[name] = float(moment)
        else:
            yield name, open_runs.pop(name), float(moment)
    yield from ((name, begin, until) for name, begin in open_runs.items())


@pytest.mark.parametrize("flags", [[], ["--shard-caches"]], ids=["whole", "shares"])
async def test_four_replicas_converge_two_thousand_widgets_without_overlap(flags):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(kinds=[Widget]))
        env, ended = {"PYTHONPATH": str(Path(__file__).parents[2])}, {}

        def add():
            return stack.enter_context(Operator(PROGRAM, plane.kubeconfig, *FLAGS, *flags, env=env))

        async def edit_everything():
            for size in itertools.count(1):
                for number in range(2000):
                    await widgets.edit(f"w{number}", size=size)
                    await asyncio.sleep(0.01)

        async def until_even(living):
            async def is_even():
                await asyncio.sleep(0.5)
                return [held(replica) for replica in living] == [4] * 4

            await eventually(is_even)

        async with Client(plane.config) as client:
            widgets, replicas = Widgets(client, "default"), [add() for _ in range(4)]
            await until_even(replicas)
            for start in range(0, 2000, 20):
                await asyncio.gather(*(widgets.create(f"w{number}") for number in range(start, start + 20)))
            await widgets.converge(patience=300)
            counts = Counter({index: one.output.count("begin w") for index, one in enumerate(replicas)})
            shares = [round(100 * count / counts.total()) for count in counts.values()]

            editing = asyncio.create_task(edit_everything())
            for victim, how in zip(
                replicas[:3], (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP), strict=True
            ):
                victim.process.send_signal(how)
                ended[victim] = float("inf") if how == signal.SIGTERM else time.monotonic() + 0.1
                replicas.append(add())
                await until_even(replicas[-4:])
            paused, before = replicas[2], replicas[2].output.count("writes=")
            paused.process.send_signal(signal.SIGCONT)
            assert await paused.exit_status() == 1
            editing.cancel()
            await asyncio.wait([editing])
            await widgets.converge(patience=300)
            begun_after_waking = sum(
                float(at) > ended[paused] for at in re.findall(r"^begin \S+ (\S+)$", paused.output, re.M)
            )
            late_runs = paused.output.count("writes=") - before

        spans = defaultdict(list)
        for replica in replicas:
            for name, *span in runs(replica, ended.get(replica, float("inf"))):
                spans[name].append(span)
    overlaps = [
        name for name, some in spans.items() for a, b in itertools.pairwise(sorted(some)) if b[0] < a[1]
    ]
    print(f"\nshares {shares} %; {sum(map(len, spans.values()))} reconciles, {len(overlaps)} overlaps")
    print(f"the paused replica finished {late_runs} and began {begun_after_waking} reconciles on waking")
    assert (len(spans), overlaps, begun_after_waking) == (2000, [], 0)
    assert all(15 <= share <= 35 for share in shares)


async def costs_of(count, *flags):
    """For each of `count` replicas: its CPU for 2,000 new Widgets, for an edit of them all, and its cached objects."""

    async def is_even():
        await asyncio.sleep(0.5)
        return count == 1 or [held(replica) for replica in replicas] == [4] * 4

    async def spent_on(change):
        before = [cpu_seconds(replica.process.pid) for replica in replicas]
        for start in range(0, 2000, 20):
            await asyncio.gather(*(change(f"w{number}") for number in range(start, start + 20)))
        await widgets.converge(patience=300)
        await asyncio.sleep(1)
        return [
            cpu_seconds(replica.process.pid) - earlier
            for replica, earlier in zip(replicas, before, strict=True)
        ]

    async def cached(replica):
        address = re.search(r"serving metrics .*address=(\S+)", replica.output)[1]
        async with (
            aiohttp.ClientSession() as session,
            session.get(f"http://{address}/debug/controllers") as reply,
        ):
            return sum(informer["size"] for informer in (await reply.json())["informers"])

    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(kinds=[Widget]))
        flags = [*flags, "--namespace=default", "--debug-route", "--metrics-bind-address=127.0.0.1:0"]
        replicas = [
            stack.enter_context(Operator("widget_operator.py", plane.kubeconfig, *flags))
            for _ in range(count)
        ]
        async with Client(plane.config) as client:
            widgets = Widgets(client, "default")
            await replicas[0].says("starting workers")
            await eventually(is_even)
            new, edited = (
                await spent_on(widgets.create),
                await spent_on(lambda name: widgets.edit(name, size=2)),
            )
            return new, edited, [await cached(replica) for replica in replicas]


async def test_with_shard_caches_one_replica_of_four_costs_about_a_quarter():
    alone, shared = await costs_of(1), await costs_of(4, *FLAGS, "--shard-caches")
    new, edited, cached = (sum(four) / 4 / one for (one,), four in zip(alone, shared, strict=True))
    print(
        f"\none of four over one alone: CPU for new Widgets {new:.2f}, for edits {edited:.2f}; cache {cached:.2f}"
    )
    assert max(edited, cached) <= 0.35
    assert new <= 0.35


async def test_fifty_replicas_come_and_go():
    async with in_memory_cluster(kinds=KINDS) as cluster, Fleet(cluster) as fleet:
        await come_and_go(fleet, replicas=50, shards=128, steps=20)
