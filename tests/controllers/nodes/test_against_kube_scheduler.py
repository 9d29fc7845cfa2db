"""The real kube-scheduler judges seeded plans. `nox -s autoscaler` runs 250 of them.

Each planned node is made as a random one of the machines that its claim allows, with its DaemonSets' Pods. Each Pod
then prefers its planned node, which kube-scheduler scores by alone, so it lands elsewhere only if it may not go there.
"""

import asyncio
import json
import os
import subprocess
from datetime import timedelta
from random import Random

import pytest

from reconcilekit import MergePatch
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.disruption import Requirements
from reconcilekit.controllers.nodes import ExistingNode, Scheduler
from reconcilekit.controllers.nodes.rules.pools import new_claim
from reconcilekit.testing import ControlPlane
from reconcilekit.testing.control_plane.binaries import find_binary
from tests.controllers.disruption.karpenter import ARCH, CAPACITY, TYPE, ZONE
from tests.controllers.nodes import objects as o
from tests.support.operator import eventually

CASES = int(os.environ.get("SCHEDULER_CASES", "8"))
APPS = ("web", "db", "cache")
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
ANYTHING = [{"operator": "Exists"}]


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduler")
    with ControlPlane(
        api_server_flags=["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"]
    ) as plane:
        scoring = {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeAffinity"}]}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"plugins": {"score": scoring, "postFilter": {"disabled": [{"name": "*"}]}}}],
        }
        (folder / "config.json").write_text(json.dumps(config))
        command = [
            find_binary("kube-scheduler", None),
            f"--config={folder / 'config.json'}",
            "--secure-port=0",
        ]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                yield plane
            finally:
                process.kill()


def some_tests(random):
    tests = [
        (ZONE, random.choice(["In", "NotIn"]), *random.sample("abc", random.randint(1, 2))),
        (ARCH, random.choice(["In", "NotIn"]), random.choice(["amd64", "arm64"])),
        (CAPACITY, "In", random.choice(["spot", "on-demand"])),
        ("team", random.choice(["In", "NotIn"]), *random.sample(["red", "blue"], random.randint(1, 2))),
        ("team", random.choice(["Exists", "DoesNotExist"])),
        ("example.com/generation", random.choice(["Gt", "Lt"]), str(random.randint(3, 6))),
    ]
    return random.sample(tests, random.choice([1, 1, 2]))


def some_workload(random, app):
    def maybe(chance):
        return random.random() < chance

    def key():
        return random.choice([ZONE, ZONE, o.HOSTNAME, o.HOSTNAME, CAPACITY, "team"])

    ports = (
        [{"containerPort": 80, "hostPort": 80, "protocol": random.choice(["TCP", "UDP"])}]
        if maybe(0.15)
        else []
    )
    size = {"memory": f"{random.choice([64, 1024, 5000])}Mi"}
    spec = {
        "containers": [o.container(f"{random.choice([100, 700, 1500, 3000])}m", ports=ports, **size)],
        "affinity": {},
    }
    if maybe(0.3):
        spec["initContainers"] = [
            o.container(f"{random.choice([300, 1900])}m", f"init{index}")
            | ({"restartPolicy": "Always"} if maybe(0.5) else {})
            for index in range(2)
        ]
    if maybe(0.1):
        spec["resources"] = {"requests": {"cpu": "7"}}
    if maybe(0.4):
        spec["tolerations"] = [random.choice([{"operator": "Exists"}, TAINT, TAINT | {"value": "other"}])]
    if maybe(0.15):
        spec["nodeSelector"] = random.choice([{ZONE: "b"}, {ARCH: "arm64"}, {"team": "red"}])
    if maybe(0.35):
        spec["affinity"] |= o.node_affinity(*(some_tests(random) for _ in range(random.randint(1, 2))))
    for kind, chance in [("podAntiAffinity", 0.25), ("podAffinity", 0.2)]:
        if maybe(chance):
            spec["affinity"] |= o.pod_affinity(kind, random.choice([app, *APPS]), key())
    if maybe(0.5):
        spec["topologySpreadConstraints"] = [
            o.spread(random.choice([app, app, app, *APPS]), one, random.randint(1, 2))
            | random.choice(
                [{}, {}, {"minDomains": 3}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}]
            )
            for one in sorted({key(), key()})
        ]
    return spec


def some_case(seed):
    random = Random(seed)
    types = [
        o.instance_type(
            f"type{index}",
            random.choice([2, 4, 8, 16]),
            arch=random.choice(["amd64", "arm64"]),
            zones=random.sample("abc", random.randint(2, 3)),
            kinds=["on-demand", "spot"][: random.randint(1, 2)],
            labels={"example.com/generation": str(random.randint(3, 7))},
            pods=random.choice([4, 110]),
        )
        for index in range(8)
    ]
    pools = [
        o.pool(
            f"pool{index}",
            *(some_tests(random) if random.random() < 0.6 else ()),
            labels=random.choice([None, None, {"team": "red"}]),
            template={"taints": [TAINT]} if random.random() < 0.3 else None,
        )
        for index in range(random.randint(1, 3))
    ]
    daemons = [
        o.daemon_set(
            f"agent{index}",
            "300m",
            **random.choice([{}, {"nodeSelector": {ARCH: "arm64"}}, {"tolerations": ANYTHING}]),
        )
        for index in range(random.randint(0, 2))
    ]
    specs = {app: some_workload(random, app) for app in APPS}
    nodes = []
    for index in range(random.randint(0, 2)):
        name, app = f"old{index}-{seed}", random.choice(APPS)
        labels = {ZONE: random.choice("abc"), ARCH: "amd64", CAPACITY: "on-demand", o.HOSTNAME: name}
        bound = o.pod(labels={"app": app}, nodeName=name, **specs[app])
        nodes.append(o.node(name, 8, labels=labels, pods=[bound]))
    pods = [
        o.pod(f"{app}{index}-{seed}", labels={"app": app}, **specs[app])
        for app in APPS
        for index in range(random.randint(1, 5))
    ]
    return random, [o.offer(pool, types) for pool in pools], daemons, nodes, pods


def launch(random, name, planned):
    """Any machine that a provider could give for the claim."""
    planned.pool.metadata.uid = "uid"
    claim = new_claim(
        planned.pool,
        random,
        requirements=planned.requirements,
        labels=planned.labels,
        requests=planned.requests,
    )
    wanted, machines = Requirements.from_selectors(claim.spec.requirements), []
    for one in planned.instance_types:
        for offering in one.offerings:
            stated = {
                key: min(value.values)
                for key, value in (*one.requirements.items(), *offering.requirements.items())
            }
            labels = stated | {TYPE: one.name, o.HOSTNAME: name} | claim.metadata.labels
            fits = all(
                amount <= one.allocatable[key] for key, amount in claim.spec.resources.requests.items()
            )
            if fits and Requirements.from_labels(stated | {TYPE: one.name}).compatible(
                wanted, allow_undefined=wanted
            ):
                machines.append(
                    ExistingNode(
                        name=name, labels=labels, allocatable=one.allocatable, taints=claim.spec.taints
                    )
                )
    return random.choice(machines)


async def create_node(client, node, daemons):
    spec = {"taints": [taint.to_dict() for taint in node.taints]}
    status = {"allocatable": {name: str(amount) for name, amount in node.allocatable.items()}}
    await client.create(
        Node.from_dict(
            {"metadata": {"name": node.name, "labels": dict(node.labels)}, "spec": spec, "status": status}
        )
    )
    for pod in node.pods:
        await client.create(pod)
    for daemon in daemons:
        its = daemon.spec.template.spec
        if its.node_selector.items() <= node.labels.items() and (its.tolerations or not node.taints):
            await client.create(o.pod(cpu="300m", nodeName=node.name))


async def verdict(client, pod):
    """The Node that it was bound to, or why there was none."""
    stored = await client.create(pod)

    async def decided():
        found = await client.get(Pod, stored.key)
        return found.spec.node_name or next(
            (one.message for one in found.status.conditions if one.message), None
        )

    return await eventually(decided)


async def let_kube_scheduler_catch_up(client, seed):
    """It has seen every earlier change of a Node and of a Pod once it binds a new Pod to a new Node."""
    name = f"marker-{seed}"
    marker = ExistingNode(name=name, labels={"marker": name}, allocatable=o.quantities(cpu=1, pods=1))
    await create_node(client, marker, ())
    await client.patch(await client.get(Node, name), MergePatch({"spec": {"unschedulable": True}}))
    pod = await client.create(o.pod(name, nodeSelector={"marker": name}, tolerations=ANYTHING))

    async def is_bound():
        return (await client.get(Pod, pod.key)).spec.node_name

    await eventually(is_bound)


async def test_kube_scheduler_binds_every_pod_to_its_planned_node(client):
    placed = refused = launched = 0
    for seed in range(CASES):
        random, pools, daemons, nodes, pods = some_case(seed)
        plan = Scheduler(daemon_sets=daemons).solve(pods, nodes, pools)
        node_of = {pod.key: name for name, its in plan.on_existing.items() for pod in its}
        for index, planned in enumerate(plan.new_nodes):
            nodes.append(launch(random, f"new{index}-{seed}", planned))
            node_of |= {pod.key: nodes[-1].name for pod in planned.pods}
        await asyncio.gather(*(create_node(client, node, daemons) for node in nodes))
        await let_kube_scheduler_catch_up(client, seed)

        by_key = {pod.key: pod.to_dict() for pod in pods}
        for key in plan.order:
            wish = {
                "weight": 100,
                "preference": {"matchExpressions": o.expressions((o.HOSTNAME, "In", node_of[key]))},
            }
            affinity = by_key[key]["spec"]["affinity"]
            preferring = affinity.get("nodeAffinity", {}) | {
                "preferredDuringSchedulingIgnoredDuringExecution": [wish]
            }
            by_key[key]["spec"]["affinity"] = affinity | {"nodeAffinity": preferring}
            assert await verdict(client, Pod.from_dict(by_key[key])) == node_of[key], (
                f"seed {seed}, Pod {key}"
            )

        await client.delete_all(Pod, namespace="default", grace_period=timedelta(0))
        await client.delete_all(Node)
        placed, refused, launched = (
            placed + len(plan.order),
            refused + len(plan.failures),
            launched + len(plan.new_nodes),
        )
    print(f"{CASES} cases: {placed} Pods bound as planned, {launched} new nodes, {refused} Pods refused")
    assert placed > refused > 0
