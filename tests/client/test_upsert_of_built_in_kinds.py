"""An upsert that assigns whole parts comes to rest, whatever the real server adds to them or respells."""

import copy

import pytest

from reconcilekit import Client, GroupVersionKind
from tests.support.kinds import key

pytestmark = pytest.mark.cluster("real")

RESOURCES = {"limits": {"cpu": "1000m", "memory": "1024Mi"}}
CONTAINER = {"name": "web", "image": "web:1", "ports": [{"containerPort": 80}], "resources": RESOURCES}
TEMPLATE = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [CONTAINER]}}
WORKLOAD = {"selector": {"matchLabels": {"app": "web"}}, "template": TEMPLATE}
JOB = {"template": TEMPLATE | {"spec": TEMPLATE["spec"] | {"restartPolicy": "Never"}}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}
CONTENTS = {
    "apps/v1 Deployment": {"spec": WORKLOAD},
    "apps/v1 ReplicaSet": {"spec": WORKLOAD},
    "apps/v1 DaemonSet": {"spec": WORKLOAD},
    "apps/v1 StatefulSet": {"spec": WORKLOAD | CLAIMS},
    "batch/v1 Job": {"spec": JOB},
    "batch/v1 CronJob": {"spec": {"schedule": "@daily", "jobTemplate": {"spec": JOB}}},
    "v1 Pod": {"spec": TEMPLATE["spec"]},
    "v1 ReplicationController": {"spec": {"template": TEMPLATE}},
    "v1 Service": {"spec": {"type": "NodePort", "ports": [{"port": 80}]}},
    "v1 Secret": {"stringData": {"user": "u"}},
    "v1 PersistentVolumeClaim": {"spec": CLAIM},
    "v1 ResourceQuota": {"spec": {"hard": {"cpu": "1000m"}}},
}


@pytest.mark.parametrize("kind", CONTENTS)
async def test_an_unchanged_upsert_stops_sending_and_a_changed_one_is_sent(cluster, kind):
    async def ensure(client, **labels):
        cluster.calls.clear()
        async with (
            upsert := client.create_or_patch(GroupVersionKind.parse(*kind.split()), key("web"))
        ) as obj:
            obj.metadata.labels.update(labels)
            for name, value in CONTENTS[kind].items():
                obj[name] = copy.deepcopy(value)
        return upsert.outcome

    client = Client(cluster.transport)
    assert [await ensure(client) for _ in range(3)] == ["created", "unchanged", "unchanged"]
    assert cluster.writes == []
    assert await ensure(client, tier="gold") == "updated"
