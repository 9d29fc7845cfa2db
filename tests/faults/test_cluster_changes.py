"""The cluster itself changes under a running operator: etcd is restored, and CRDs are edited and removed."""

import asyncio

import pytest

from reconcilekit import Client, Manager, MergePatch, ObjectMeta, Unstructured
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.cache import CacheSyncError
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import ControlPlane
from tests.support.kinds import config_map
from tests.support.observing import now
from tests.support.operator import eventually
from tests.support.shops import Reporting, Shop


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


async def idle(request): ...


async def test_the_cache_follows_a_restore_of_etcd_with_or_without_own_writes(plane):
    plane.back_up_etcd()
    manager = Manager(plane.config, namespaces=["default"])
    manager.controller(ConfigMap).watches(Secret).complete(idle)
    async with manager.running():
        client = manager.client
        lost = await client.create(config_map("lost"))
        for number in range(200):
            await client.patch(lost, MergePatch({"data": {"n": str(number)}}))
        await client.create(Secret(metadata=ObjectMeta(name="lost", namespace="default")))
        await eventually(lambda: [state.size for state in manager.cache.states()] == [1, 1])
        plane.restore_etcd()  # It blocks the loop, so the watches meet a server that is ready.
        restored = now()
        await eventually(
            lambda: all(
                now() - state.since_last_contact.total_seconds() > restored
                for state in manager.cache.states()
            )
        )
        child = await client.create(config_map("child"))
        assert await client.find(ConfigMap, child.key)

        async def forgotten():
            return not await client.find(ConfigMap, lost.key) and not await client.find(Secret, lost.key)

        await eventually(forgotten)


async def test_conditions_follow_a_crd_that_gains_and_loses_its_status_subresource_and_readiness_its_removal(
    plane,
):
    class Idle(Reporting):
        async def reconcile(self, shop): ...

    with_status, without = crd_from_model(Shop), crd_from_model(Shop)
    del without["spec"]["versions"][0]["subresources"]
    plane.install(without)
    manager = Manager(plane.config)
    manager.controller(Shop).complete(Idle(manager.client))

    async def has_status_subresource():
        async with Client(plane.config) as fresh:
            return "status" in (await fresh.discover(Shop)).subresources

    def is_unready():
        try:
            manager.check_synced()
        except CacheSyncError as error:
            return "Shop" in str(error)

    async with manager.running(), Client(plane.config) as user:
        for number, crd in enumerate([without, with_status, without]):
            await asyncio.to_thread(plane.install, crd)

            async def is_served(crd=crd):
                return await has_status_subresource() == (crd is with_status)

            await eventually(is_served)
            shop = await user.create(Shop(metadata=ObjectMeta(name=f"s{number}", namespace="default")))

            async def reported(shop=shop):
                return (await user.get(Shop, shop.key)).status.conditions

            await eventually(reported)
        await user.delete(Unstructured.from_dict(without))
        await eventually(is_unready)
