"""A dry run stores nothing, and says once what it would have changed."""

import pytest

from reconcilekit import ObjectMeta, Operator
from reconcilekit.api.core.v1 import ConfigMap, Event, Secret
from tests.support.observing import logged
from tests.support.shops import Saving, Shop

pytestmark = pytest.mark.cluster("memory", "real")


async def test_every_write_is_logged_once_and_none_is_stored(cluster, shops, caplog):
    class Busy(Saving):
        finalizer = "a.io/close"

        async def reconcile(self, shop):
            self.recorder.normal(shop, "Busy", "at work")
            await self.children(shop).apply(ConfigMap(metadata=ObjectMeta(name="new")))
            secret = await self.client.get(Secret, "keys", namespace=shops.namespace)
            secret.data["password"], secret.metadata.labels["seen"] = b"hunter2", "yes"
            await self.client.patch(secret, dry_run=False)
            await self.client.delete(secret)

    def setup(manager):
        reconciler = Busy(manager.client)
        reconciler.recorder = manager.event_recorder(api="v1")
        manager.controller(Shop).owns(ConfigMap).complete(reconciler)

    async def everything():
        return [
            await shops.client.list(kind, namespace=shops.namespace)
            for kind in (Shop, Secret, ConfigMap, Event)
        ]

    caplog.set_level("INFO")
    await shops.client.create(Secret(metadata=shops.named("keys")))
    shops.key = (await shops.client.create(Shop(metadata=shops.named()))).key
    await cluster.start(
        Operator(setup, name="a"), flags=["--dry-run", "--leader-elect", "--namespace", shops.namespace]
    )
    await cluster.settle()
    await shops.edit(annotations={"again": "yes"})
    shop, secret, config, events = await everything()
    assert (shop[0].metadata.finalizers, shop[0].status.conditions, secret[0].data, config, events) == (
        [],
        [],
        {},
        [],
        [],
    )
    assert not [call for call in cluster.calls if call.resource.startswith("leases")]
    lines = logged(caplog, "dry run")
    assert [(line["event"].split()[-1], line["object"].split()[0]) for line in lines] == [
        ("change", "Shop"),
        ("create", "ConfigMap"),
        ("change", "Secret"),
        ("delete", "Secret"),
        ("change", "Shop"),
    ]
    assert sorted(lines[2]["changes"]) == ["data.password: changed", "metadata.labels.seen: 'yes'"]


async def test_a_controller_on_a_dry_run_client_stores_no_event(cluster, shops):
    class Recording:
        def __init__(self, manager):
            self.client, self.recorder = (
                manager.client.with_options(dry_run=True),
                manager.event_recorder(api="v1"),
            )

        async def reconcile(self, request):
            self.recorder.normal(await self.client.get(Shop, request.key), "Seen", "it was seen")
            runs.append(1)

    runs = []
    await shops.client.create(Shop(metadata=shops.named()))
    await cluster.start(lambda m: m.controller(Shop).complete(Recording(m)), namespaces=[shops.namespace])
    await cluster.settle()
    await cluster.stop()
    assert (runs, cluster.writes) == ([1], [])
