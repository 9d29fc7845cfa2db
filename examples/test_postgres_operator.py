"""Tests of the PostgreSQL operator against a fake. `tests/examples/test_postgres.py` uses a real server."""

from datetime import timedelta

import pytest

from examples.postgres_operator import DatabaseSpec, PostgresDatabase, PostgresRole, RoleRow, RoleSpec, setup
from reconcilekit import MergePatch, NotReady, ObjectMeta, find_condition
from reconcilekit.api.core.v1 import Secret
from reconcilekit.testing import OutsideSystem, explore

KINDS = [PostgresRole, PostgresDatabase]


class FakePostgres:
    def __init__(self):
        self.roles, self.databases = {}, {}

    async def find_role(self, name):
        return self.roles.get(name)

    async def create_role(self, name, mark):
        assert name not in self.roles
        self.roles[name] = RoleRow(mark, False, -1, None)

    async def alter_role(self, name, limit, verifier):
        self.roles[name] = RoleRow(self.roles[name].mark, True, limit, verifier)

    async def drop_role(self, name):
        if name in self.databases.values():
            raise NotReady("InUse", f"role {name} still owns something", timedelta(seconds=10))
        self.roles.pop(name, None)

    async def find_database_owner(self, name):
        return self.databases.get(name)

    async def create_database(self, name, owner):
        assert name not in self.databases
        self.databases[name] = owner

    async def set_database_owner(self, name, owner):
        self.databases[name] = owner

    async def drop_database(self, name):
        self.databases.pop(name, None)


def objects():
    def named():
        return ObjectMeta(name="shop", namespace="default")

    return (
        PostgresDatabase(
            metadata=named(),
            spec=DatabaseSpec(database_name="orders", owner="shop", deletion_policy="Delete"),
        ),
        PostgresRole(metadata=named(), spec=RoleSpec(role_name="shop", password_secret="shop")),
        Secret(metadata=named(), data={"password": b"first"}),
    )


@pytest.mark.cluster(kinds=KINDS)
async def test_each_object_waits_quietly_for_the_one_that_it_names(cluster, caplog):
    postgres, (db, *others), reasons = FakePostgres(), objects(), []
    await cluster.start(lambda manager: setup(manager, postgres))
    for obj in (db, *others):
        await cluster.client.create(obj)
        await cluster.settle()
        conditions = (await cluster.client.get(PostgresDatabase, db.key)).status.conditions
        reasons.append(find_condition(conditions, "Ready").reason)
        cluster.calls.clear()
        await cluster.restart()
        await cluster.advance(timedelta(minutes=10))
        assert cluster.writes == []
    assert reasons == ["ReferenceNotFound", "ReferenceNotReady", "Reconciled"]
    # A pause of the machine can draw the warning about a blocked event loop.
    complaints = [line for line in caplog.messages if "blocked the event loop" not in line]
    assert (postgres.databases, complaints) == ({"orders": "shop"}, [])


def test_no_fault_leaks_or_doubles_a_role_or_a_database():
    def state(fake):
        return fake.databases, {
            name: (row.can_log_in, row.connection_limit) for name, row in fake.roles.items()
        }

    postgres = OutsideSystem(FakePostgres, state=state, reads=["find_*"], name="postgres")

    async def scenario(cluster):
        db, role, secret = [await cluster.client.create(obj) for obj in objects()]
        await cluster.settle()
        await cluster.client.patch(secret, MergePatch({"stringData": {"password": "second"}}))
        await cluster.client.patch(role, MergePatch({"spec": {"connectionLimit": 5}}))
        await cluster.settle()
        await cluster.client.delete(db)

    explore(
        lambda manager: setup(manager, postgres.client),
        scenario,
        kinds=KINDS,
        outside=[postgres],
        vary="all",
    )
