from datetime import timedelta

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.controllers.disruption import (
    Controller,
    HashController,
    NodeClaim,
    NodePool,
    node_pool_hash,
)
from reconcilekit.controllers.disruption.hashing import Record, structure_hash
from tests.controllers.disruption import karpenter as k

EKS = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
AUTO_MODE = {"nodeClassRef": EKS, "expireAfter": "336h", "terminationGracePeriod": "24h"}
DEFAULT_HASH = "6821555240594823858"
CRITICAL = {"key": "CriticalAddonsOnly", "effect": "NoSchedule"}
DEDICATED = {"key": "dedicated", "value": "monitoring", "effect": "NoSchedule"}

pytestmark = pytest.mark.cluster(kinds=k.kinds())


def hash_of(metadata=None, **spec):
    template = {"metadata": metadata or {}, "spec": {"nodeClassRef": k.CLASS, **spec}}
    return node_pool_hash(NodePool.from_dict({"spec": {"template": template}}))


def test_the_hash_equals_karpenters():
    assert hash_of(**AUTO_MODE) == "4012513481623584108"
    assert hash_of(**AUTO_MODE, taints=[CRITICAL]) == "4982684901400657622"
    monitoring = {"nodeClassRef": k.CLASS | {"name": "monitoring"}, "taints": [DEDICATED]}
    assert hash_of({"labels": {"work_type": "monitoring"}}, **monitoring) == "3585001658261092566"
    assert hash_of(expireAfter="720h") == hash_of() == DEFAULT_HASH


@pytest.mark.parametrize(
    ("user_data", "size", "expected"),
    [
        ("userdata-test-1", "2G", 2608468723537941485),
        ("userdata-test-2", "2G", 2153344579995979450),
        ("userdata-test-1", "10G", 3564293065344858862),
    ],
)
def test_the_primitives_give_the_values_that_the_aws_provider_pins(user_data, size, expected):
    volume = Record(
        "BlockDevice",
        DeleteOnTermination=False,
        Encrypted=False,
        IOPS=0,
        KMSKeyID="fakeKMSKeyID",
        SnapshotID="fakeSnapshot",
        Throughput=0,
        VolumeSize=size,
        VolumeType="standard",
    )
    spec = Record(
        "EC2NodeClassSpec",
        AssociatePublicIPAddress=False,
        UserData=user_data,
        Role="role-1",
        Tags={"keyTag-1": "valueTag-1", "keyTag-2": "valueTag-2"},
        BlockDeviceMappings=[
            Record("BlockDeviceMapping", DeviceName="map-device-1", EBS=volume),
            Record("BlockDeviceMapping", DeviceName="map-device-2"),
        ],
        DetailedMonitoring=False,
        MetadataOptions=Record(
            "MetadataOptions",
            HTTPEndpoint="disabled",
            HTTPProtocolIPv6="disabled",
            HTTPPutResponseHopLimit=1,
            HTTPTokens="optional",
        ),
        Context="fake-context",
    )
    assert structure_hash(["Custom", "test-ca-bundle", spec]) == expected


def test_order_spelling_and_requirements_do_not_count_but_presence_does():
    assert hash_of(taints=[CRITICAL, DEDICATED]) == hash_of(taints=[DEDICATED, CRITICAL])
    assert hash_of(expireAfter="719h60m", requirements=[{"key": "a", "operator": "Exists"}]) == DEFAULT_HASH
    others = [
        hash_of({"labels": {}}),
        hash_of({"annotations": {}}),
        hash_of(taints=[]),
        hash_of(startupTaints=[]),
        hash_of(expireAfter="Never"),
        hash_of(expireAfter="0s"),
        hash_of(terminationGracePeriod="0s"),
    ]
    assert len({DEFAULT_HASH, *others}) == 8


def setup(manager):
    HashController(manager.client, k.Cloud()).setup_with_manager(manager)


async def annotations(cluster, kind):
    return {one.metadata.name: one.metadata.annotations for one in await cluster.client.list(kind)}


async def test_a_changed_template_drifts_the_claims_without_touching_their_hash(cluster):
    await cluster.start(setup)
    await cluster.start(lambda manager: Controller(manager.client, k.Cloud()).setup_with_manager(manager))
    await k.create(cluster.client, k.pool())
    await k.create(cluster.client, k.pool("foreign", node_class=k.FOREIGN_CLASS))
    await cluster.settle()
    assert await annotations(cluster, NodePool) == {"default": k.hashed(DEFAULT_HASH), "foreign": {}}
    await k.create(cluster.client, k.claim(annotations=k.hashed(DEFAULT_HASH)))
    await k.create(cluster.client, k.claim("old", annotations=k.hashed("1", "v2")))
    pool = await cluster.client.get(NodePool, "default")
    pool.spec.template.spec.expire_after = "1h"
    await cluster.client.patch(pool)
    await cluster.settle()
    assert await k.reasons(cluster.client) == {"a": "NodePoolDrifted"}
    assert await annotations(cluster, NodeClaim) == {"a": k.hashed(DEFAULT_HASH), "old": k.hashed("1", "v2")}


async def test_a_new_hash_version_reaches_the_claims_before_the_pool(cluster):
    old = k.hashed("1", "v2")
    for obj in [
        k.pool(annotations=old),
        k.claim("bare"),
        k.claim("old", annotations=old),
        k.claim("drifted", annotations=old, true=[*k.RUNNING, "Drifted"]),
        k.claim("current", annotations=k.hashed("2")),
        k.claim("foreign", annotations=old, node_class=k.FOREIGN_CLASS),
        k.claim("elsewhere", annotations=old, labels={k.POOL: "other"}),
    ]:
        await k.create(cluster.client, obj)

    def refuse(call):
        if call.is_write and call.key.name == "old":
            raise ForbiddenError("not yet")

    with cluster.intercept(refuse):
        await cluster.start(setup)
        await cluster.settle()
        assert await annotations(cluster, NodePool) == {"default": old}
    await cluster.advance(timedelta(seconds=10))
    new = k.hashed(DEFAULT_HASH)
    assert await annotations(cluster, NodePool) == {"default": new}
    assert await annotations(cluster, NodeClaim) == {
        "bare": new,
        "old": new,
        "drifted": k.hashed("1"),
        "current": k.hashed("2"),
        "foreign": old,
        "elsewhere": old,
    }
