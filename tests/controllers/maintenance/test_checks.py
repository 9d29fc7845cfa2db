"""The checks, triggers and schedules that need no outside service."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit import ConflictError, MergePatch, NotFoundError
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.maintenance import CheckResult, Fleet, PluginError, ProfileData
from reconcilekit.controllers.maintenance.api import Hypervisor
from tests.controllers.maintenance.world import (
    DATA,
    MAINTAINED,
    MONDAY,
    NEVER,
    OPERATIONAL,
    REQUIRED,
    STATE,
    check,
    node,
    parameters,
    pod,
    relabel,
    schedule,
    trigger,
)

HOUR, DAY, TICK = timedelta(hours=1), timedelta(days=1), timedelta(microseconds=1)
WEEKDAYS = ["mon", "Tuesday", "WED", "thu", "fri", "sat", "sunday"]
UPSTREAM = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
HYPERVISORS = Path(UPSTREAM, "maintenance", "kvm.cloud.sap_hypervisors.yaml") if UPSTREAM else Hypervisor


@pytest.fixture(params=["indexed", "listed"])
async def among(request, cluster):
    """Creates objects, and gives the parameters for the first of them. Checks must agree with and without a cache."""
    client, fleet = cluster.client, Fleet(cluster.client)
    if request.param == "indexed":
        manager = await cluster.start(lambda manager: None)
        client, fleet = manager.client, Fleet(manager.client, cache=manager.cache)

    async def create(*objects, **more):
        for obj in objects:
            await cluster.client.create(obj)
        await client.list(type(objects[0]))
        await cluster.settle()
        return parameters(objects[0], client, fleet=fleet, **more)

    return create


async def passes(plugin, p):
    return (await plugin.check(p)).passed


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"key": "k"}, True),
        ({"key": "k", "value": "v"}, True),
        ({"key": "k", "value": "w"}, False),
        ({"key": "x"}, False),
    ],
)
async def test_a_label_or_annotation_matches_by_key_and_optional_value(among, config, expected):
    p = await among(node("plain"), labelled := node("n", {"k": "v"}))
    annotated = parameters(node(annotations={"k": "v"}))
    assert await passes(check("hasLabel", **config), parameters(labelled)) is expected
    assert await passes(check("hasAnnotation", **config), annotated) is expected
    assert await passes(check("anyLabel", **config), p) is expected
    assert not await passes(check("hasLabel", **config), annotated)


async def test_a_condition_must_have_exactly_that_status():
    p = parameters(node(status={"conditions": [{"type": "Ready", "status": "False"}]}))
    assert await check("condition", type="Ready", status="True").check(p) == CheckResult(
        False, {"current": "False", "expected": "True"}
    )
    assert await passes(check("condition", type="Ready", status="False"), p)
    assert not await passes(check("condition", type="Other", status="False"), p)


@pytest.mark.parametrize("status", [True, "True", "true"])
async def test_a_status_matches_in_any_case(status):
    p = parameters(node(status={"conditions": [{"type": "Ready", "status": "True"}]}))
    assert await passes(check("condition", type="Ready", status=status), p)


async def test_a_limit_for_the_default_profile_counts_the_nodes_without_a_label(among):
    p = await among(node("self"), node("a", {STATE: MAINTAINED}), node("b", profile="p", state=MAINTAINED))
    assert (await check("maxMaintenance", max=1, profile="default").check(p)).info["maintained"] == 1


@pytest.mark.parametrize(
    ("since", "config", "maintained"),
    [
        (None, {}, 2),
        (None, {"groupBy": "zone"}, 1),
        (None, {"profile": "os"}, 1),
        (None, {"skipAfter": "1h"}, 1),
        (MONDAY - HOUR, {}, 1),
        (MONDAY - 3 * HOUR, {}, 0),
    ],
)
async def test_a_limit_counts_those_that_began_to_enter_before_this_node(among, since, config, maintained):
    def entering(time):
        return {"maintenance.reconcilekit.dev/entering-since": f"{time.timestamp():.0f}"} if time else {}

    p = await among(
        node("self", entering(since) | {"zone": "a"}),
        node("early", entering(MONDAY - 2 * HOUR) | {"zone": "a"}),
        node("late", entering(MONDAY), profile="os"),
    )
    assert (await check("maxMaintenance", max=1, **config).check(p)).info["maintained"] == maintained


async def test_nodes_are_counted(among):
    p = await among(node("a"), node("b"))
    assert await check("nodeCount", count=2).check(p) == CheckResult(True, {"current": 2, "expected": 2})
    assert not await passes(check("nodeCount", count=3), p)


@pytest.mark.parametrize(
    ("config", "maintained"),
    [
        ({}, 4),
        ({"profile": "os"}, 2),
        ({"profile": "o"}, 0),
        ({"groupBy": ["zone"]}, 2),
        ({"groupBy": ["absent", "empty"]}, 4),
        ({"groupBy": "zone", "groupLabel": "rack"}, 1),
        ({"skipAfter": "1h"}, 2),
        ({"skipAfter": "61m", "profile": "os"}, 1),
    ],
)
async def test_max_maintenance_counts_the_nodes_in_its_scope(among, config, maintained):
    p = await among(
        node("self", {"zone": "a", "rack": "1", "empty": ""}, profile="os", state=REQUIRED),
        node("recent", {"zone": "a", "rack": "1"}, profile="other", state=MAINTAINED),
        node("old", {"zone": "a", "rack": "2"}, profile="x--os", state=MAINTAINED, since=MONDAY - HOUR),
        node("no-entry", {"zone": "b", STATE: "in-maintenance"}, profile="os"),
        node("unreadable", {STATE: "in-maintenance"}, annotations={DATA: "{"}),
    )
    result = await check("maxMaintenance", max=2, **config).check(p)
    assert (result.info["maintained"], result.info["max"], result.passed) == (maintained, 2, maintained < 2)


async def test_cluster_semver_passes_below_the_highest_version(among, cluster):
    p = await among(
        node("a", {"v": "1.9.0"}, profile="p"),
        node("b", {"v": "1.9.0-rc.1"}, profile="p"),
        node("c", {"v": "1.10.0"}),
        node("d", {"v": "v9.0.0"}),
    )
    assert await check("clusterSemver", key="v").check(p) == CheckResult(
        True, {"own": "1.9.0", "max": "1.10.0"}
    )
    assert not await passes(check("clusterSemver", key="v", profileScoped=True), p)
    await relabel(cluster, "c", v="1.0.0")
    assert not await passes(check("clusterSemver", key="v"), p)
    await relabel(cluster, "c", v="1.10.0")
    assert await passes(check("clusterSemver", key="v"), p)
    assert await passes(check("clusterSemver", key="w"), await among(node("e", {"w": "0.0.9"})))
    for labels in ({}, {"v": "1.2"}):
        with pytest.raises(PluginError, match="must be a version"):
            await check("clusterSemver", key="v").check(parameters(node("n", labels)))


def preferring(name, on, values=("operational",)):
    term = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": STATE, "operator": "In", "values": list(values)}]},
    }
    return pod(
        name,
        on,
        spec={"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}},
    )


async def test_affinity_lets_sensitive_nodes_go_last(among):
    bystanders = [
        node("fine", profile="p", state=OPERATIONAL),
        node("foreign", profile="q", state=REQUIRED),
        node("bad", annotations={DATA: "{"}),
    ]
    plain = await among(node("plain", profile="p", state=REQUIRED), *bystanders, state=REQUIRED)
    await among(preferring("a", "sensitive"), preferring("b", "plain", ["operational", "other"]))
    sensitive = await among(node("sensitive", profile="p", state=REQUIRED), state=REQUIRED)
    assert await passes(check("affinity"), plain)
    assert [await passes(check("affinity", minOperational=least), sensitive) for least in (0, 1, 2)] == [
        False,
        True,
        False,
    ]
    await among(preferring("c", "plain"))
    assert await passes(check("affinity"), sensitive)
    with pytest.raises(PluginError, match="only in maintenance-required"):
        await check("affinity").check(parameters())


async def test_wait_passes_once_more_than_the_duration_is_over():
    def after(time):
        return parameters(last_transition=MONDAY, now=MONDAY + time)

    assert await check("wait", duration="1h").check(after(HOUR / 2)) == CheckResult(
        False, {"remaining_seconds": 1800}
    )
    assert [await passes(check("wait", duration="1h"), after(time)) for time in (HOUR, HOUR + TICK)] == [
        False,
        True,
    ]
    assert await passes(check("wait", duration=0), after(TICK))


@given(st.integers(0, 200), st.integers(0, 500), st.sets(st.integers(0, 6), min_size=1))
async def test_wait_exclude_counts_exactly_the_hours_on_other_days(start, hours, excluded):
    counted = sum((MONDAY + hour * HOUR).weekday() not in excluded for hour in range(start, start + hours))
    plugin = check("waitExclude", duration="1000h", exclude=[WEEKDAYS[day] for day in sorted(excluded)])
    result = await plugin.check(
        parameters(last_transition=MONDAY + start * HOUR, now=MONDAY + (start + hours) * HOUR)
    )
    assert result.info == {"remaining_seconds": (1000 - counted) * 3600}


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (9 * HOUR, False),
        (9 * HOUR + TICK, True),
        (17.5 * HOUR, False),
        (DAY + 12 * HOUR, False),
        (7 * DAY + 12 * HOUR, False),
        (14 * DAY + 12 * HOUR, True),
    ],
)
async def test_a_time_window_is_open_strictly_inside_on_its_days(time, expected):
    window = check("timeWindow", start="9:00", end="17:30", weekdays=["Mon"], exclude=["Jan 14", "Feb 29"])
    assert await passes(window, parameters(now=MONDAY + time)) is expected


async def test_stagger_takes_a_lease_only_for_a_transition_that_it_allowed(cluster):
    stagger = check("stagger", duration="1h", leaseName="turn", leaseNamespace="default", parallel=2)

    async def attempt(name, time, plugin=stagger):
        p = parameters(node(name), cluster.client, now=MONDAY + time)
        result = await plugin.check(p)
        await plugin.on_transition(p)
        return result

    async def leases():
        specs = [one.spec for one in await cluster.client.list(Lease, namespace="default")]
        return [
            (one.holder_identity, one.renew_time, one.lease_duration_seconds, one.lease_transitions)
            for one in specs
        ]

    assert await passes(stagger, parameters(node("looks"), cluster.client))
    assert await leases() == [("looks", MONDAY - 2 * HOUR, 3600, None)]
    assert (await attempt("a", 0 * HOUR)).passed
    assert (await attempt("b", HOUR / 2)).passed
    assert await attempt("c", HOUR) == CheckResult(False, {"availableInSec": [0, 1800]})
    short = check("stagger", duration="200ms", leaseName="turn", leaseNamespace="default")
    assert not (await attempt("c", HOUR / 2, short)).passed
    assert (await attempt("c", HOUR + TICK, short)).passed
    assert await leases() == [("c", MONDAY + HOUR + TICK, 1, 1), ("b", MONDAY + HOUR / 2, 3600, 0)]


async def test_two_who_find_the_same_lease_free_cannot_both_take_it(cluster):
    stagger = check("stagger", duration="1ms", leaseName="turn", leaseNamespace="default")
    first, second = (parameters(node(name), cluster.client) for name in "ab")
    assert [await passes(stagger, p) for p in (first, second)] == [True, True]
    await stagger.on_transition(first)
    with pytest.raises(ConflictError):
        await stagger.on_transition(second)


@pytest.mark.cluster(kinds=[HYPERVISORS])
async def test_the_hypervisor_of_the_nodes_name_is_checked_and_altered(cluster):
    p = parameters(node(), cluster.client)
    with pytest.raises(NotFoundError):
        await check("checkHypervisor", evicted=False).check(p)
    stored = await cluster.client.create(
        Hypervisor.from_dict({"metadata": {"name": "n"}, "spec": {"version": "1", "reboot": True}})
    )
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Up",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    }
    await cluster.client.patch_status(
        stored,
        MergePatch({"status": {"internalIp": "10.0.0.1", "libVirtVersion": "9", "conditions": [ready]}}),
    )
    assert await passes(
        check("checkHypervisor", evicted=False, serviceId="", internalIp="10.0.0.1", libVirtVersion="9"), p
    )
    assert not await passes(check("checkHypervisor", evicted=True, internalIp="10.0.0.1"), p)
    assert [
        await passes(check("hypervisorCondition", type="Ready", status=one), p) for one in ("True", "False")
    ] == [True, False]
    await trigger("alterHypervisor", version="", maintenance="auto", reboot=False).trigger(p)
    spec = (await cluster.client.get(Hypervisor, "n")).spec
    assert (spec.version, spec.maintenance, spec.reboot) == (None, "auto", False)


@pytest.mark.parametrize(
    ("kind", "part", "expected"),
    [
        ("alterLabel", "labels", {"k": ""}),
        ("alterAnnotation", "annotations", {"k": ""}),
        ("alterFinalizer", "finalizers", ["k"]),
    ],
)
async def test_altering_sets_and_removes_and_can_be_repeated(kind, part, expected):
    p = parameters()
    for _ in range(2):
        await trigger(kind, key="k").trigger(p)
        assert p.node.to_dict()["metadata"][part] == expected
    for _ in range(2):
        await trigger(kind, key="k", remove=True).trigger(p)
        assert not getattr(p.node.metadata, part)


@pytest.mark.parametrize(
    ("kind", "config", "states", "now", "last_sent", "due"),
    [
        ("periodic", {}, (REQUIRED, OPERATIONAL), MONDAY, MONDAY, True),
        ("periodic", {}, (OPERATIONAL, OPERATIONAL), MONDAY, NEVER, False),
        ("periodic", {}, (REQUIRED, REQUIRED), MONDAY + HOUR, MONDAY, True),
        ("Periodic", {"interval": "2h"}, (REQUIRED, REQUIRED), MONDAY + HOUR, MONDAY, False),
        ("oneshot", {}, (OPERATIONAL, REQUIRED), MONDAY + HOUR / 61, NEVER, False),
        ("oneshot", {}, (REQUIRED, REQUIRED), MONDAY + HOUR / 60, MONDAY, True),
        ("oneshot", {"delay": 1}, (REQUIRED, REQUIRED), MONDAY + DAY, MONDAY + TICK, False),
        *[
            ("scheduled", {"instant": "1:00", "weekdays": ["mon", "tue"]}, (REQUIRED, REQUIRED), *case)
            for case in [
                (MONDAY + HOUR - TICK, NEVER, False),
                (MONDAY + HOUR, MONDAY - TICK, True),
                (MONDAY + HOUR, MONDAY, False),
                (MONDAY + 2 * DAY + HOUR, NEVER, False),
                (MONDAY.replace(day=1) + HOUR, NEVER, True),
                (MONDAY + HOUR, MONDAY - 31 * DAY, True),
            ]
        ],
    ],
)
def test_a_schedule_is_due_when_it_should_be(kind, config, states, now, last_sent, due):
    entry = ProfileData(transition=MONDAY, previous=states[0], current=states[1])
    assert schedule(kind, **config).should_notify(now=now, last_sent=last_sent, profile_data=entry) is due
