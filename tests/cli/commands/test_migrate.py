import asyncio
import copy

import pytest

from reconcilekit import (
    Client,
    ForbiddenError,
    GroupVersionKind,
    InvalidError,
    MergePatch,
    ObjectMeta,
    Unstructured,
)
from reconcilekit.api.apiextensions.v1 import CustomResourceDefinition
from reconcilekit.toolkit import MigrationError, migrate_stored_versions
from tests.codegen.server import kubectl
from tests.support.crds import GROUP, TEXT, crd, obj
from tests.support.operator import eventually


def thing(kind, version, name, namespace, **spec):
    made = Unstructured(
        GroupVersionKind(GROUP, version, kind), metadata=ObjectMeta(name=name, namespace=namespace)
    )
    made["spec"] = spec
    return made


async def set_versions(client, definition, *names):
    """The last one is stored."""
    (first,) = copy.deepcopy(definition["spec"]["versions"])
    versions = [first | {"name": name, "storage": name == names[-1]} for name in names]
    stored = await client.get(CustomResourceDefinition, definition["metadata"]["name"])
    return await client.patch(stored, MergePatch({"spec": {"versions": versions}}))


async def test_after_a_migration_the_old_version_can_go_and_the_objects_still_work(
    command, control_plane, client, namespace
):
    control_plane.install(crd("Bystander"), definition := crd("Relic", spec=obj(a=TEXT, b=TEXT, c=TEXT)))
    for number in range(20):
        made = await client.apply(
            thing("Relic", "v1", f"r{number}", namespace, a="1", b="2"), field_manager="user"
        )
    await client.patch(made, MergePatch({"spec": {"c": "3"}}))
    await set_versions(client, definition, "v1", "v2")
    with pytest.raises(InvalidError, match="storedVersions"):
        await set_versions(client, definition, "v2")

    words = ["migrate", f"relics.{GROUP}", "--kubeconfig", control_plane.kubeconfig]
    assert (await asyncio.to_thread(command, *words)).out.startswith(f"relics.{GROUP}: 20 rewritten")
    assert await migrate_stored_versions(client, f"relics.{GROUP}") == 0
    assert (await set_versions(client, definition, "v2")).status.stored_versions == ["v2"]

    def is_gone():
        return "relics" not in kubectl(control_plane, "get", "--raw", f"/apis/{GROUP}/v1")

    await eventually(is_gone)
    relics = await client.list(GroupVersionKind(GROUP, "v2", "Relic"))
    assert [(each["spec"]["a"], each["spec"]["b"]) for each in relics] == [("1", "2")] * 20
    applied = await client.apply(
        thing("Relic", "v2", made.metadata.name, namespace, a="new"), field_manager="user"
    )
    assert applied["spec"] == {"a": "new", "c": "3"}


@pytest.mark.cluster("real")
async def test_an_object_that_cannot_be_rewritten_is_named_and_the_old_version_stays(
    control_plane, cluster, namespace
):
    control_plane.install(definition := crd("Fossil", spec=obj(a=TEXT)))
    for name in ("fine", "stuck"):
        await cluster.client.create(thing("Fossil", "v1", name, namespace))
    await set_versions(cluster.client, definition, "v1", "v2")

    def refuse(call):
        if call.verb == "patch" and call.key.name == "stuck":
            raise ForbiddenError("a webhook said no")

    async with Client(cluster.transport) as client:
        with (
            cluster.intercept(refuse),
            pytest.raises(MigrationError, match=r"1 of the fossils.*/stuck: a webhook said no"),
        ):
            await migrate_stored_versions(client, f"fossils.{GROUP}")
        with pytest.raises(ValueError, match="every namespace"):
            await migrate_stored_versions(client.with_options(namespace="default"), f"fossils.{GROUP}")
    stored = await cluster.client.get(CustomResourceDefinition, f"fossils.{GROUP}")
    assert stored.status.stored_versions == ["v1", "v2"]


def test_an_unknown_crd_is_one_line(command, control_plane):
    status, _, err = command("migrate", "absent.example.com", "--kubeconfig", control_plane.kubeconfig)
    assert (status, err.count("\n"), "not found" in err) == (1, 1, True)
