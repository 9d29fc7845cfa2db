"""Runs PostgreSQL as a StatefulSet for each Database. Its tests are in `test_database_operator.py`.

Copy it to start an operator whose work is a set of children.
"""

import secrets

from reconcilekit import (
    Condition,
    Manager,
    Model,
    ObjectMeta,
    ObjectReconciler,
    Operator,
    Quantity,
    Resource,
    Rule,
    TerminalError,
    field,
    model,
    require_ready,
    resource,
)
from reconcilekit.api.apps.v1 import StatefulSet
from reconcilekit.api.batch.v1 import CronJob
from reconcilekit.api.core.v1 import ConfigMap, Secret, Service


@model
class Backup(Model):
    schedule: str = field(default="0 3 * * *", description="When to dump the database, as for a CronJob.")
    claim_name: str = field(description="The PersistentVolumeClaim that the dumps are written to.")


@model
class DatabaseSpec(Model):
    image: str = "postgres:17"
    replicas: int = field(
        default=1, minimum=0, description="Servers. Setting up replication is left to the image."
    )
    storage: Quantity = field(
        default=Quantity("1Gi"),
        rules=[Rule("self == oldSelf", message="a StatefulSet cannot resize its volumes")],
    )
    settings: dict[str, str] = field(factory=dict, description="The lines of postgresql.conf.")
    backup: Backup | None = None


@model
class DatabaseStatus(Model):
    host: str | None = None
    observed_generation: int | None = None
    conditions: list[Condition] = field(factory=list)


@resource(
    "examples.reconcilekit.dev/v1",
    # The Pods' labels, and the name of the CronJob, are made from the name.
    rules=[
        Rule(
            "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')",
            message="the name must be a DNS label of at most 45 characters",
        )
    ],
)
class Database(Resource):
    spec: DatabaseSpec = field(factory=DatabaseSpec)
    status: DatabaseStatus = field(factory=DatabaseStatus)


class DatabaseReconciler(ObjectReconciler[Database]):
    condition = "Ready"
    saves_status = True

    async def reconcile(self, db: Database) -> None:
        children = self.children(db)
        password = await children.create_once(new_password(db))
        config = await children.apply(config_map(db))
        service = await children.apply(headless_service(db))
        servers = await children.apply(stateful_set(db), restart_on=[config, password])
        if db.spec.backup:
            await children.apply(backup_cron_job(db, db.spec.backup))
        await children.prune()
        db.status.host = f"{service.metadata.name}.{db.metadata.namespace}"
        require_ready(servers)


def setup(manager: Manager) -> None:
    builder = manager.controller(Database).owns(Secret).owns(ConfigMap).owns(Service)
    builder.owns(StatefulSet).owns(CronJob).complete(DatabaseReconciler(manager.client), workers=8)


def labels(db: Database) -> dict[str, str]:
    return {"app.kubernetes.io/name": "postgres", "app.kubernetes.io/instance": db.metadata.name}


def named(db: Database) -> ObjectMeta:
    return ObjectMeta(name=db.metadata.name, labels=labels(db))


def password_variable(db: Database, name: str) -> dict[str, object]:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": db.metadata.name, "key": "password"}}}


def new_password(db: Database) -> Secret:
    return Secret(metadata=named(db), string_data={"password": secrets.token_urlsafe(24)})


def config_map(db: Database) -> ConfigMap:
    def quoted(value: str) -> str:
        return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"

    settings = {"listen_addresses": "*"} | db.spec.settings
    if odd := [name for name in settings if not name.replace(".", "_").isidentifier()]:
        raise TerminalError(f"spec.settings has {odd[0]!r}, which is not the name of a setting")
    text = "".join(f"{name} = {quoted(value)}\n" for name, value in sorted(settings.items()))
    return ConfigMap(metadata=named(db), data={"postgresql.conf": text})


def headless_service(db: Database) -> Service:
    spec = {"clusterIP": "None", "selector": labels(db), "ports": [{"name": "postgres", "port": 5432}]}
    return Service.from_dict({"metadata": named(db).to_dict(), "spec": spec})


def stateful_set(db: Database) -> StatefulSet:
    container = {
        "name": "postgres",
        "image": db.spec.image,
        "args": ["-c", "config_file=/etc/postgresql/postgresql.conf"],
        "env": [password_variable(db, "POSTGRES_PASSWORD"), {"name": "PGDATA", "value": "/data/pgdata"}],
        "ports": [{"name": "postgres", "containerPort": 5432}],
        "readinessProbe": {"exec": {"command": ["pg_isready", "--username=postgres"]}},
        "volumeMounts": [
            {"name": "data", "mountPath": "/data"},
            {"name": "config", "mountPath": "/etc/postgresql"},
        ],
    }
    pod = {
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": db.metadata.name}}],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(db.spec.storage)}}}
    spec = {
        "serviceName": db.metadata.name,
        "replicas": db.spec.replicas,
        "selector": {"matchLabels": labels(db)},
        "template": {"metadata": {"labels": labels(db)}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return StatefulSet.from_dict({"metadata": named(db).to_dict(), "spec": spec})


def backup_cron_job(db: Database, backup: Backup) -> CronJob:
    name = db.metadata.name
    container = {
        "name": "dump",
        "image": db.spec.image,
        "command": ["sh", "-c", 'pg_dumpall --username=postgres --file="/backups/$HOSTNAME.sql"'],
        "env": [password_variable(db, "PGPASSWORD"), {"name": "PGHOST", "value": f"{name}-0.{name}"}],
        "volumeMounts": [{"name": "backups", "mountPath": "/backups"}],
    }
    volume = {"name": "backups", "persistentVolumeClaim": {"claimName": backup.claim_name}}
    pod = {"restartPolicy": "OnFailure", "containers": [container], "volumes": [volume]}
    spec = {
        "schedule": backup.schedule,
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": {"template": {"spec": pod}}},
    }
    return CronJob.from_dict({"metadata": {"name": f"{name}-backup", "labels": labels(db)}, "spec": spec})


operator = Operator(setup, name="database-operator", groups=["examples.reconcilekit.dev"])

if __name__ == "__main__":
    operator.run()
