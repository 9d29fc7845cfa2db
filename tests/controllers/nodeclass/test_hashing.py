from datetime import timedelta

import pytest

from reconcilekit import MergePatch
from reconcilekit.controllers import disruption, nodeclass
from reconcilekit.controllers.nodeclass import EC2NodeClass
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import WHERE
from tests.controllers.nodeclass.test_with_disruption import machine

HASH = "karpenter.k8s.aws/ec2nodeclass-hash"

pytestmark = pytest.mark.cluster(kinds=k.kinds())


def hashed(value, version="v5"):
    return {HASH: str(value), f"{HASH}-version": version}


@pytest.fixture
def start(cluster, providers):
    def setup(manager):
        nodeclass.Controller(manager.client, providers, **WHERE).setup_with_manager(manager)
        cloud = nodeclass.AWSCloudProvider(manager.client, providers)
        disruption.Controller(manager.client, cloud).setup_with_manager(manager)

    async def start(node_class, annotations, *claims):
        node_class.metadata.annotations = annotations
        for obj in (k.pool(), node_class, *claims):
            await k.create(cluster.client, obj)
        await cluster.start(setup)
        await cluster.advance(timedelta(minutes=1))

    return start


async def edit(cluster, spec, **metadata):
    obj = await cluster.client.get(EC2NodeClass, "default")
    await cluster.client.patch(obj, MergePatch({"spec": spec, "metadata": metadata}))
    await cluster.advance(timedelta(minutes=1))
    return (await cluster.client.get(EC2NodeClass, "default")).metadata.annotations[HASH]


@pytest.mark.parametrize("on_class", [{}, hashed(7), hashed(7, "v4")])
@pytest.mark.parametrize("on_claim", [{}, hashed(7), hashed(7, "v4")])
async def test_taking_over_drifts_nothing_and_a_later_edit_does(cluster, start, on_class, on_claim):
    await start(k.node_class(), on_class, machine(annotations=on_claim))
    assert await k.reasons(cluster.client) == {}
    await cluster.restart()
    await edit(cluster, {"role": "other"})
    is_comparable = on_class != hashed(7) or on_claim == hashed(7)
    assert await k.reasons(cluster.client) == ({"a": "NodeClassDrift"} if is_comparable else {})
    await edit(cluster, {"role": "node", "subnetSelectorTerms": [{"id": "subnet-1"}]})
    assert await k.reasons(cluster.client) == {}


async def test_an_edit_that_also_drops_the_annotations_still_drifts(cluster, start):
    await start(k.node_class(), hashed(7), machine(annotations=hashed(7)))
    assert await edit(cluster, {}, annotations=None) == "7"
    await edit(cluster, {"kubelet": {"maxPods": 9, "clusterDNS": ["10.0.0.10"]}}, annotations=None)
    assert await k.reasons(cluster.client) == {"a": "NodeClassDrift"}


async def test_after_taking_over_the_hashes_are_those_that_karpenter_pins(cluster, start):
    def devices(size="2G", **first):
        ebs = {
            "deleteOnTermination": False,
            "encrypted": False,
            "iops": 0,
            "throughput": 0,
            "volumeSize": size,
        }
        ebs |= {"kmsKeyID": "fakeKMSKeyID", "snapshotID": "fakeSnapshot", "volumeType": "standard"}
        return [{"deviceName": "map-device-1", "ebs": ebs, **first}, {"deviceName": "map-device-2"}]

    base = {
        "role": "role-1",
        "userData": "userdata-test-1",
        "context": "fake-context",
        "tags": {"keyTag-1": "valueTag-1", "keyTag-2": "valueTag-2"},
        "associatePublicIPAddress": False,
        "detailedMonitoring": False,
        "blockDeviceMappings": devices(),
        "metadataOptions": {
            "httpEndpoint": "disabled",
            "httpProtocolIPv6": "disabled",
            "httpPutResponseHopLimit": 1,
            "httpTokens": "optional",
        },
    }
    await start(k.node_class(**base), hashed(2608468723537941485))
    for change, expected in [
        ({"userData": "userdata-test-2"}, 2153344579995979450),
        ({"blockDeviceMappings": devices("10G")}, 3564293065344858862),
        ({"blockDeviceMappings": devices(rootVolume=False)}, 2608468723537941485),
        ({"blockDeviceMappings": devices(rootVolume=True)}, 14242690863945643402),
        ({"instanceStorePolicy": "RAID0"}, 6430637013089544585),
        ({"connectionTracking": {"udpTimeout": 45}}, 5078825826133662844),
        ({"cpuOptions": {"nestedVirtualization": "enabled"}}, 17001101224536964682),
    ]:
        assert await edit(cluster, change) == str(expected)
        await edit(cluster, dict.fromkeys(change) | base)
