"""The PostgreSQL operator as a program, with a real database and under its generated RBAC."""

import psycopg
import pytest
from psycopg import sql

from examples.postgres_operator import DatabaseSpec, PostgresDatabase, PostgresRole, RoleSpec
from reconcilekit import MergePatch, ObjectMeta, find_condition
from reconcilekit.api.core.v1 import Secret
from tests.support.accounts import generated_account
from tests.support.operator import Operator, eventually
from tests.support.postgres import postgres_server

ROLE, DATABASE = 'shop"; DROP ROLE theirs; --', "orders %s {0} 'é'"


@pytest.fixture
def libpq():
    with postgres_server() as variables:
        yield variables


async def test_roles_and_databases_are_made_rotated_repaired_and_dropped(
    control_plane, client, namespace, libpq
):
    def connect(user="postgres", password=libpq["PGPASSWORD"], dbname="postgres"):
        return psycopg.connect(
            host=libpq["PGHOST"],
            port=libpq["PGPORT"],
            user=user,
            password=password,
            dbname=dbname,
            autocommit=True,
        )

    def can_log_in(password):
        try:
            connect(ROLE, password, DATABASE).close()
        except psycopg.OperationalError:
            return False
        return True

    async def says(obj, reason):
        async def check():
            ready = find_condition((await client.get(type(obj), obj.key)).status.conditions, "Ready")
            return ready and ready.reason == reason

        await eventually(check)

    async def delete(obj):
        async def is_gone():
            return await client.find(type(obj), obj.key) is None

        await client.delete(obj, missing_ok=True)
        await eventually(is_gone)

    def named(name):
        return ObjectMeta(name=name, namespace=namespace)

    def role(name, role_name, **spec):
        return client.create(
            PostgresRole(
                metadata=named(name), spec=RoleSpec(role_name=role_name, password_secret="keys", **spec)
            )
        )

    control_plane.install(PostgresRole, PostgresDatabase)
    flags = ["--namespace", namespace]
    account = generated_account(control_plane, "postgres_operator.py", *flags)
    with connect() as admin, Operator("postgres_operator.py", account, *flags, env=libpq) as operator:
        admin.execute("CREATE ROLE theirs")
        spec = DatabaseSpec(database_name=DATABASE, owner="shop", deletion_policy="Delete")
        db = await client.create(PostgresDatabase(metadata=named("orders"), spec=spec))
        shop, theirs, kept = (
            await role("shop", ROLE),
            await role("theirs", "theirs"),
            await role("kept", "kept", deletion_policy="Retain"),
        )
        await says(shop, "ReferenceNotFound")
        await says(theirs, "AlreadyExists")
        await says(await role("long", "é" * 40), "TerminalError")
        keys = await client.create(Secret(metadata=named("keys"), string_data={"password": "it's \\ first"}))
        await says(db, "Reconciled")
        assert can_log_in("it's \\ first")

        await client.patch(keys, MergePatch({"stringData": {"password": "zwëite"}}))
        await eventually(lambda: can_log_in("zwëite"))
        assert not can_log_in("it's \\ first")

        admin.execute(sql.SQL("ALTER ROLE {} NOLOGIN PASSWORD 'stolen'").format(sql.Identifier(ROLE)))
        await client.patch(shop, MergePatch({"metadata": {"labels": {"look": "now"}}}))
        await eventually(lambda: can_log_in("zwëite"))

        await client.delete(shop)
        await says(shop, "InUse")
        await delete(db)
        await client.patch(shop, MergePatch({"metadata": {"labels": {"look": "again"}}}))
        for obj in (shop, theirs, kept):
            await delete(obj)
        roles = admin.execute("SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' ORDER BY 1").fetchall()
        assert roles == [("kept",), ("postgres",), ("theirs",)]
        assert await operator.stop() == 0
        assert not [
            word
            for word in ("Traceback", "forbidden", "zwëite", libpq["PGPASSWORD"])
            if word in operator.output
        ]
