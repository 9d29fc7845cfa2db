"""What tests cost with the testing kit. Times are the process's CPU time, which other load disturbs least."""

import statistics
import time
from contextlib import contextmanager
from datetime import timedelta

from examples.database_operator import Database, operator
from examples.test_database_operator import everyday_life
from examples.widget_operator import Widget, WidgetSpec, setup
from reconcilekit import MergePatch
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import explore, in_memory_cluster
from tests.testing.samples import Poster, named, poster, print_posters


@contextmanager
def timed(into):
    start = time.process_time()
    yield
    into.append(time.process_time() - start)


def widget(name="one"):
    return Widget(metadata=named(name), spec=WidgetSpec(message="hello", size=1))


def test_exploring_the_widget_operator_in_every_way_takes_under_ten_seconds():
    async def scenario(cluster):
        obj = await cluster.client.create(widget())
        await cluster.settle()
        obj.spec.message = "goodbye"
        await cluster.client.patch(obj)
        await cluster.settle()
        await cluster.client.delete(await cluster.client.get(ConfigMap, obj.key))
        await cluster.settle()
        await cluster.client.delete(obj)
        await cluster.client.create(widget())

    with timed(seconds := []):
        exploration = explore(setup, scenario, kinds=[Widget], vary="all")
    print(f"\nexploring Widgets: {len(exploration.traces)} schedules in {seconds[0]:.2f} s")
    assert seconds[0] < 10


def test_exploring_the_database_operator_in_every_way_takes_under_thirty_seconds():
    with timed(seconds := []):
        exploration = explore(operator, everyday_life, kinds=[Database], vary="all")
    print(f"\nexploring Databases: {len(exploration.traces)} schedules in {seconds[0]:.2f} s")
    assert seconds[0] < 30


async def test_a_simple_test_takes_under_fifty_milliseconds():
    seconds = []
    for _ in range(21):
        with timed(seconds):
            async with in_memory_cluster(kinds=[Widget]) as cluster:
                await cluster.start(setup)
                obj = await cluster.client.create(widget())
                await cluster.settle()
                assert (await cluster.client.get(ConfigMap, obj.key)).data["message"] == "hello"
    print(
        f"\na simple test: {statistics.median(seconds) * 1000:.1f} ms, the first {seconds[0] * 1000:.1f} ms"
    )
    assert statistics.median(seconds) < 0.05


async def test_an_hour_of_requeues_takes_under_a_tenth_of_a_second():
    async with in_memory_cluster(kinds=[Poster]) as cluster:
        await cluster.start(print_posters)
        await cluster.client.create(poster())
        await cluster.settle()
        with timed(seconds := []):
            await cluster.advance(timedelta(hours=1))
    print(f"\nan hour with a requeue each minute: {seconds[0] * 1000:.1f} ms")
    assert seconds[0] < 0.1


async def test_a_write_costs_no_more_among_twenty_thousand_objects():
    async with in_memory_cluster(kinds=[Widget], garbage_collection=True) as cluster:
        costs = []
        for numbers in (range(200), range(200, 20_000)):
            for number in numbers:
                await cluster.client.create(widget(f"w{number}"))
            seconds = []
            for _ in range(500):
                with timed(seconds):
                    obj = await cluster.client.create(widget())
                    await cluster.client.patch(obj, MergePatch({"spec": {"size": 2}}))
                    await cluster.client.delete(obj)
            costs.append(statistics.median(seconds) / 3)
        with timed(seconds := []):
            await cluster.start(setup)
            await cluster.settle()
        assert len(cluster.writes) == 40_000
    print(f"\na write: {costs[0] * 1e6:.0f} µs among 200 objects, {costs[1] * 1e6:.0f} µs among 20,000")
    print(f"the Widget operator settles them in {seconds[0]:.1f} s")
    assert costs[1] < 2 * costs[0]
