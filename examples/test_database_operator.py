"""Tests of the database operator. Each runs in memory, and with `--cluster-server=real` on a real API server."""

import pytest

from examples.database_operator import Backup, Database, DatabaseSpec, operator
from reconcilekit import MergePatch, ObjectMeta, find_condition
from reconcilekit.api.apps.v1 import StatefulSet
from reconcilekit.api.batch.v1 import CronJob
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.testing import explore

pytestmark = pytest.mark.cluster(kinds=[Database])


def shop(**spec):
    return Database(metadata=ObjectMeta(name="shop", namespace="default"), spec=DatabaseSpec(**spec))


@pytest.fixture
async def db(cluster):
    await cluster.start(operator, rbac=True)
    db = await cluster.client.create(shop(replicas=3, backup=Backup(claim_name="dumps")))
    await cluster.settle()
    return db


async def edit(cluster, db, **spec):
    await cluster.client.patch(db, MergePatch({"spec": spec}))
    await cluster.settle()


async def ready(cluster, db):
    return find_condition((await cluster.client.get(Database, db.key)).status.conditions, "Ready")


async def test_it_is_ready_only_while_its_servers_are(cluster, db):
    assert (await ready(cluster, db)).reason == "ChildNotReady"
    await cluster.roll_out()
    assert (await ready(cluster, db)).status == "True"
    await edit(cluster, db, image="postgres:18")
    assert (await ready(cluster, db)).reason == "ChildNotReady"


async def test_a_new_setting_rolls_the_pods_and_keeps_the_password(cluster, db):
    before, password = await cluster.client.get(StatefulSet, db.key), await cluster.client.get(Secret, db.key)
    await edit(cluster, db, settings={"application_name": "it's\nfsync = off"})
    assert (await cluster.client.get(StatefulSet, db.key)).spec.template != before.spec.template
    assert await cluster.client.get(Secret, db.key) == password
    assert (
        "application_name = 'it''s\\nfsync = off'\n"
        in (await cluster.client.get(ConfigMap, db.key)).data["postgresql.conf"]
    )


async def test_the_backup_goes_when_it_is_no_longer_asked_for(cluster, db):
    assert len(await cluster.client.list(CronJob, owner=db)) == 1
    await edit(cluster, db, backup=None)
    assert await cluster.client.list(CronJob, owner=db) == []


async def test_with_nothing_to_do_it_writes_nothing_and_waits_quietly(cluster, db, caplog):
    cluster.calls.clear()
    await cluster.restart()
    await cluster.settle()
    # A pause of the machine can draw the warning about a blocked event loop.
    complaints = [line for line in caplog.messages if "blocked the event loop" not in line]
    assert (cluster.writes, complaints) == ([], [])


async def everyday_life(cluster):
    db = await cluster.client.create(shop(backup=Backup(claim_name="dumps")))
    await cluster.settle()
    await edit(cluster, db, settings={"max_connections": "50"}, backup=None)
    await cluster.roll_out()


def test_no_fault_changes_the_outcome():
    explore(operator, everyday_life, kinds=[Database], vary="all")
