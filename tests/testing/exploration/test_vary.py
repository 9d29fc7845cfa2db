"""What `vary`, hangs and outages must find, and what they must not take for a bug."""

import asyncio
import os
import pty
import secrets
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given, settings

from examples.database_operator import Database, DatabaseSpec
from reconcilekit import MergePatch, ObjectReconciler, Result
from reconcilekit.api.apps.v1 import StatefulSet
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import Finding, OutsideSystem, explore
from reconcilekit.testing.exploration.spec_values import changes_of
from reconcilekit.testing.memory.schema import violations
from reconcilekit.testing.strategies import instances
from tests.testing.exploration.known_bugs import Db, child, create, edit, is_ready, lifecycle, stateful_set
from tests.testing.samples import Poster, named, poster, print_posters


def operating(function, *owned, **options):
    """A `setup` whose reconciler is `function(client, db)`."""

    def setup(manager):
        class Reconciler(ObjectReconciler[Db]):
            async def reconcile(self, db):
                return await function(self.client, db)

        builder = manager.controller(Db)
        for kind in owned:
            builder.owns(kind)
        builder.complete(Reconciler(manager.client), **options)

    return setup


def varying(setup, scenario, *vary, **options):
    return explore(setup, scenario, kinds=[Db], vary=vary, **{"faults": [], "combinations": 0} | options)


async def ensure(client, obj):
    return await client.find(type(obj), obj.key) or await client.create(obj)


def password(db):
    return child(Secret, db, stringData={"password": secrets.token_hex(8)})


def test_a_generated_password_is_masked_and_that_is_said(capsys):
    async def once(client, db):
        await ensure(client, password(db))

    exploration = varying(operating(once, Secret), create, "children", faults=["crash", "down"])
    assert exploration.masked == ("Secret default/main: data.password",)
    assert "since it is random: Secret default/main: data.password" in capsys.readouterr().out


def test_a_password_that_is_made_twice_is_a_finding():
    async def always(client, db):
        await client.apply(password(db))

    with pytest.raises(Finding, match=r"data\.password is generated 2 times, and 1 in the clean run"):
        varying(operating(always), create, faults=["down"])


class Vault:
    def __init__(self):
        self.values = {}

    async def put_if_absent(self, name, value):
        self.values.setdefault(name, value)


vault = OutsideSystem(Vault, state=lambda fake: fake.values, name="vault")


def test_a_password_must_stay_the_same_in_both_its_places():
    async def outside_first(client, db):
        if await client.find(Secret, db.key) is None:
            secret = password(db)
            await vault.client.put_if_absent("main", secret.string_data["password"])
            await client.create(secret)

    with pytest.raises(Finding, match=r"data\.password no longer equals vault: main"):
        varying(operating(outside_first), create, faults=["crash"], outside=[vault])


@pytest.mark.parametrize("timeout", [None, timedelta(minutes=1)])
def test_a_hang_lasts_until_the_reconcile_is_cancelled(timeout):
    def guarding(caught):
        def setup(manager):
            busy = set()

            async def reconcile(client, db):
                if db.key not in busy:
                    busy.add(db.key)
                    try:
                        await vault.client.put_if_absent("main", "a")
                    except caught:
                        busy.remove(db.key)
                        raise

            operating(reconcile)(manager)

        options = {"reconcile_timeout": timeout}
        return varying(setup, create, faults=["hang"], outside=[vault], manager_options=options)

    assert guarding(BaseException).fault_points == ("hang@vault.put_if_absent:1",)
    if timeout:
        with pytest.raises(Finding, match=r"vault\.put_if_absent\(\) hangs"):
            guarding(Exception)


def test_an_operator_must_outlast_an_outage():
    async def patient(client, db):
        await vault.client.put_if_absent("main", "a")

    async def five_tries(client, db):
        for _ in range(5):
            with suppress(ConnectionError):
                return await patient(client, db)
            await asyncio.sleep(10)
        return None

    async def scenario(cluster):
        await create(cluster)
        assert vault.fake.values

    assert varying(operating(patient), scenario, faults=["outage"], outside=[vault]).fault_points
    with pytest.raises(Finding, match=r"With outage@vault\.put_if_absent:1"):
        varying(operating(five_tries), create, faults=["fail", "outage"], outside=[vault])


def test_a_swap_of_free_slots_names_the_way_out():
    async def take_a_slot(client, db):
        if db.status.replicas is None:
            db.status.replicas = sum(other.status.replicas is not None for other in await client.list(Db))
            await client.patch_status(db)

    async def scenario(cluster):
        for name in "ab":
            await cluster.client.create(Db(metadata=named(name)))

    with pytest.raises(Finding, match=r'ignore=\["status.replicas"\]'):
        varying(operating(take_a_slot), scenario, faults=["fail"])
    assert varying(operating(take_a_slot), scenario, faults=["fail"], ignore=["status.replicas"]).fault_points


def test_a_race_is_not_blamed_on_a_crash_and_shows_both_timelines():
    def setup(manager):
        def signing(name):
            async def reconcile(request):
                await manager.client.apply(ConfigMap(metadata=named("page"), data={"by": name}), force=True)

            return reconcile

        for name in ("first", "second"):
            manager.controller(Db, name=name).complete(signing(name))

    with pytest.raises(Finding) as found:
        varying(setup, create, replay="fail@write:1")
    assert found.value.replay == "delay@write:1"
    assert "Timeline in the clean run:" in str(found.value)
    assert '[first default/main] apply configmaps default/page: data.by = "first"' in str(found.value)


async def run_servers(client, db):
    servers = await client.apply(stateful_set(db), force=True)
    db.status.phase = "Running" if is_ready(servers) else "Starting"
    await client.patch_status(db)


def test_a_write_that_changes_nothing_is_marked():
    trace = varying(operating(run_servers, StatefulSet), create).traces[""]
    assert any(line.endswith("apply statefulsets default/main: no change") for line in trace)


def test_a_hurried_scenario_that_misses_its_cue_proves_nothing():
    async def scenario(cluster):
        db = await cluster.client.create(Db(metadata=named("main")))
        for image in ("db:2", "db:3"):
            await cluster.settle()
            servers = await cluster.client.get(StatefulSet, db.key)
            status = {"observedGeneration": servers.metadata.generation}
            await cluster.client.patch_status(servers, MergePatch({"status": status}))
            await cluster.settle()
            await cluster.client.patch(db, MergePatch({"spec": {"image": image}}))

    assert "hurry@settle:3" in varying(operating(run_servers, StatefulSet), scenario, "timing").traces


def test_what_a_deleted_object_retains_outside_need_not_exist_after_a_hurry():
    async def scenario(cluster):
        await create(cluster)
        await cluster.client.delete(await cluster.client.get(Db, "main", namespace="default"))

    setup = operating(lambda client, db: vault.client.put_if_absent("main", "a"))
    assert "hurry@settle:1" in varying(setup, scenario, "timing", outside=[vault]).traces


def test_an_operator_that_rolls_out_in_stages_or_polls_is_given_a_kubelet_and_time():
    async def staged(client, db):
        if is_ready(await client.apply(stateful_set(db), force=True)):
            await client.apply(child(ConfigMap, db, data={"serving": db.spec.image}), force=True)
        return Result(requeue_after=timedelta(seconds=40))

    keep = ["spec.extraLabels", "spec.nodeSelector", "spec.tlsSecret", "spec.exporter", "spec.replicas"]
    exploration = varying(operating(staged), create, "spec", "children", keep=keep)
    assert (len(exploration.variations), exploration.unvaried) == (6, ())


def test_a_spec_that_names_a_missing_object_need_not_equal_a_fresh_one():
    async def needing(client, db):
        if db.spec.tls_secret is None or await client.find(Secret, db.spec.tls_secret, namespace="default"):
            await client.apply(stateful_set(db), force=True)

    assert varying(
        operating(needing), create, "spec", keep=["spec.extraLabels", "spec.nodeSelector"]
    ).variations


def test_what_is_kept_is_neither_changed_nor_harmed():
    async def never_again(client, db):
        await ensure(client, child(ConfigMap, db, data={"image": db.spec.image}))

    exploration = varying(operating(never_again), lifecycle, "spec", "children", keep=["spec", ConfigMap])
    assert exploration.variations == ()


def test_a_scenario_that_asserts_on_a_field_or_deletes_its_object_still_has_it_varied():
    async def only_at_first(client, db):
        await ensure(client, child(ConfigMap, db, data={"image": db.spec.image}))

    async def scenario(cluster):
        await create(cluster)
        assert (await cluster.client.get(ConfigMap, "main", namespace="default")).data == {"image": "db:1"}
        await edit(cluster, replicas=1)
        await cluster.client.delete(await cluster.client.get(Db, "main", namespace="default"))

    with pytest.raises(Finding, match=r'data\.image is "db:1", and "db:2" if it is created so'):
        varying(operating(only_at_first), scenario, "spec")


def test_a_reconcile_id_in_a_condition_is_no_difference():
    class Failing(ObjectReconciler[Database]):
        condition = "Ready"

        async def reconcile(self, db):
            if db.spec.replicas != 1:
                raise OSError("not published")

    async def scenario(cluster):
        db = await cluster.client.create(Database(metadata=named("shop"), spec=DatabaseSpec(replicas=2)))
        await cluster.settle()
        assert "log for" in (await cluster.client.get(Database, db.key)).status.conditions[0].message
        await cluster.client.patch(db, MergePatch({"spec": {"replicas": 1}}))

    def setup(manager):
        manager.controller(Database).complete(Failing(manager.client))

    exploration = explore(
        setup, scenario, kinds=[Database], vary=["timing", "copies"], faults=["crash"], combinations=0
    )
    assert exploration.masked == ()


@settings(max_examples=25)
@given(instances(DatabaseSpec))
def test_each_change_of_a_spec_is_valid_and_a_change(spec):
    schema = crd_from_model(Database)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][
        "spec"
    ]
    changes = list(changes_of(spec.to_dict(), schema, ("spec",), []))
    assert {change.path[1] for change in changes} == {"image", "replicas", "settings", "backup"}
    assert ("spec", "backup", "schedule") in {change.path for change in changes}
    for change in changes:
        assert change.start != change.value
        assert not [*violations(change.start, schema), *violations(change.value, schema)]


def test_a_child_that_comes_back_with_a_new_value_is_reported_with_the_remedy():
    issued = OutsideSystem(list, state=lambda fake: {})

    async def reconcile(client, db):
        if not await client.find(ConfigMap, db.key):
            issued.fake.append(db.key)
            await client.create(child(ConfigMap, db, data={"key": f"key-{len(issued.fake)}"}))

    with pytest.raises(Finding, match=r"(?s)does not come back as it was.*`masks`"):
        varying(operating(reconcile, ConfigMap), create, "children", outside=[issued])


def test_everything_is_tried_on_an_ordinary_operator():
    exploration = explore(
        print_posters, lambda cluster: cluster.client.create(poster()), kinds=[Poster], vary="all", faults=[]
    )
    assert " ".join(exploration.variations) == (
        "delay@write:1 delete@ConfigMap/default/sale:1 edit@ConfigMap/default/sale:1 change@Poster/spec.text:1 "
        "change@new/Poster/spec.text:1 copy@objects:1 copy@objects:2"
    )


def test_progress_shows_on_a_terminal_through_pytests_capture(tmp_path):
    (tmp_path / "test_slow.py").write_text(
        "from reconcilekit.testing import explore, progress\n"
        "def test_it():\n"
        "    progress._PATIENCE = 0\n"
        "    explore(lambda manager: None, lambda cluster: cluster.settle(), combinations=0)\n"
    )
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, stdout=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b" exploring 1/3\b" in shown.read(65536)
