"""The scheduler alone. test_against_kube_scheduler.py has the real one judge it."""

from collections import Counter

import attrs
import pytest

from reconcilekit.api.core.v1 import Namespace, PersistentVolume, PersistentVolumeClaim, Taint
from reconcilekit.api.storage.v1 import StorageClass
from reconcilekit.controllers.disruption import Requirement, Requirements
from reconcilekit.controllers.nodes import ExistingNode, Scheduler
from tests.controllers.disruption.karpenter import ARCH, CAPACITY, TYPE, ZONE
from tests.controllers.nodes import objects as o


def solve(pods, nodes=(), pools=None, **context):
    return Scheduler(**context).solve(pods, nodes, [o.offer()] if pools is None else pools)


def types(node):
    return [one.name for one in node.instance_types]


def allowed(node, key):
    return sorted(Requirements.from_selectors(node.requirements)[key].values)


def why(plan):
    (text,) = plan.failures.values()
    return text


def names(pods):
    return [pod.metadata.name for pod in pods]


def sidecar(cpu):
    return o.container(cpu, "sidecar") | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [o.container("1"), o.container("500m", "second")]}, "1500m"),
        ({"initContainers": [o.container("3", "init")]}, "3"),
        ({"initContainers": [sidecar("1")]}, "2"),
        ({"initContainers": [sidecar("1"), o.container("2", "init")]}, "3"),
        ({"initContainers": [o.container("2500m", "init"), sidecar("1")]}, "2500m"),
        ({"overhead": {"cpu": "250m"}}, "1250m"),
        ({"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}, "5"),
    ],
)
def test_requests_are_counted_as_kube_scheduler_counts_them(spec, cpu):
    (node,) = solve([o.pod(cpu="1", **spec)]).new_nodes
    assert node.requests == o.quantities(cpu=cpu, pods=1)


def test_a_new_node_keeps_every_type_that_fits_with_the_cheapest_first():
    (node,) = solve([o.pod(cpu="1"), o.pod(cpu="2")]).new_nodes
    assert types(node) == allowed(node, TYPE) == ["arm", "large"]


def test_a_claim_names_only_the_600_cheapest_types():
    many = [o.instance_type(f"t{price}", 2, price=price, zones="a") for price in range(700, 0, -1)]
    (node,) = solve([o.pod()], pools=[o.offer(types=many)]).new_nodes
    assert types(node) == [f"t{price}" for price in range(1, 601)]


def test_an_offering_that_is_sold_out_is_not_counted_on():
    small = o.instance_type("small", 2, zones="a")
    gone = attrs.evolve(small, offerings=[attrs.evolve(small.offerings[0], available=False)])
    (node,) = solve([o.pod()], pools=[o.offer(types=[gone, o.instance_type("large", 8)])]).new_nodes
    assert types(node) == ["large"]


def test_large_pods_go_first_to_initialised_nodes_by_name_and_then_to_the_emptiest_new_one():
    nodes = [o.node("a", 5, is_initialized=False), o.node("c", 6), o.node("b", 7)]
    pods = [o.pod(f"cpu{cpu}", cpu) for cpu in ("5", "7", "6")]
    assert {name: names(placed) for name, placed in solve(pods, nodes).on_existing.items()} == {
        "b": ["cpu7"],
        "c": ["cpu6"],
        "a": ["cpu5"],
    }
    plan = solve([o.pod(cpu="5"), o.pod(cpu="5"), *(o.pod() for _ in range(4))])
    assert [len(node.pods) for node in plan.new_nodes] == [3, 3]


def test_bound_pods_take_room_unless_they_have_finished():
    done = o.pod(cpu="4")
    done.status.phase = "Succeeded"
    plan = solve([o.pod(cpu="2")], [o.node("a", pods=[o.pod(cpu="3")]), o.node("b", pods=[done])])
    assert list(plan.on_existing) == ["b"]


def test_pools_are_tried_by_weight_and_then_by_name_descending():
    def chosen(*pools):
        return solve([o.pod()], pools=map(o.offer, pools)).new_nodes[0].pool.metadata.name

    assert chosen(o.pool("a", weight=5), o.pool("b")) == "a"
    assert chosen(o.pool("a"), o.pool("b")) == "b"


def test_daemon_sets_take_room_only_where_they_would_run():
    daemons = [o.daemon_set("everywhere", "500m"), o.daemon_set("arm", "3", nodeSelector={ARCH: "arm64"})]
    (node,) = solve([o.pod(cpu="1500m")], daemon_sets=daemons).new_nodes
    assert (types(node), node.requests) == (["small", "large"], o.quantities(cpu=2, pods=2))


def test_an_existing_node_keeps_room_for_a_daemon_that_has_not_come_yet():
    daemon = o.daemon_set(cpu="2")
    nodes = [o.node("a"), o.node("b", pods=[o.pod(cpu="1", owner=daemon)])]
    assert list(solve([o.pod(cpu="3")], nodes, daemon_sets=[daemon]).on_existing) == ["b"]


def test_taints_must_be_tolerated_and_preferences_are_ignored():
    tainted = o.pool(template={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
    assert "does not tolerate gpu:NoSchedule" in why(solve([o.pod()], pools=[o.offer(tainted)]))
    assert solve([o.pod(tolerations=[{"operator": "Exists"}])], pools=[o.offer(tainted)]).new_nodes
    soft = o.node("a", taints=[Taint(key="rather", effect="PreferNoSchedule")])
    wish = o.spread("web", "no-such-label", whenUnsatisfiable="ScheduleAnyway")
    assert solve([o.pod(topologySpreadConstraints=[wish])], [soft]).on_existing


def test_host_ports_clash_with_pods_and_with_daemon_sets():
    def listening(**port):
        return [o.container(ports=[{"containerPort": 80, "hostPort": 80, **port}])]

    def count(*ports):
        return len(solve([o.pod(containers=listening(**port)) for port in ports]).new_nodes)

    assert count({}, {"hostIP": "10.0.0.1"}) == 2
    assert count({}, {"protocol": "UDP"}) == count({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}) == 1
    plan = solve([o.pod(containers=listening())], daemon_sets=[o.daemon_set(containers=listening())])
    assert "cannot share a node with DaemonSet default/agent" in why(plan)


def test_one_term_of_node_affinity_is_enough():
    pod = o.pod(affinity=o.node_affinity([(ZONE, "In", "z")], [(ZONE, "In", "b"), (ARCH, "NotIn", "amd64")]))
    (node,) = solve([pod]).new_nodes
    assert (types(node), allowed(node, ZONE)) == (["arm"], ["b"])


def test_a_label_that_is_not_well_known_gets_one_value_and_only_from_its_pool():
    teams = [o.offer(o.pool("default", ("team", "In", "a", "b"), ("rack", "Gt", "4")))]
    plan = solve([o.pod(nodeSelector={"team": "b"}), o.pod(nodeSelector={"team": "a"})], pools=teams)
    assert sorted((node.labels["team"], node.labels["rack"]) for node in plan.new_nodes) == [
        ("a", "5"),
        ("b", "5"),
    ]
    assert (
        why(solve([o.pod(nodeSelector={"team": "a"})]))
        == "NodePool default: no available offering has team In a"
    )


def test_tests_that_contradict_each_other_are_not_met_by_an_absent_label():
    assert solve(
        [o.pod(nodeSelector={"team": "a"}, affinity=o.node_affinity([("team", "In", "b")]))]
    ).failures
    pods = [o.pod(affinity=o.node_affinity([("team", operator)])) for operator in ("Exists", "DoesNotExist")]
    plan = solve(pods, pools=[o.offer(o.pool("default", ("team", "NotIn", "x")))])
    assert sorted("team" in node.labels for node in plan.new_nodes) == [False, True]


def test_min_values_are_kept():
    varied = o.pool("default", (TYPE, "Exists"))
    varied.spec.template.spec.requirements[0].min_values = 2
    plan = solve([o.pod(cpu="3"), o.pod(cpu="3")], pools=[o.offer(varied)])
    assert [types(node) for node in plan.new_nodes] == [["arm", "large"]] * 2
    assert {one.min_values for one in plan.new_nodes[0].requirements if one.key == TYPE} == {2}
    assert "minValues" in why(solve([o.pod(cpu="5")], pools=[o.offer(varied)]))


def test_limits_drop_types_and_each_node_counts_as_the_largest_that_it_kept():
    pods = [o.pod(cpu="2", nodeSelector={ZONE: zone}) for zone in "abc"]
    plan = solve(pods, pools=[o.offer(o.pool(limits={"cpu": "17"}), cpu=10)])
    assert [types(node) for node in plan.new_nodes] == [["small", "arm"], ["small"]]
    assert "would exceed the limits" in why(plan)
    assert len(solve(pods, pools=[o.offer(o.pool(limits={"nodes": "3"}), nodes=2)]).new_nodes) == 1


def test_a_pod_that_fits_nowhere_says_why_for_each_pool_and_holds_up_no_other():
    pools = [o.offer(o.pool("arm", (ARCH, "In", "arm64"))), o.offer(o.pool("none", (CAPACITY, "In", "spot")))]
    plan = solve([o.pod(cpu="6"), o.pod("fine")], pools=pools)
    assert why(plan) == (
        "NodePool none: no available offering meets its requirements; NodePool arm: no instance type that it "
        "allows has room for cpu 6, pods 1 beside the DaemonSets"
    )
    assert names(plan.new_nodes[0].pods) == ["fine"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, "dynamic resource allocation"),
        ({"affinity": o.node_affinity([("rack", "Gt", "many")])}, "exactly one integer"),
        ({"affinity": o.node_affinity([])}, "matches no node"),
        (
            {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]},
            "gone does not exist",
        ),
        ({"nodeSelector": {o.HOSTNAME: "that-one"}}, "kubernetes.io/hostname In that-one"),
    ],
)
def test_what_cannot_be_planned_for_is_refused_by_name(spec, said):
    plan = solve([o.pod(**spec), o.pod()])
    assert (said in why(plan), len(plan.new_nodes)) == (True, 1)


def test_volumes_decide_the_zone():
    def zone_for(**spec):
        claim = PersistentVolumeClaim.from_dict(
            {"metadata": {"name": "data", "namespace": "default"}, "spec": spec}
        )
        required = {"nodeSelectorTerms": [{"matchExpressions": o.expressions((ZONE, "In", "b"))}]}
        volume = PersistentVolume.from_dict(
            {"metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": required}}}
        )
        late = {"provisioner": "csi", "volumeBindingMode": "WaitForFirstConsumer"}
        late["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": ["c"]}]}]
        plan = solve(
            [o.pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])],
            volume_claims=[claim],
            volumes=[volume],
            storage_classes=[StorageClass.from_dict({"metadata": {"name": "late"}, **late})],
        )
        return [allowed(node, ZONE) for node in plan.new_nodes]

    assert (zone_for(volumeName="pv"), zone_for(storageClassName="late"), zone_for()) == (
        [["b"]],
        [["c"]],
        [],
    )


def web(count, **spec):
    return [o.pod(labels={"app": "web"}, **spec) for _ in range(count)]


def test_spread_counts_the_pods_that_are_there():
    plan = solve(web(4, topologySpreadConstraints=[o.spread("web")]), [o.node("full", 0, pods=web(2))])
    assert Counter(allowed(node, ZONE)[0] for node in plan.new_nodes for _ in node.pods) == {"b": 2, "c": 2}
    assert len(solve(web(3, topologySpreadConstraints=[o.spread("web", o.HOSTNAME)])).new_nodes) == 3
    assert len(solve(web(5, topologySpreadConstraints=[o.spread("web", minDomains=4)])).failures) == 2


def test_anti_affinity_holds_both_ways_and_across_chosen_namespaces():
    apart = o.pod_affinity("podAntiAffinity", "web", ZONE)
    assert len(solve(web(4, affinity=apart)).failures) == 1
    assert allowed(solve(web(1), [o.node("a", pods=[o.pod(affinity=apart)])]).new_nodes[0], ZONE) == ["b"]
    assert solve(web(1), [o.node("a", pods=[o.pod(affinity=apart, namespace="other")])]).on_existing
    wide = o.pod_affinity("podAntiAffinity", "web", ZONE, namespaceSelector={"matchLabels": {"tier": "1"}})
    tier = Namespace.from_dict({"metadata": {"name": "default", "labels": {"tier": "1"}}})
    assert solve(
        web(1), [o.node("a", pods=[o.pod(affinity=wide, namespace="other")])], namespaces=[tier]
    ).new_nodes


def test_affinity_waits_for_a_pod_that_comes_later_and_the_first_of_a_group_goes_anywhere():
    together = o.pod_affinity("podAffinity", "web", ZONE)
    plan = solve([o.pod(cpu="8", affinity=together), *web(1, nodeSelector={ZONE: "c"})])
    assert [allowed(node, ZONE) for node in plan.new_nodes] == [["c"], ["c"]]
    assert not solve(web(2, affinity=together)).failures
    assert "Pod affinity" in why(solve([o.pod(affinity=together)]))


@pytest.mark.parametrize(
    "tests",
    [
        [("In", "b", "a")],
        [("NotIn", "a")],
        [("Exists",)],
        [("DoesNotExist",)],
        [("Gt", "1"), ("Lt", "9"), ("NotIn", "4")],
    ],
)
def test_requirements_find_their_way_back_to_selectors(tests):
    requirements = Requirements(Requirement("key", operator, values) for operator, *values in tests)
    assert Requirements.from_selectors(requirements.selectors()) == requirements


def test_a_claim_whose_launch_fails_still_holds_the_pods_that_it_was_made_for():
    pods, daemons = [o.pod(cpu="1")], [o.daemon_set(affinity=o.node_affinity([(ARCH, "NotIn", "arm64")]))]
    (planned,) = solve(pods, daemon_sets=daemons).new_nodes
    claim = ExistingNode(
        name="claim", labels={}, allocatable=planned.requests, requirements=planned.requirements
    )
    assert list(solve(pods, [claim], daemon_sets=daemons).on_existing) == ["claim"]


def test_a_pod_may_ask_for_an_initialised_node():
    assert solve([o.pod(nodeSelector={"karpenter.sh/initialized": "true"})]).new_nodes


def test_a_bound_pod_with_unreadable_anti_affinity_stops_no_plan():
    old = o.pod(affinity=o.pod_affinity("podAntiAffinity", "no label value", ZONE))
    assert solve([o.pod()], [o.node("a", pods=[old])]).on_existing
