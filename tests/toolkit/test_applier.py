"""Applying without marks."""

import pytest

from reconcilekit import Client, ConflictError, MergePatch
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.toolkit import Applier


def intent(finalizers=("example.com/ours",), **data):
    metadata = {"name": "settings", "namespace": "default", "finalizers": list(finalizers)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


async def as_cached(cluster):
    wire = (await cluster.client.get(ConfigMap, "settings", namespace="default")).to_dict()
    del wire["metadata"]["managedFields"]
    return ConfigMap.from_dict(wire)


async def update(cluster, client, wanted):
    """Whether that changed the object, and the requests that it took."""
    current, verbs = await as_cached(cluster), []

    def note(call):
        verbs.extend([call.verb] if call.resource == "configmaps" else [])

    with cluster.intercept(note):
        return await Applier(client, "tuner").update(current, wanted), verbs


@pytest.fixture
async def first(cluster):
    await Applier(client := Client(cluster.transport), "tuner").create(intent(a="1", b="2"))
    return client


async def test_only_what_is_stated_is_stored_and_is_not_sent_twice(cluster, first):
    metadata = (await as_cached(cluster)).metadata
    assert (metadata.annotations, metadata.labels, metadata.owner_references) == ({}, {}, [])
    assert await update(cluster, first, intent(a="1", b="2")) == (False, [])


async def test_a_restart_costs_one_read_whatever_other_writers_have_added(cluster, first):
    theirs = {"metadata": {"finalizers": ["example.com/theirs", "example.com/ours"]}, "data": {"c": "3"}}
    await cluster.client.patch(await as_cached(cluster), MergePatch(theirs))
    second = Client(cluster.transport)
    assert await update(cluster, second, intent(a="1", b="2")) == (False, ["get"])
    assert await update(cluster, second, intent(a="1", b="2")) == (False, [])


@pytest.mark.parametrize("restarts", [False, True])
async def test_what_is_no_longer_stated_is_removed_and_what_was_changed_is_put_back(cluster, first, restarts):
    async def changes(wanted):
        return (await update(cluster, Client(cluster.transport) if restarts else first, wanted))[0]

    for wanted in (intent(a="1"), intent(a="1", b="2"), intent(a="1"), intent(["example.com/new"], a="1")):
        assert await changes(wanted)
    await cluster.client.patch(await as_cached(cluster), MergePatch({"data": {"a": "9"}}))
    assert await changes(wanted)
    stored = await as_cached(cluster)
    assert (stored.data, stored.metadata.finalizers) == ({"a": "1"}, ["example.com/new"])


async def test_a_locked_update_of_a_stale_object_conflicts(cluster, first):
    stale = await as_cached(cluster)
    await cluster.client.patch(await as_cached(cluster), MergePatch({"data": {"c": "3"}}))
    with pytest.raises(ConflictError):
        await Applier(first, "tuner").update(stale, intent(a="2"), optimistic_lock=True)


async def test_a_dry_run_goes_on_to_apply_to_what_it_has_only_pretended_to_create(cluster):
    client, pretended = Client(cluster.transport).with_options(dry_run=True), ConfigMap.from_dict(intent())
    await client.create(pretended)
    await Applier(client, "tuner").update(pretended, intent(a="1"))
    assert [call.verb for call in cluster.calls if call.resource == "configmaps"] == ["create", "apply"]
    assert await cluster.client.list(ConfigMap) == []
