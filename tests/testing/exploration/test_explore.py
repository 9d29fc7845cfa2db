import asyncio
import contextlib
import uuid
from datetime import timedelta

import pytest

from reconcilekit import ApiError, Client, LeaderElection, MergePatch, Result, TransportError, in_thread
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.errors import public_message
from reconcilekit.testing import Finding, OutsideCluster, OutsideSystem, explore
from reconcilekit.webhook import WebhookServer
from tests.testing.samples import Poster, named, poster, print_posters, reconciling_with


async def one_poster(cluster):
    obj = await cluster.client.create(poster())
    await cluster.settle()
    return obj


async def one_printed_poster(cluster):
    assert await cluster.client.find(ConfigMap, (await one_poster(cluster)).key)


def exploring(setup, scenario=one_poster, **options):
    return explore(setup, scenario, kinds=[Poster], **{"combinations": 5, **options})


def stamping(data):
    async def reconcile(manager, request):
        if not await manager.api_reader.find(ConfigMap, request.key):
            await manager.client.create(ConfigMap(metadata=named("sale"), data=data(manager)))

    return reconciling_with(reconcile)


def test_every_write_event_and_step_is_a_fault_point_and_settle_outlasts_each():
    exploration = exploring(print_posters, one_printed_poster)
    assert " ".join(exploration.fault_points) == (
        "down@step:1 hold@posters:1 miss@posters:1 crash@write:1 fail@write:1 lose@write:1 "
        "hold@configmaps:1 miss@configmaps:1 down@step:2 down@step:3"
    )
    for point in exploration.fault_points:
        assert sum("FAULT" in line for line in exploration.traces[point]) == 1
    assert sum("list posters" in line for line in exploration.traces["miss@posters:1"]) == 2


def test_a_child_made_for_an_owner_that_a_stale_cache_still_shows_is_no_finding():
    async def scenario(cluster):
        await cluster.client.delete(await one_poster(cluster))

    traces = exploring(print_posters, scenario).traces
    assert sum("create configmaps" in line for line in traces["hold@posters:2"]) == 2


def test_the_budget_and_the_types_of_fault_can_be_narrowed():
    traces = exploring(
        print_posters, faults=["down", "crash"], vary=[], max_single_faults=2, combinations=0
    ).traces
    assert len(traces) == 3
    assert all(schedule.startswith(("down", "crash")) for schedule in traces if schedule)


def test_a_failing_combination_is_shrunk_to_the_faults_that_matter():
    async def two_tries(manager, request):
        for _ in range(2):
            with contextlib.suppress(ApiError):
                return await manager.client.apply(ConfigMap(metadata=named("page"))) and None
        return None

    with pytest.raises(Finding) as found:
        exploring(reconciling_with(two_tries), replay="hold@posters:1 fail@write:1 fail@write:2")
    assert found.value.replay == "fail@write:1 fail@write:2"


def test_a_crashed_operator_cannot_clean_up():
    async def lock_and_unlock(manager, request):
        lock = ConfigMap(metadata=named(f"lock-{manager.random.randrange(10**6)}"))
        try:
            await manager.client.create(lock)
        finally:
            await manager.client.delete(lock, missing_ok=True)

    with pytest.raises(Finding, match=r"ConfigMap default/lock-\d+: is left over"):
        exploring(reconciling_with(lock_and_unlock), replay="crash@write:1")


def test_a_controller_that_rolls_back_can_waive_the_counts():
    async def both_or_neither(manager, request):
        first = await manager.client.apply(ConfigMap(metadata=named("first")))
        try:
            await manager.client.apply(ConfigMap(metadata=named("second")))
        except (ApiError, TransportError):
            await manager.client.delete(first)
            raise

    with pytest.raises(Finding, match="ConfigMap: 3 created, and 2 in the clean run"):
        exploring(reconciling_with(both_or_neither))
    assert exploring(reconciling_with(both_or_neither), compare_counts=False).fault_points


def test_times_are_masked_and_other_noise_can_be():
    assert exploring(stamping(lambda manager: {"at": manager.clock.now().isoformat()})).fault_points
    noisy = stamping(lambda manager: {f"t-{uuid.uuid4().hex}": "token"})
    with pytest.raises(Finding, match=r"(?s)two runs end differently.*data\.t-"):
        exploring(noisy)
    assert exploring(noisy, masks=["t-[0-9a-f]+"]).fault_points
    assert exploring(noisy, ignore=["data"]).fault_points


def test_masks_apply_to_the_plain_text_of_a_secret():
    async def reconcile(manager, request):
        if not await manager.api_reader.find(Secret, request.key):
            key = issuer.client.issue()
            await manager.client.create(Secret(metadata=named("sale"), data={"key": b"\xff" + key}))

    class Issuer:
        count = 0

        def issue(self):
            self.count += 1
            return b"key-%d" % self.count

    issuer = OutsideSystem(Issuer, state=lambda fake: {})
    with pytest.raises(Finding, match=r"data\.key differs"):
        exploring(reconciling_with(reconcile), outside=[issuer])
    assert exploring(reconciling_with(reconcile), outside=[issuer], masks=[r"key-\d+"]).fault_points


def test_a_heartbeat_is_unrest_unless_its_field_is_ignored():
    async def beat(manager, request):
        stamp = {"example.com/beat": manager.clock.now().isoformat()}
        await manager.client.apply(ConfigMap(metadata=named("heart", annotations=stamp)))
        return Result(requeue_after=timedelta(seconds=20))

    with pytest.raises(Finding, match=r"keeps changing in metadata\.annotations"):
        exploring(reconciling_with(beat))
    assert exploring(reconciling_with(beat), ignore=["metadata.annotations.example.com/beat"]).fault_points


def test_a_report_never_shows_a_secrets_data():
    async def count(manager, request):
        old = await manager.api_reader.find(Secret, "key", namespace="default")
        await manager.client.apply(
            Secret(metadata=named("key"), data={"key": (old.data["key"] if old else b"") + b"hunter"})
        )

    with pytest.raises(Finding, match=r"Secret default/key: data\.key differs\n") as found:
        exploring(reconciling_with(count))
    assert "apply secrets default/key: data.key\n" in str(found.value)
    assert "aHVudGVy" not in f"{found.value}{found.value.trace}"


def test_an_operator_that_only_ever_fails_does_not_pass():
    async def broken(manager, request):
        raise KeyError("oops")

    with pytest.raises(Finding, match=r"(?s)Without any fault.*KeyError: 'oops'\) keeps failing"):
        exploring(reconciling_with(broken))


def test_an_invariant_is_checked_at_each_write_and_its_message_is_shown():
    async def switch(manager, request):
        await manager.client.apply(ConfigMap(metadata=named("new")))
        await manager.client.delete(ConfigMap(metadata=named("old")), missing_ok=True)

    async def scenario(cluster):
        await cluster.client.create(ConfigMap(metadata=named("old")))
        await one_poster(cluster)

    def one_at_a_time(state):
        assert not (state.find(ConfigMap, "new", namespace="default") and state.list(ConfigMap)[1:]), "two!"

    with pytest.raises(
        Finding, match=r"(?s)one_at_a_time is broken\n  two!.*apply configmaps default/new\n\n"
    ):
        exploring(reconciling_with(switch), scenario, invariants=[one_at_a_time])


def test_a_failed_assertion_of_the_scenario_is_a_finding_with_its_cause():
    async def once(manager, request):
        with contextlib.suppress(ApiError):
            await manager.client.apply(ConfigMap(metadata=named("sale")))

    with pytest.raises(Finding, match="With fail@write:1, the run ends in AssertionError") as found:
        exploring(reconciling_with(once), one_printed_poster)
    assert isinstance(found.value.__cause__, AssertionError)


def test_a_scenario_that_waits_for_ever_is_a_finding():
    with pytest.raises(Finding, match="the scenario never ends"):
        exploring(print_posters, lambda cluster: asyncio.Event().wait())


def test_after_a_crash_the_new_manager_waits_out_the_lease():
    options = {"leader_election": LeaderElection(name="posters", namespace="default")}
    assert exploring(print_posters, one_printed_poster, manager_options=options).fault_points


def test_a_second_cluster_takes_part():
    workload = OutsideCluster("workload")

    def copying(errors):
        async def copy(manager, request):
            with contextlib.suppress(errors):
                await Client(workload.transport).patch(
                    ConfigMap(metadata=named("copy")), MergePatch({"data": {"a": "b"}})
                )

        return reconciling_with(copy)

    async def scenario(cluster):
        await workload.client.create(ConfigMap(metadata=named("copy")))
        await one_poster(cluster)
        assert len(workload.state.list(ConfigMap)) == 1

    assert "conflict@write:1" in exploring(copying(()), scenario, outside=[workload]).fault_points
    with pytest.raises(Finding, match="workload/ConfigMap default/copy: data is absent"):
        exploring(copying(ApiError), scenario, outside=[workload])


def test_a_failed_read_of_an_outside_system_raises_its_own_error():
    class Catalogue:
        async def describe_text(self):
            return "text"

    catalogue = OutsideSystem(Catalogue, state=lambda fake: None, reads=["describe_*"], error=KeyError)

    async def take_failure_for_absence(manager, request):
        try:
            text = await catalogue.client.describe_text()
        except KeyError:
            text = "none"
        await manager.client.apply(ConfigMap(metadata=named("sale"), data={"text": text}))

    with pytest.raises(Finding) as found:
        exploring(reconciling_with(take_failure_for_absence), outside=[catalogue])
    assert found.value.replay == "fail@read:1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replay": "explode@write:1"}, "is not a fault"),
        ({"replay": "crash@write:99"}, "never reaches crash@write:99"),
        ({"faults": ["crush"]}, "there is no 'crush'"),
        ({"vary": ["specs"]}, "there is no 'specs'"),
        ({"vary": "spec"}, "takes a list"),
        ({"keep": ["Job"]}, "name a kind by its class"),
        ({"replay": "change@Poster/spec.size:1"}, "no such added step"),
        ({"masks": "abc"}, "takes a list"),
    ],
)
def test_a_mistaken_argument_is_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        exploring(print_posters, **options)


async def test_an_async_test_is_told_to_be_synchronous():
    with pytest.raises(RuntimeError, match="not async"):
        exploring(print_posters)


class Machines:
    def __init__(self):
        self.names = []

    def launch(self, name, *, once=False):
        if not (once and name in self.names):
            self.names.append(name)


class BlockingCloud:
    def __init__(self):
        self.machines = Machines()

    def region(self):
        return "north"


async def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


@pytest.mark.parametrize(
    "call", [directly, asyncio.to_thread, lambda function, *a, **k: in_thread(function)(*a, **k)]
)
def test_a_synchronous_fake_has_the_same_fault_points_from_any_thread(call):
    cloud = OutsideSystem(BlockingCloud, state=lambda fake: fake.machines.names, local=["region"])

    def launching(*, once, swallowed=()):
        async def reconcile(manager, request):
            with contextlib.suppress(*swallowed):
                await call(cloud.client.machines.launch, cloud.client.region(), once=once)

        return reconciling_with(reconcile)

    points = exploring(launching(once=True), outside=[cloud]).fault_points
    assert [point for point in points if "write" in point] == [
        "crash@write:1",
        "fail@write:1",
        "lose@write:1",
    ]
    for fault, setup in [
        ("crash", launching(once=False)),
        ("lose", launching(once=False)),
        ("fail", launching(once=True, swallowed=[ConnectionError])),
    ]:
        with pytest.raises(Finding, match=r"cloud.launch\(\)") as found:
            exploring(setup, outside=[cloud], faults=[fault])
        assert found.value.replay == f"{fault}@write:1"


def test_a_write_that_needs_a_webhook_waits_while_the_operator_is_down():
    def setup(manager):
        async def shout(obj, old):
            assert await manager.api_reader.list(Secret) == []
            obj.spec.text = obj.spec.text.upper()

        print_posters(manager)
        WebhookServer.of(manager).default(Poster, shout)

    async def scenario(cluster):
        assert (await one_poster(cluster)).spec.text == "HELLO"

    assert "down@step:1" in exploring(setup, scenario).traces


def test_the_reconcile_id_in_a_published_error_is_masked():
    ids = set()

    def message(manager):
        ids.add(text := public_message(OSError("secret")))
        return {"message": text}

    assert exploring(stamping(message)).fault_points
    assert len(ids) > 1
