"""The state machine, on the in-memory cluster."""

import json
from datetime import timedelta

import pytest

from reconcilekit import ForbiddenError, MergePatch, ObjectKey, Request, Result
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.maintenance import (
    DEFAULT_HANDLERS,
    ConfigFile,
    Data,
    NodeInfoCache,
    NodeReconciler,
    PluginError,
    ReconcileParameters,
    RetryError,
    handle_node,
    load_config,
)
from tests.controllers.maintenance.passes import CHECKS, alone, entry, events, one_pass, profile, sample
from tests.controllers.maintenance.world import (
    DATA,
    INTERVAL,
    MAINTAINED,
    NEVER,
    OPERATIONAL,
    PROFILE,
    REQUIRED,
    STATE,
    data_of,
    document,
    go,
    instance,
    labels_of,
    node,
    node_writes,
    notifier,
    relabel,
    run,
)


async def test_a_plain_node_gets_the_default_profile_in_one_write_and_then_costs_nothing(cluster):
    await run(cluster, document(), node())
    stored = await cluster.client.get(Node, "n")
    assert stored.metadata.labels == {STATE: "operational"}
    assert stored.metadata.annotations[DATA] == (
        '{"Profiles":{"default":{"Transition":"2030-01-01T00:00:00Z","Current":"operational",'
        '"Previous":"operational"}},"Notifications":{}}'
    )
    assert len(node_writes(cluster)) == 1
    cluster.calls.clear()
    await cluster.advance(3 * INTERVAL)
    assert [call for call in cluster.calls if call.verb != "watch"] == []


async def test_entries_follow_the_label_and_a_name_that_the_file_lacks_is_inactive(cluster, spies):
    subject = node(profile="dropped--kept", state=MAINTAINED)
    subject.metadata.labels[PROFILE] = "kept--unknown--p"
    await run(cluster, spies.config(profile(enter="act")), subject)
    states = {name: one.current for name, one in (await data_of(cluster)).profiles.items()}
    assert states == {"kept": MAINTAINED, "p": OPERATIONAL}
    assert (await labels_of(cluster))[STATE] == OPERATIONAL
    assert spies.calls == []


async def test_a_pass_takes_one_step_and_the_next_enters_the_state(cluster, spies):
    required = {"enter": "act", "notify": "tell", "transitions": [go("passes", MAINTAINED)]}
    reconciler = alone(cluster, spies.config(profile("p", go("a", REQUIRED, "set_x"), required=required)))
    stored = await one_pass(cluster, reconciler, node("n", {"a": ""}, profile="p--p"))
    assert (entry(stored), stored.metadata.labels["x"], spies.take()) == ((OPERATIONAL, REQUIRED), "set", [])
    await cluster.advance(INTERVAL)
    assert entry(await one_pass(cluster, reconciler)) == (REQUIRED, MAINTAINED)
    assert spies.take() == ["act", "tell", "passes", "won passes"]
    assert (await data_of(cluster)).profiles["p"].transition == cluster.clock.now()
    assert entry(await one_pass(cluster, reconciler)) == (MAINTAINED, MAINTAINED)


async def test_every_check_runs_once_and_the_winner_gives_the_triggers(cluster, spies):
    transitions = [
        go("fails && passes && fails", REQUIRED, "set_x"),
        go("passes_too || fails", REQUIRED, "set_y"),
        go("passes", MAINTAINED),
    ]
    stored = await one_pass(
        cluster, alone(cluster, spies.config(profile("p", *transitions))), node(profile="p")
    )
    assert spies.calls == ["fails", "passes", "passes_too", "fails", "passes", "won passes_too", "won fails"]
    assert stored.metadata.labels == {PROFILE: "p", STATE: REQUIRED, "y": "set"}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a || b && c", True),
        ("(a || b) && c", False),
        ("!a || !b", True),
        ("!(a || b)", False),
        ("!!a", True),
    ],
)
async def test_not_binds_tighter_than_and_and_that_than_or(cluster, spies, text, holds):
    reconciler = alone(cluster, spies.config(profile("p", go(text, REQUIRED))))
    stored = await one_pass(cluster, reconciler, node("n", {"a": ""}, profile="p"))
    assert (stored.metadata.labels[STATE] == REQUIRED) is holds


async def test_a_winner_that_names_the_present_state_holds_the_node_there(cluster, spies):
    config = spies.config(profile("p", go("passes", OPERATIONAL, "act"), go("a", REQUIRED)))
    stored = await one_pass(cluster, alone(cluster, config), node("n", {"a": ""}, profile="p"))
    assert (entry(stored), spies.calls) == ((OPERATIONAL, OPERATIONAL), ["passes", "won passes"])


async def test_only_one_profile_is_in_maintenance_and_later_ones_see_earlier_edits(cluster, spies):
    first = profile("z", go("a", MAINTAINED, "set_b"), maintained={"transitions": [go("!a", OPERATIONAL)]})
    reconciler = alone(
        cluster, spies.config(first, profile("p", go("b", MAINTAINED)), profile("q", go("b", REQUIRED)))
    )
    stored = await one_pass(cluster, reconciler, node("n", {"a": ""}, profile="z--p--q"))
    assert [entry(stored, name)[1] for name in "zpq"] == [MAINTAINED, OPERATIONAL, REQUIRED]
    assert stored.metadata.labels[STATE] == MAINTAINED
    [blocked] = json.loads(reconciler.node_info_cache.json())[0]["profiles"][1]["applied"]["transitions"]
    assert (blocked["passed"], blocked["chain"]["passed"]) == (False, True)
    assert entry(await one_pass(cluster, reconciler))[1] == OPERATIONAL
    await relabel(cluster, a=None)
    assert (await one_pass(cluster, reconciler)).metadata.labels[STATE] == REQUIRED
    assert entry(await one_pass(cluster, reconciler))[1] == MAINTAINED


@pytest.mark.parametrize(("culprit", "step"), [("tell", "notify"), ("fails", "check"), ("act", "trigger")])
async def test_a_failure_writes_nothing_and_is_tried_again_at_the_interval(cluster, spies, culprit, step):
    spies.faults[culprit] = KeyError("broken")
    failing = profile(
        required={"notify": "tell", "transitions": [go("fails || passes", MAINTAINED, "set_x && act")]}
    )
    config = spies.config(failing, profile("q", required={"transitions": [go("passes_too", OPERATIONAL)]}))
    manager = await run(cluster, config, node(profile="p--q", state=REQUIRED, since=cluster.clock.now()))
    assert "passes_too" in spies.calls
    [event] = await events(cluster, "ChangeMaintenanceStateFailed")
    assert (event.type, event.action, event.reporting_controller) == (
        "Normal",
        "ChangeMaintenanceState",
        "maintenance",
    )
    assert event.note == f"The {step} step of profile p did not succeed, so it stays maintenance-required"
    await cluster.advance(3 * INTERVAL)
    assert (spies.calls.count(culprit), sample(manager, "transition_failure_count", profile="p")) == (4, 4)
    assert spies.calls.count("tell") == (4 if culprit == "tell" else 1)
    assert node_writes(cluster) == await events(cluster, "ChangedMaintenanceState") == []
    spies.faults.clear()
    await cluster.advance(INTERVAL)
    assert (await labels_of(cluster))[STATE] == MAINTAINED
    assert (await data_of(cluster)).notifications["tell"] > NEVER


async def test_an_unfinished_enter_chain_is_silent_keeps_its_edits_and_holds_up_the_rest(cluster, spies):
    spies.faults["act"] = RetryError("later")
    required = {"enter": "set_x && act && set_y", "notify": "tell", "transitions": [go("passes", MAINTAINED)]}
    await run(
        cluster,
        spies.config(profile("p", go("a", REQUIRED), required=required)),
        node("n", {"a": ""}, profile="p"),
    )
    stored = await cluster.client.get(Node, "n")
    assert (entry(stored), stored.metadata.labels.keys() & {"x", "y"}) == ((OPERATIONAL, REQUIRED), {"x"})
    assert set(spies.calls) == {"act"}
    assert await events(cluster, "ChangeMaintenanceStateFailed") == []
    spies.faults.clear()
    await cluster.advance(INTERVAL)
    assert (await labels_of(cluster)).items() >= {(STATE, MAINTAINED), ("y", "set")}
    notes = sorted(one.note for one in await events(cluster, "ChangedMaintenanceState"))
    assert notes == [f"The Node is now {state} in profile p" for state in (MAINTAINED, REQUIRED)]


async def test_an_unfinished_transition_is_reported_and_its_message_is_not_sent_again(cluster, spies):
    spies.faults["act"] = RetryError("later")
    required = {"notify": "tell", "transitions": [go("a", MAINTAINED, "set_x && act")]}
    await run(
        cluster,
        spies.config(profile("p", go("a", REQUIRED), required=required)),
        node("n", {"a": ""}, profile="p"),
    )
    await cluster.advance(5 * INTERVAL)
    stored = await cluster.client.get(Node, "n")
    assert (entry(stored), stored.metadata.labels["x"]) == ((OPERATIONAL, REQUIRED), "set")
    assert spies.calls.count("tell") == 1
    assert await events(cluster, "ChangeMaintenanceStateFailed")
    spies.faults.clear()
    await relabel(cluster, a=None)
    assert (await labels_of(cluster))[STATE] == REQUIRED
    await cluster.advance(timedelta(hours=1))
    assert spies.calls.count("tell") == 2


async def test_a_notifier_that_is_not_due_gets_an_entry_that_stays(cluster, spies):
    await run(cluster, spies.config(profile(notify="tell")), node(profile="p"))
    await relabel(cluster, **{PROFILE: None})
    assert ((await data_of(cluster)).notifications, spies.calls) == ({"tell": NEVER}, [])


async def test_a_transition_is_announced_only_once_it_is_written(cluster, spies):
    def refuse(call):
        if call.is_write and call.resource == "nodes":
            raise ForbiddenError("no")

    with cluster.intercept(refuse):
        await run(cluster, spies.config(profile("p", go("passes", REQUIRED))), node(profile="p"))
        assert await events(cluster, "ChangedMaintenanceState") == []
    await cluster.advance(INTERVAL)
    assert len(await events(cluster, "ChangedMaintenanceState")) == 1


@pytest.mark.parametrize("text", ["{", '{"Extra":1}', '{"Profiles":{"p":{"Current":"resting"}}}'])
async def test_an_annotation_that_cannot_be_read_is_left_alone(cluster, spies, caplog, text):
    await run(
        cluster,
        spies.config(profile("p", go("passes", REQUIRED))),
        node(profile="p", annotations={DATA: text}),
    )
    assert node_writes(cluster) == spies.calls == []
    assert DATA in caplog.text


async def test_a_maintenance_that_the_old_controller_began_is_finished(cluster, spies):
    old = '{"LastTransition":"2022-01-01T00:00:00Z","ProfileStates":{"p":"in-maintenance"}}'
    maintained = {"enter": "act", "transitions": [go("a", OPERATIONAL)]}
    await run(
        cluster, spies.config(profile(maintained=maintained)), node(profile="p", annotations={DATA: old})
    )
    stored = await cluster.client.get(Node, "n")
    assert stored.metadata.annotations[DATA].startswith(
        '{"Profiles":{"p":{"Transition":"2022-01-01T00:00:00Z"'
    )
    await relabel(cluster, a="")
    assert ((await labels_of(cluster))[STATE], spies.calls) == (OPERATIONAL, [])


async def test_a_finalizer_that_is_added_during_the_pass_survives(cluster, spies):
    async def interfere(call):
        if call.verb == "patch" and call.resource == "nodes":
            subject = await cluster.client.get(Node, "n")
            if not subject.metadata.finalizers:
                await cluster.client.patch(subject, MergePatch({"metadata": {"finalizers": ["x.io/other"]}}))

    with cluster.intercept(interfere):
        await run(cluster, spies.config(profile("p", go("passes", REQUIRED, "hold"))), node(profile="p"))
    assert (await cluster.client.get(Node, "n")).metadata.finalizers == ["x.io/other", "x.io/hold"]


async def test_the_file_is_followed_through_a_broken_edit_and_a_new_link(cluster, tmp_path, caplog):
    link = tmp_path / "config.yaml"

    def publish(name, text):
        (tmp_path / name).write_text(text)
        link.unlink(missing_ok=True)
        link.symlink_to(name)

    publish("first", json.dumps(document(profile())))
    await run(cluster, ConfigFile(link), node("n", {"a": ""}, profile="p"))
    cluster.calls.clear()
    publish("broken", "intervals: [")
    await cluster.client.create(node("new"))
    await cluster.advance(5 * INTERVAL)
    assert node_writes(cluster) == []
    assert caplog.text.count("no Node is touched") == 1
    publish("second", json.dumps(document(profile("p", go("a", REQUIRED)), check=CHECKS)))
    await cluster.advance(INTERVAL)
    assert [(await labels_of(cluster, name))[STATE] for name in ("n", "new")] == [REQUIRED, OPERATIONAL]


async def test_the_info_cache_quotes_no_foreign_exception(cluster, spies):
    spies.faults["fails"] = OSError("curl -u me:hunter2 failed")
    reconciler = alone(cluster, spies.config(profile("p", go("fails", REQUIRED))))
    await one_pass(cluster, reconciler, node(profile="p"))
    shown = reconciler.node_info_cache.json()
    assert (shown.count(b"OSError; see the operator's log"), b"hunter2" in shown) == (3, False)


async def test_the_info_cache_explains_the_last_pass_even_a_failed_one(cluster, spies):
    spies.faults["fails"] = PluginError("down")
    config = spies.config(
        profile("p", go("passes || fails", REQUIRED)), dashboard={"labelFilter": ["a", "absent"]}
    )
    cache = NodeInfoCache()
    reconciler = NodeReconciler(cluster.client, config, node_info_cache=cache, clock=cluster.clock)
    await one_pass(cluster, reconciler, node("n", {"a": "1"}, profile="p"))
    checks = {
        "passes": {"id": "spy", "passed": True, "info": {"seen": {"namespace": "", "name": "n"}}},
        "fails": {"id": "spy", "passed": False, "info": {"error": "down"}},
    }
    chain = {"passed": False, "expression": "passes || fails", "info": checks}
    transition = {"passed": False, "target": "maintenance-required", "error": "fails: down", "chain": chain}
    applied = {"next": "operational", "error": "down", "transitions": [transition]}
    profiles = [{"name": "p", "state": "operational", "applied": applied}]
    assert json.loads(cache.json()) == [
        {"node": "n", "updated": "2030-01-01T00:00:00Z", "labels": {"a": "1"}, "profiles": profiles}
    ]
    await cluster.client.delete(node())
    assert await reconciler.reconcile(Request(ObjectKey(name="n"))) == Result()
    assert cache.json() == b"[]"


async def test_details_are_logged_for_a_node_that_asks(cluster, spies, caplog):
    caplog.set_level("INFO")
    await run(cluster, spies.config(profile("p", go("a", REQUIRED), notify="tell")), node(profile="p"))
    assert "decided" not in caplog.text
    await relabel(cluster, **{"cloud.sap/maintenance-log-details": "true"})
    assert "check decided" in caplog.text
    assert "schedule decided" in caplog.text


async def test_handlers_run_alone_and_a_subclass_can_add_one(cluster, spies):
    config, data = spies.config(profile("p", go("passes", REQUIRED))), Data()
    params = ReconcileParameters(client=cluster.client, config=config, node=node(profile="p"))
    await handle_node(params, data)
    assert (data.profiles["p"].current, params.node.metadata.labels[STATE]) == (REQUIRED, REQUIRED)

    async def mirror(params, data):
        params.node.metadata.labels["mirror"] = params.node.metadata.labels[STATE]

    class Mirroring(NodeReconciler):
        handlers = (*DEFAULT_HANDLERS, mirror)

    stored = await one_pass(cluster, Mirroring(cluster.client, config), node(profile="p"))
    assert stored.metadata.labels["mirror"] == REQUIRED


async def test_substituted_names_and_values_work_like_written_ones(cluster, spies):
    env = {"P": "p", "A": "a", "TRUE": "true", "TYPE": "hasLabel", "NEXT": "maintenance-required"}
    source = document(
        profile("${P}", go("${A}", "${NEXT}", "${A}"), notify="${A}"),
        check=[instance("${TYPE}", "${A}", key="${A}")],
        trigger=[instance("alterAnnotation", "${A}", key="${P}", value="${TRUE}")],
        notify=[notifier("spy", "${A}", name="tell")],
        dashboard={"labelFilter": "${A}"},
    )
    reconciler = alone(cluster, load_config(source, registry=spies.registry, env=env))
    stored = await one_pass(cluster, reconciler, node("n", {"a": "1"}, profile="p"))
    assert (entry(stored), stored.metadata.annotations["p"]) == ((OPERATIONAL, REQUIRED), "true")
    assert json.loads(reconciler.node_info_cache.json())[0]["labels"] == {"a": "1"}
