"""Clusters that a laxer schema than Karmada's has let in."""

import pytest

from reconcilekit import MergePatch
from reconcilekit.controllers.cluster import ClusterResourceBinding, ResourceBinding, Work
from tests.controllers.cluster import karmada as k

ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
LAX_CLUSTER = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "clusters.cluster.karmada.io"},
    "spec": {
        "group": "cluster.karmada.io",
        "scope": "Cluster",
        "names": {"kind": "Cluster", "plural": "clusters"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": ANYTHING,
            }
        ],
    },
}
READY = {"type": "Ready", "status": "True", "reason": "Reported", "message": ""}

pytestmark = pytest.mark.cluster(kinds=[LAX_CLUSTER, Work, ResourceBinding, ClusterResourceBinding])


@pytest.mark.parametrize(
    "fault",
    [
        {"spec": {"syncMode": 1}},
        {"spec": {"taints": "none"}},
        {"status": {"conditions": "fine"}},
        {"status": {"conditions": [READY | {"status": 1}]}},
        {"status": {"conditions": [READY | {"lastTransitionTime": "yesterday"}]}},
    ],
)
async def test_a_malformed_cluster_hides_no_other_and_is_judged_once_it_is_mended(
    cluster, fleet, start, wait, caplog, fault
):
    async def overwrite(content):
        obj = await cluster.client.get(member.gvk, "bad")
        await cluster.client.patch(obj, MergePatch(content))
        await cluster.client.patch_status(obj, MergePatch(content))

    member = await fleet.join("bad")
    sound = (await fleet.get("bad")).to_dict()
    await overwrite(fault)
    await fleet.join("healthy", "Push")
    await fleet.join("silent")
    await start(k.controller(failover=True))
    await wait(310)
    assert await fleet.taints("silent", "NoExecute") == ["unreachable"]
    assert "could not judge a cluster's health" in caplog.text
    await overwrite({"spec": sound["spec"], "status": sound["status"]})
    await wait(50)
    assert await fleet.ready("bad") == "Unknown"
