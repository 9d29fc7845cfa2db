import asyncio
import gc
import logging
import os
import sys
from collections import Counter

from examples.widget_operator import Widget, WidgetReconciler
from reconcilekit import Config, Manager, Result
from reconcilekit.api.core.v1 import ConfigMap
from tests.support.observing import seconds
from tests.support.operator import eventually

# The benchmarks run this at full size: 20,000 Widgets and 1,000 cuts.
WIDGETS, CUTS = map(int, os.environ.get("RECONCILEKIT_CHURN", "400,20").split(","))


class Flaky(WidgetReconciler):
    async def reconcile(self, widget):
        if widget.spec.message == "fail":
            raise OSError("staged")
        await super().reconcile(widget)
        return Result(requeue_after=seconds(3600))


def mentions_of(prefix):
    """How many live containers hold a key or a name of a vanished Widget."""
    gc.collect()
    found = (item for holder in gc.get_objects() for item in gc.get_referents(holder))
    return sum(
        str(getattr(item, "name", "")).startswith(prefix)
        for item in found
        if type(item).__name__ == "ObjectKey"
    )


def running_tasks():
    return Counter(task.get_coro().__qualname__ for task in asyncio.all_tasks())


def allocated_blocks():
    sys._clear_type_cache()  # It keeps up to 4,096 attribute names alive.
    gc.collect()
    return sys.getallocatedblocks()


async def test_nothing_is_kept_for_vanished_keys_or_cut_watches(widgets, client, relay, caplog):
    caplog.set_level(logging.CRITICAL)
    manager = Manager(Config(kubeconfig=relay.kubeconfig), namespaces=[widgets.namespace])
    manager.cache.index(Widget, "name", lambda widget: widget.metadata.name)
    manager.controller(Widget).owns(ConfigMap).complete(Flaky(manager.client), workers=8)

    def is_empty():
        snapshot = manager.snapshot()
        (state,) = snapshot.controllers
        busy = state.running or state.queued or state.backing_off or state.scheduled
        return not busy and not any(informer.size or informer.backlog for informer in snapshot.informers)

    async def churn(batch):
        names = [f"churn-{batch}-{number}" for number in range(WIDGETS // CUTS)]
        for number, name in enumerate(names):
            await widgets.create(name, "fail" if number % 5 == 0 else "hello")
        await widgets.converge(apart_from=names[::5])
        await client.delete_all(Widget, namespace=widgets.namespace)
        await eventually(
            lambda: (
                not manager.cache.informer(Widget).keys() and not manager.snapshot().controllers[0].running
            )
        )
        await client.delete_all(ConfigMap, namespace=widgets.namespace)
        await eventually(is_empty)
        relay.reset()
        relay.requests.clear()

    def is_back_to_normal():
        """A leak stays. What a cut brings about passes, such as each watch's check for a restore of etcd."""
        assert len(relay.open_watches) == 2
        assert running_tasks() - tasks_at_first == Counter()
        assert relay.open_connections <= 4  # The connection of each such check stays in the pool.
        assert allocated_blocks() - blocks_when_warm < 2000 + WIDGETS / 10
        return True

    async with manager.running():
        await eventually(lambda: len(relay.open_watches) == 2 and manager.snapshot().controllers[0].working)
        tasks_at_first = running_tasks()
        for batch in range(CUTS // 2):
            await churn(batch)
        await eventually(lambda: len(relay.open_watches) == 2)
        blocks_when_warm = allocated_blocks()
        for batch in range(CUTS // 2, CUTS):
            await churn(batch)
        await eventually(is_back_to_normal)
        print(f"the second half added {allocated_blocks() - blocks_when_warm} allocated blocks")
        # The last key of each worker and source may still be in a local variable.
        assert mentions_of("churn-") <= 40
