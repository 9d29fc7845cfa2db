"""A write that the server undoes is not repeated in every run, and not given up for good either."""

from datetime import timedelta

import pytest

from reconcilekit import ObjectMeta
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.webhook import WebhookServer
from tests.support.shops import Saving

DATA = {"size": "1", "colour": "red"}


class Applying(Saving):
    async def reconcile(self, shop):
        await self.children(shop).apply(ConfigMap(metadata=ObjectMeta(name=shop.metadata.name), data=DATA))


class Upserting(Saving):
    async def reconcile(self, shop):
        async with self.client.create_or_patch(ConfigMap, shop.key, owner=shop) as config:
            config.data = dict(DATA)


@pytest.mark.parametrize("reconciler", [Applying, Upserting])
async def test_a_field_arrives_within_an_hour_once_a_webhook_stops_dropping_it(cluster, shops, reconciler):
    banned = {"colour"}

    def censor(config, old):
        config.data = {key: value for key, value in config.data.items() if key not in banned}

    await cluster.start(lambda manager: WebhookServer.of(manager).default(ConfigMap, censor))
    await shops.open(reconciler, lambda builder: builder.owns(ConfigMap).every(timedelta(minutes=5)))
    cluster.calls.clear()
    await cluster.advance(timedelta(minutes=50))
    assert (cluster.writes, (await cluster.client.get(ConfigMap, shops.key)).data) == ([], {"size": "1"})
    banned.clear()
    await cluster.advance(timedelta(minutes=20))
    assert (await cluster.client.get(ConfigMap, shops.key)).data == DATA
