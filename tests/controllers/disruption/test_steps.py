import asyncio
from datetime import timedelta

import pytest

from reconcilekit import Error, Result, find_condition
from reconcilekit.controllers.disruption import Consolidation, Drift, InstanceType, NodeClaimNotFoundError
from reconcilekit.testing import virtual_time
from tests.controllers.disruption import karpenter as k

MINUTE = timedelta(minutes=1)
MARKED = (*k.RUNNING, "Drifted", "Consolidatable")


@pytest.fixture
def cloud():
    return k.Cloud()


@pytest.fixture
def drift(cloud):
    return Drift(cloud, clock=k.FixedClock(k.START + 61 * MINUTE))


async def judged(drift, pool, claim):
    assert await drift.reconcile(pool, claim) == Result(requeue_after=5 * MINUTE)
    return k.reason(claim)


async def test_a_claim_that_is_not_launched_is_not_drifted_and_costs_no_call(drift, cloud):
    claim = k.claim(true=["Drifted"])
    assert await drift.reconcile(k.pool(), claim) == Result()
    assert (k.reason(claim), cloud.calls) == (None, [])


async def test_the_first_reason_wins_and_a_new_one_keeps_the_transition_time(drift, cloud):
    claim = k.claim(annotations=k.hashed("1"), true=MARKED)
    arm = [(k.ARCH, "In", "arm64")]
    types, cloud.types, cloud.drifted = cloud.types, [InstanceType("other", [])], "ImageDrift"
    assert (
        await judged(drift, k.pool(annotations=k.hashed("2"), requirements=arm), claim) == "NodePoolDrifted"
    )
    assert await judged(drift, k.pool(requirements=arm), claim) == "RequirementsDrifted"
    assert cloud.calls == []
    assert await judged(drift, k.pool(), claim) == "InstanceTypeNotFound"
    assert cloud.calls == ["types"]
    cloud.types = types
    assert await judged(drift, k.pool(), claim) == "ImageDrift"
    drifted = find_condition(claim.status.conditions, "Drifted")
    assert (drifted.status, drifted.message, drifted.last_transition_time) == ("True", "ImageDrift", k.START)
    cloud.drifted = None
    assert await judged(drift, k.pool(), claim) is None


@pytest.mark.parametrize("other", [k.hashed("1"), k.hashed("2", "v2"), {k.HASH: "2"}, {k.VERSION: "v3"}, {}])
async def test_hashes_that_are_equal_or_cannot_be_compared_are_no_drift(drift, other):
    assert await judged(drift, k.pool(annotations=other), k.claim(annotations=k.hashed("1"))) is None
    assert await judged(drift, k.pool(annotations=k.hashed("1")), k.claim(annotations=other)) is None


async def test_a_missing_well_known_label_fails_a_requirement(drift):
    pool = k.pool(requirements=[(k.ARCH, "Exists")])
    assert await judged(drift, pool, k.claim(labels={k.ARCH: None})) == "RequirementsDrifted"


async def test_a_requirement_that_cannot_be_read_gives_no_verdict(drift):
    with pytest.raises(ValueError, match="cpus"):
        await drift.reconcile(k.pool(requirements=[("cpus", "Gt", "many")]), claim := k.claim())
    assert k.reason(claim) is None


RESERVED = {k.CAPACITY: "reserved", k.RESERVATION: "cr-1", "example.com/reservation-type": "block"}


@pytest.mark.parametrize(
    ("labels", "offerings", "found"),
    [
        ({}, [k.offered(available=False)], True),
        ({k.ZONE: None}, [k.offered()], True),
        ({}, [], False),
        ({k.TYPE: "m9.huge"}, [k.offered()], False),
        ({k.TYPE: None}, [k.offered()], False),
        ({}, [k.offered("us-east-1b"), k.offered(capacity="spot")], False),
        ({}, [k.offered(labels={"example.com/rack": "1"})], False),
        (RESERVED, [k.offered()], True),
        (RESERVED, [k.offered(capacity="reserved", labels={k.RESERVATION: "cr-2"})], True),
        (RESERVED, [k.offered(labels={"example.com/reservation-type": "none"})], True),
        (RESERVED, [k.offered(capacity="spot")], False),
    ],
)
async def test_an_instance_type_needs_an_offering_that_fits(drift, cloud, labels, offerings, found):
    cloud.types = [InstanceType("m5.large", offerings)]
    assert await judged(drift, k.pool(), k.claim(labels=labels)) == (
        None if found else "InstanceTypeNotFound"
    )


async def test_instance_types_are_fetched_after_an_hour_and_then_only_a_pass_is_remembered(drift, cloud):
    async def fetches(claim):
        cloud.calls.clear()
        await judged(drift, k.pool(), claim)
        return "types" in cloud.calls

    with virtual_time():
        drift.clock.time = k.START + 60 * MINUTE
        assert not await fetches(k.claim())
        drift.clock.time += MINUTE
        assert [await fetches(k.claim(name)) for name in "aab"] == [True, False, True]
        await asyncio.sleep(29 * 60)
        assert not await fetches(k.claim())
        await asyncio.sleep(61)
        cloud.types = [InstanceType("other", [k.offered()])]
        assert [await fetches(k.claim()) for _ in range(2)] == [True, True]


@pytest.mark.parametrize("true", [k.RUNNING, MARKED])
@pytest.mark.parametrize("method", ["types", "drifted"])
async def test_a_provider_that_raises_changes_nothing(drift, cloud, true, method):
    claim = k.claim(true=true)
    setattr(cloud, method, ConnectionError("down"))
    with pytest.raises(ConnectionError):
        await drift.reconcile(k.pool(), claim)
    setattr(cloud, method, NodeClaimNotFoundError())
    assert await drift.reconcile(k.pool(), claim) == Result(requeue_after=timedelta(minutes=5))
    assert claim == k.claim(true=true)


@pytest.mark.parametrize(
    "timer", ["drift_interval", "instance_type_check_delay", "instance_type_check_interval"]
)
def test_a_negative_timer_is_refused(cloud, timer):
    with pytest.raises(ValueError, match=timer):
        Drift(cloud, **{timer: -MINUTE})


@pytest.mark.parametrize(
    ("after", "status", "marked", "left"),
    [
        ("Never", {}, False, None),
        ("0s", {"true": ["Launched", "Consolidatable"]}, False, None),
        ("10m", {"true": k.RUNNING}, True, None),
        ("1h30m", {}, False, 80 * MINUTE),
        ("10m", {"lastPodEventTime": None}, True, None),
        ("10m", {"lastPodEventTime": "2030-01-01T00:07:00Z"}, False, 7 * MINUTE),
        ("0s", {"lastPodEventTime": "2031-01-01T00:00:00Z", "true": k.RUNNING}, True, None),
    ],
)
async def test_a_claim_is_consolidatable_once_its_quiet_period_has_passed(after, status, marked, left):
    claim = k.claim(**{"true": MARKED} | status, annotations={"karpenter.sh/do-not-disrupt": "true"})
    step = Consolidation(clock=k.FixedClock(k.START + 10 * MINUTE))
    assert await step.reconcile(k.pool(after=after), claim) == Result(requeue_after=left)
    assert k.reason(claim, "Consolidatable") == ("Consolidatable" if marked else None)


@pytest.mark.parametrize("true", [k.RUNNING, MARKED])
async def test_an_empty_catalogue_changes_nothing(drift, cloud, true):
    claim, cloud.types = k.claim(true=true), []
    with pytest.raises(Error, match="no instance types for NodePool default"):
        await drift.reconcile(k.pool(), claim)
    assert claim == k.claim(true=true)
