"""The database operator as a program, beside the real StatefulSet controller and garbage collector."""

import subprocess
import sys

import pytest

from examples.database_operator import Backup, Database, DatabaseSpec
from reconcilekit import Children, Client, NotReady, ObjectMeta, find_condition
from reconcilekit.api.apps.v1 import StatefulSet
from reconcilekit.api.batch.v1 import CronJob
from reconcilekit.api.core.v1 import ConfigMap, Pod, Secret, Service
from reconcilekit.testing import ControlPlane
from tests.support.accounts import STRICT_OWNERS, generated_account
from tests.support.operator import EXAMPLES, Operator, eventually

CHILDREN = [Secret, ConfigMap, Service, StatefulSet, CronJob]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controller_manager=True, api_server_flags=[STRICT_OWNERS]) as plane:
        plane.install(Database)
        yield plane


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
async def test_a_deletion_brings_no_child_back_and_rbac_suffices(plane, propagation):
    name = propagation.lower()

    async def children():
        found = [await client.list(kind, labels={"app.kubernetes.io/instance": name}) for kind in CHILDREN]
        return [obj for objects in found for obj in objects]

    async def has_a_verdict():
        return find_condition((await client.get(Database, db.key)).status.conditions, "Ready")

    async def is_over():
        return await client.find(Database, db.key) is None and len(await children()) == (
            5 if propagation == "Orphan" else 0
        )

    account = generated_account(plane, "database_operator.py", "--namespace=default")
    async with Client(plane.config) as client:
        with Operator("database_operator.py", account, "--namespace=default") as operator:
            spec = DatabaseSpec(backup=Backup(claim_name="dumps"))
            db = await client.create(Database(metadata=ObjectMeta(name=name, namespace="default"), spec=spec))
            assert (await eventually(has_a_verdict)).reason == "ChildNotReady"
            async with client.watch(Secret, namespace="default") as changes:
                await client.delete(db, propagation=propagation)
                await eventually(is_over)
                assert await operator.stop() == 0
                await client.create(Secret(metadata=ObjectMeta(name=f"{name}-end", namespace="default")))
                while (change := await anext(changes)).obj.metadata.name != f"{name}-end":
                    assert change.type != "ADDED"
            assert [obj.metadata.owner_references for obj in await children()] in ([], [[]] * 5)
            assert "Traceback" not in operator.output
            assert "forbidden" not in operator.output


async def test_a_stateful_set_that_is_made_again_keeps_its_pods(plane):
    def servers(service_name):
        template = {
            "metadata": {"labels": {"app": "kept"}},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        spec = {
            "serviceName": service_name,
            "selector": {"matchLabels": {"app": "kept"}},
            "template": template,
        }
        return StatefulSet.from_dict({"metadata": {"name": "kept"}, "spec": spec})

    async def made_again():
        try:
            return await children.apply(servers("b"), recreate=True)
        except NotReady:
            return None

    async with Client(plane.config) as client:
        owner = await client.create(ConfigMap(metadata=ObjectMeta(name="owner", namespace="default")))
        children = Children(client, owner, kinds=[StatefulSet])
        old = await children.apply(servers("a"))
        pod = await eventually(lambda: client.find(Pod, "kept-0", namespace="default"))
        new = await eventually(made_again)
        (adopted,) = await eventually(lambda: client.list(Pod, owner=new))
        assert (new.metadata.uid != old.metadata.uid, adopted.metadata.uid) == (True, pod.metadata.uid)


USER = """
from typing import assert_type

from reconcilekit import ObjectReconciler
from reconcilekit.api.core.v1 import ConfigMap, Secret


class Typed(ObjectReconciler[ConfigMap]):
    async def reconcile(self, obj: ConfigMap) -> None:
        secret = assert_type(await self.need(Secret, "a"), Secret)
        assert_type(await self.children(obj).apply(secret), Secret)
        assert_type(await self.children(obj).create_once(obj), ConfigMap)
"""


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda c: c[0]
)
def test_both_examples_pass_type_checks_as_a_users_code(checker, tmp_path):
    (tmp_path / "user.py").write_text(USER)
    for name in ("database_operator.py", "postgres_operator.py"):
        (tmp_path / name).write_text((EXAMPLES / name).read_text())
    done = subprocess.run(
        [sys.executable, "-m", *checker, "."], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
