"""Keeps roles and databases in a PostgreSQL server. Its tests are in `test_postgres_operator.py`.

Copy it to start an operator for an outside system. It needs `pip install "psycopg[binary]"`, and logs in as a
superuser with libpq's variables: `PGHOST`, `PGUSER`, `PGPASSWORD` and so on. Whoever may create these objects can
make roles and databases there, and cannot touch those that somebody else made.
"""

import base64
import hashlib
import hmac
import unicodedata
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import psycopg
from psycopg.sql import SQL, Identifier
from psycopg.sql import Literal as Value

from reconcilekit import (
    Client,
    Condition,
    ExternalReconciler,
    Manager,
    Model,
    NotReady,
    Operator,
    Resource,
    Rule,
    TerminalError,
    field,
    model,
    resource,
)
from reconcilekit.api.core.v1 import Secret

# A new name would leave the old thing behind, and could point at a stranger's.
FIXED = [Rule("self == oldSelf", message="the name cannot change")]


@model
class Status(Model):
    observed_generation: int | None = None
    conditions: list[Condition] = field(factory=list)


@model
class RoleSpec(Model):
    role_name: str = field(min_length=1, max_length=63, rules=FIXED)
    password_secret: str = field(description="A Secret in this namespace, with the key `password`.")
    connection_limit: int = field(default=-1, minimum=-1, maximum=100_000)
    deletion_policy: Literal["Delete", "Retain"] = "Delete"


@resource("examples.reconcilekit.dev/v1")
class PostgresRole(Resource):
    spec: RoleSpec
    status: Status = field(factory=Status)


@model
class DatabaseSpec(Model):
    database_name: str = field(min_length=1, max_length=63, rules=FIXED)
    owner: str = field(description="A PostgresRole in this namespace.")
    deletion_policy: Literal["Delete", "Retain"] = "Retain"


@resource("examples.reconcilekit.dev/v1")
class PostgresDatabase(Resource):
    spec: DatabaseSpec
    status: Status = field(factory=Status)


class RoleRow(NamedTuple):
    mark: str | None
    can_log_in: bool
    connection_limit: int
    verifier: str | None


class Postgres:
    """The statements. Names and values are quoted by the driver, and a password is never sent."""

    def __init__(self, conninfo: str = "") -> None:
        self._conninfo = conninfo

    async def find_role(self, name: str) -> RoleRow | None:
        columns = "shobj_description(oid, 'pg_authid'), rolcanlogin, rolconnlimit, rolpassword"
        row = await self._run(f"SELECT {columns} FROM pg_authid WHERE rolname::text = {{}}", Value(name))
        return RoleRow(*row) if row else None

    async def create_role(self, name: str, mark: str) -> None:
        # Statements that are sent together are one transaction, so no role is ever without its mark.
        await self._run("CREATE ROLE {0}; COMMENT ON ROLE {0} IS {1}", new_name(name), Value(mark))

    async def alter_role(self, name: str, limit: int, verifier: str) -> None:
        await self._run(
            "ALTER ROLE {} LOGIN CONNECTION LIMIT {} PASSWORD {}",
            Identifier(name),
            Value(limit),
            Value(verifier),
        )

    async def drop_role(self, name: str) -> None:
        try:
            await self._run("DROP ROLE IF EXISTS {}", Identifier(name))
        except psycopg.errors.DependentObjectsStillExist:
            raise NotReady("InUse", f"role {name} still owns something", timedelta(seconds=10)) from None

    async def find_database_owner(self, name: str) -> str | None:
        row = await self._run(
            "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname::text = {}", Value(name)
        )
        return row[0] if row else None

    async def create_database(self, name: str, owner: str) -> None:
        await self._run("CREATE DATABASE {} OWNER {}", new_name(name), Identifier(owner))

    async def set_database_owner(self, name: str, owner: str) -> None:
        await self._run("ALTER DATABASE {} OWNER TO {}", Identifier(name), Identifier(owner))

    async def drop_database(self, name: str) -> None:
        await self._run("DROP DATABASE IF EXISTS {} WITH (FORCE)", Identifier(name))

    async def _run(self, statement: Any, *parts: Identifier | Value) -> tuple[Any, ...] | None:
        async with await psycopg.AsyncConnection.connect(
            self._conninfo, autocommit=True, connect_timeout=10
        ) as db:
            cursor = await db.execute(SQL(statement).format(*parts))
            return await cursor.fetchone() if cursor.description else None


def new_name(name: str) -> Identifier:
    if len(name.encode()) > 63:
        raise TerminalError(f"{name} is longer than 63 bytes, so PostgreSQL would cut it short")
    return Identifier(name)


def scram_verifier(password: bytes, salt: bytes) -> str:
    """What PostgreSQL stores of a password. With a fixed salt, it can be compared with what is stored."""
    salted = hashlib.pbkdf2_hmac(
        "sha256", unicodedata.normalize("NFKC", password.decode()).encode(), salt, 4096
    )
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$4096:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


class Roles(ExternalReconciler[PostgresRole, RoleRow]):
    finalizer = "examples.reconcilekit.dev/role"

    def __init__(self, client: Client, postgres: Postgres) -> None:
        super().__init__(client)
        self.postgres = postgres

    async def observe(self, role: PostgresRole) -> RoleRow | None:
        return await self.postgres.find_role(role.spec.role_name)

    async def create(self, role: PostgresRole) -> None:
        await self.postgres.create_role(role.spec.role_name, mark=role.metadata.uid)

    async def update(self, role: PostgresRole, live: RoleRow) -> None:
        secret = await self.need(Secret, role.spec.password_secret)
        if not (password := secret.data.get("password")):
            raise NotReady("NoPassword", f"Secret {secret.key} has no key called password")
        verifier = scram_verifier(password, salt=role.metadata.uid.encode())
        if live != RoleRow(live.mark, True, role.spec.connection_limit, verifier):
            await self.postgres.alter_role(role.spec.role_name, role.spec.connection_limit, verifier)

    async def delete(self, role: PostgresRole, live: RoleRow) -> None:
        await self.postgres.drop_role(role.spec.role_name)

    def owns(self, role: PostgresRole, live: RoleRow) -> bool:
        return live.mark == role.metadata.uid

    def retains(self, role: PostgresRole) -> bool:
        return role.spec.deletion_policy == "Retain"


class Databases(ExternalReconciler[PostgresDatabase, str]):
    """A database cannot be made and marked in one step, so this goes by the intent that the library stores."""

    finalizer = "examples.reconcilekit.dev/database"

    def __init__(self, client: Client, postgres: Postgres) -> None:
        super().__init__(client)
        self.postgres = postgres

    async def observe(self, db: PostgresDatabase) -> str | None:
        if not db.metadata.deletion_timestamp:
            await self.owner_of(db)  # Waiting here, before any intent is stored, costs no write.
        return await self.postgres.find_database_owner(db.spec.database_name)

    async def create(self, db: PostgresDatabase) -> None:
        await self.postgres.create_database(db.spec.database_name, await self.owner_of(db))

    async def update(self, db: PostgresDatabase, live: str) -> None:
        if live != (owner := await self.owner_of(db)):
            await self.postgres.set_database_owner(db.spec.database_name, owner)

    async def delete(self, db: PostgresDatabase, live: str) -> None:
        await self.postgres.drop_database(db.spec.database_name)

    def retains(self, db: PostgresDatabase) -> bool:
        return db.spec.deletion_policy == "Retain"

    async def owner_of(self, db: PostgresDatabase) -> str:
        return (await self.need(PostgresRole, db.spec.owner, ready=True)).spec.role_name


def setup(manager: Manager, postgres: Postgres | None = None) -> None:
    postgres = postgres or Postgres()
    manager.controller(PostgresRole).needs(Secret).complete(Roles(manager.client, postgres))
    manager.controller(PostgresDatabase).needs(PostgresRole).complete(Databases(manager.client, postgres))


operator = Operator(setup, name="postgres-operator", groups=["examples.reconcilekit.dev"])

if __name__ == "__main__":
    operator.run()
