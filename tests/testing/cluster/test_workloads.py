import pytest

from reconcilekit import MergePatch, ObjectKey, readiness
from reconcilekit.api.apps.v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from reconcilekit.api.batch.v1 import Job
from reconcilekit.api.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Service
from tests.testing.memory.built_in_bodies import CLAIM, JOB, POD, SET
from tests.testing.samples import Poster, poster

pytestmark = pytest.mark.cluster("memory", "real", kinds=[Poster])


def new(kind, body, name="work"):
    return kind.from_dict({"metadata": {"name": name, "namespace": "default"}, **body})


def holding(obj):
    return {each.type for each in obj.status.conditions if each.status == "True"}


@pytest.mark.parametrize("kind", [Deployment, ReplicaSet, StatefulSet, DaemonSet])
async def test_a_workload_fails_and_then_rolls_out_at_its_latest_generation(cluster, kind):
    async def ready_and_observed():
        status = (await cluster.client.get(kind, obj.key)).to_dict()["status"]
        return status.get("readyReplicas") or status.get("numberReady") or 0, status["observedGeneration"]

    obj = await cluster.client.create(new(kind, SET))
    await cluster.fail(obj)
    assert await ready_and_observed() == (0, 1)
    assert not readiness(await cluster.client.get(kind, obj.key))
    await cluster.client.patch(
        await cluster.client.get(kind, obj.key), MergePatch({"spec": {"minReadySeconds": 1}})
    )
    await cluster.roll_out(obj)
    assert await ready_and_observed() == (1, 2)
    assert readiness(await cluster.client.get(kind, obj.key))


async def test_a_job_ends_once(cluster):
    good, bad = [await cluster.client.create(new(Job, JOB, name)) for name in ("good", "bad")]
    await cluster.fail(bad)
    await cluster.finish(Job)
    assert holding(await cluster.client.get(Job, good.key)) == {"SuccessCriteriaMet", "Complete"}
    assert holding(await cluster.client.get(Job, bad.key)) == {"FailureTarget", "Failed"}


async def test_a_pod_crashes_recovers_and_ends(cluster):
    pod = await cluster.client.create(new(Pod, {"spec": POD | {"nodeName": "one"}}))
    await cluster.fail(pod)
    assert (await cluster.client.get(Pod, pod.key)).status.container_statuses[
        0
    ].state.waiting.reason == "CrashLoopBackOff"
    await cluster.roll_out(pod)
    assert "Ready" in holding(await cluster.client.get(Pod, pod.key))
    await cluster.client.delete(pod)
    await cluster.roll_out(pod)
    assert await cluster.client.find(Pod, pod.key) is None


async def test_rolling_out_everything_goes_on_until_the_operator_is_done(cluster):
    chain = [
        (PersistentVolumeClaim, {"spec": CLAIM}, lambda claim: claim.status.phase == "Bound"),
        (StatefulSet, SET, lambda servers: servers.status.ready_replicas),
        (
            Service,
            {"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}},
            lambda s: s.status.load_balancer.ingress,
        ),
        (ConfigMap, {}, bool),
    ]

    def setup(manager):
        async def one_after_another(request):
            for kind, body, is_ready in chain if await manager.client.find(Poster, request.key) else ():
                if not is_ready(await manager.client.apply(new(kind, body))):
                    return

        builder = manager.controller(Poster)
        for kind, _, _ in chain:
            builder.watches(kind, lambda obj: poster().key)
        builder.complete(one_after_another)

    await cluster.start(setup)
    await cluster.client.create(poster())
    await cluster.roll_out()
    assert await cluster.client.find(ConfigMap, ObjectKey(namespace="default", name="work"))


@pytest.mark.cluster("memory")
async def test_a_call_that_could_do_nothing_says_so(cluster):
    with pytest.raises(AssertionError, match="there is no Job"):
        await cluster.finish(Job)
    with pytest.raises(TypeError, match="Job, Pod, and no Deployment"):
        await cluster.finish(Deployment)
