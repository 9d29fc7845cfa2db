"""The server as an HTTPS client meets it, with an in-memory cluster behind its Manager."""

import asyncio
import base64
import gzip
import json
import ssl
import subprocess
import tempfile
from datetime import timedelta

import aiohttp
import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit import (
    ConfigError,
    ConflictError,
    Error,
    FieldError,
    Manager,
    Model,
    ObjectMeta,
    Resource,
    SystemClock,
    field,
    model,
    resource,
)
from reconcilekit.api.core.v1 import Pod
from reconcilekit.model import undeclared
from reconcilekit.model.kinds import view_of
from reconcilekit.model.merge_patch import same_json
from reconcilekit.testing.cluster.backends import MemoryBackend
from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from reconcilekit.webhook import Spoke, WebhookServer, current_admission
from reconcilekit.webhook.admission import Defaulting
from tests.support.operator import eventually
from tests.webhook.gadgets import SPOKES, Gadget, GadgetSpec, GadgetV1beta1, never_shrinks, paint

MUTATE, VALIDATE = (f"/{action}-hooks-example-com-v1-gadget" for action in ("mutate", "validate"))


def gadget(**spec):
    return {"apiVersion": "hooks.example.com/v1", "kind": "Gadget", "metadata": {"name": "a"}, "spec": spec}


def review(operation="CREATE", obj=None, old=None, **more):
    request = {"uid": "42", "operation": operation, "object": obj, "oldObject": old, **more}
    return {"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": request}


class Rig:
    def __init__(self, folder):
        self.folder, self.authority = folder, CertificateAuthority()
        backend = MemoryBackend(SystemClock(), name="memory", garbage_collection=False)
        self.manager = Manager(backend, health_probe_bind_address="127.0.0.1:0")
        self.server = WebhookServer.of(self.manager)
        self.server.configure(bind_address="127.0.0.1:0", cert_dir=folder)
        self.authority.issue_server().write(folder, "tls")
        self.tls = ssl.create_default_context(cadata=self.authority.certificate.decode())

    async def post(self, path, body, content_type="application/json", **headers):
        url, data = f"https://127.0.0.1:{self.server.address[1]}{path}", body
        if not isinstance(body, bytes):
            data = json.dumps(body).encode()

        async def chunks():
            yield data

        async with (
            aiohttp.request(
                "POST", url, data=chunks(), headers={"Content-Type": content_type, **headers}, ssl=self.tls
            ) as reply,
        ):
            return reply.status, await reply.text()

    async def ask(self, path, body, **options):
        status, text = await self.post(path, body, **options)
        assert status == 200
        return json.loads(text)["response"]

    def metric(self, name, **labels):
        return self.manager.registry.get_sample_value(name, labels)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


async def test_a_review_is_echoed_and_an_unchanged_object_gets_no_patch(rig):
    rig.server.default(Gadget, paint)
    async with rig.manager.running():
        _, text = await rig.post(MUTATE, review(obj=gadget(color="red")))
    assert json.loads(text) == {
        "apiVersion": "admission.k8s.io/v1beta1",
        "kind": "AdmissionReview",
        "response": {"uid": "42", "allowed": True, "status": {"code": 200}},
    }
    assert rig.metric("controller_runtime_webhook_requests_total", webhook=MUTATE, code="200") == 1
    assert rig.metric("controller_runtime_webhook_latency_seconds_count", webhook=MUTATE) == 1
    assert rig.metric("controller_runtime_webhook_requests_in_flight", webhook=MUTATE) == 0


async def test_a_chain_of_defaulters_gives_one_patch_that_keeps_unknown_fields(rig):
    async def label(obj, old):
        current_admission().warnings.append("labelled")
        obj.metadata.labels["example.com/color"] = obj.spec.color
        del obj.spec.size
        return obj

    rig.server.default(Gadget, paint, label)
    sent = gadget(size=1, unknown=[1]) | {"other": None}
    async with rig.manager.running():
        answer = await rig.ask(MUTATE, review(obj=sent))
        assert "patch" not in await rig.ask(MUTATE, review("DELETE", old=sent))
    assert (answer["patchType"], answer["warnings"]) == ("JSONPatch", ["labelled"])
    assert jsonpatch.apply_patch(sent, json.loads(base64.b64decode(answer["patch"]))) == sent | {
        "metadata": {"name": "a", "labels": {"example.com/color": "grey"}},
        "spec": {"color": "grey", "unknown": [1]},
    }


@model
class ShelfSpec(Model):
    slots: dict[str, GadgetSpec] = field(factory=dict)


@resource("hooks.example.com/v1")
class Shelf(Resource):
    spec: ShelfSpec


async def test_unknown_fields_survive_in_a_map_and_beside_a_new_one_but_can_be_removed(rig):
    def rebuild(shelf, old):
        shelf.spec = ShelfSpec(slots={"top": GadgetSpec(size=1)})
        undeclared(shelf.spec)["added"] = 1
        del undeclared(shelf)["unwanted"]

    rig.server.default(Shelf, rebuild, path="/shelf")
    sent = gadget(slots={"top": {"unknown": 2}, "gone": {"unknown": 3}}, unknown=4)
    sent |= {"kind": "Shelf", "unwanted": 5}
    async with rig.manager.running():
        answer = await rig.ask("/shelf", review(obj=sent))
    patched = jsonpatch.apply_patch(sent, json.loads(base64.b64decode(answer["patch"])))
    assert patched["spec"] == {"slots": {"top": {"size": 1, "unknown": 2}}, "added": 1, "unknown": 4}
    assert "unwanted" not in patched


DOCUMENTS = st.recursive(
    st.sampled_from([None, True, 1, "a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "~1", "/", ""]), inner),
    max_leaves=6,
)


@given(DOCUMENTS, DOCUMENTS)
async def test_a_patch_leads_from_any_document_to_any_other(old, new):
    def replace(obj, _):
        undeclared(obj)["a"] = {"b": new}

    sent = gadget() | {"a": {"b": old}}
    answer = await Defaulting(view_of(Gadget), [replace])("CREATE", {"object": sent})
    patch = json.loads(base64.b64decode(answer["patch"])) if answer else []
    assert same_json(jsonpatch.apply_patch(sent, patch)["a"], {"b": new})


async def test_validators_get_what_each_operation_has_and_can_read_the_request(rig):
    seen = []

    def note(obj, old=None):
        request = current_admission()
        seen.append(
            (request.operation, obj.spec.size, old and old.spec.size, request.user.username, request.dry_run)
        )

    rig.server.validate(Gadget, note, on_delete=note)
    async with rig.manager.running():
        for one in [
            review("CREATE", gadget(size=1), userInfo={"username": "ann"}, dryRun=True),
            review("UPDATE", gadget(size=2), gadget(size=1)),
            review("DELETE", None, gadget(size=2)),
            review("CONNECT"),
        ]:
            assert (await rig.ask(VALIDATE, one))["allowed"]
    assert seen == [
        ("CREATE", 1, None, "ann", True),
        ("UPDATE", 2, 1, "", False),
        ("DELETE", 2, None, "", False),
    ]
    with pytest.raises(RuntimeError, match="only inside"):
        current_admission()


@pytest.mark.parametrize(
    ("outcome", "code", "message"),
    [
        (ValueError("too big"), 403, "too big"),
        (Error("no quota"), 403, "no quota"),
        (ConflictError("busy"), 409, "busy"),
        ([FieldError("spec.size", "is odd")], 422, "spec.size: is odd"),
        (KeyError("hunter2"), 500, "failed with KeyError;"),
        (False, 500, "failed with TypeError;"),
    ],
)
async def test_the_first_refusal_wins_and_takes_the_warnings_along(rig, outcome, code, message):
    def refuse(obj, old):
        current_admission().warnings.append("careful")
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    rig.server.validate(Gadget, refuse, lambda *_: current_admission().warnings.append("too late"))
    async with rig.manager.running():
        answer = await rig.ask(VALIDATE, review(obj=gadget()))
    assert (answer["allowed"], answer["status"]["code"], answer["warnings"]) == (False, code, ["careful"])
    assert message in answer["status"]["message"]
    assert rig.metric("controller_runtime_webhook_panics_total") == (code == 500)


async def test_malformed_and_oversized_reviews_are_refused_inside_a_review(rig):
    rig.server.validate(Gadget, never_shrinks)
    good = json.dumps(review(obj=gadget())).encode()
    async with rig.manager.running():
        for body, content_type, code, uid in [
            (b"", "application/json", 400, ""),
            (b"{", "application/json", 400, ""),
            (b'{"request": {"uid": "\xff"}}', "application/json", 400, ""),
            (b'{"request": {"a": ' + b"[" * 100_000, "application/json", 400, ""),
            ({"request": None}, "application/json", 400, ""),
            (good, "text/plain", 400, ""),
            (review("EXPLODE"), "application/json", 400, "42"),
            (review("UPDATE", gadget()), "application/json", 400, "42"),
            (review(obj=gadget() | {"kind": "Other"}), "application/json", 400, "42"),
            (review("UPDATE", gadget(size="big"), gadget(size=1)), "application/json", 400, "42"),
            (good.ljust(7 * 2**20), "application/json", 413, ""),
            (good.ljust(7 * 2**20 - 1), "application/json; charset=utf-8", 200, "42"),
        ]:
            answer = await rig.ask(VALIDATE, body, content_type=content_type)
            assert (answer["allowed"], answer["status"]["code"], answer["uid"]) == (code == 200, code, uid)


def conversion(version, *objects):
    return {"request": {"uid": "7", "desiredAPIVersion": f"hooks.example.com/{version}", "objects": objects}}


async def test_conversion_goes_through_the_hub_in_order_and_fails_as_a_whole(rig):
    rig.server.convert(Gadget, *SPOKES)
    beta = {
        "apiVersion": "hooks.example.com/v1beta1",
        "kind": "Gadget",
        "metadata": {"name": "b"},
        "dozens": 1,
    }
    async with rig.manager.running():
        answer = await rig.ask("/convert", conversion("v1alpha1", beta, gadget(size=4)))
        assert (answer["uid"], answer["result"]) == ("7", {"status": "Success"})
        assert [(one["apiVersion"], one["metadata"], one["pairs"]) for one in answer["convertedObjects"]] == [
            ("hooks.example.com/v1alpha1", {"name": "b"}, 6),
            ("hooks.example.com/v1alpha1", {"name": "a"}, 2),
        ]
        for failing in [
            conversion("v9", beta),
            conversion("v1", beta, 3),
            conversion("v1alpha1", beta, gadget()),
        ]:
            answer = await rig.ask("/convert", failing)
            assert (answer["result"]["status"], "convertedObjects" in answer) == ("Failure", False)
            assert answer["result"]["message"]
        assert (await rig.post("/convert", b"{}"))[0] == 400
    assert rig.metric("controller_runtime_conversion_webhook_panics_total") == 1


@pytest.mark.parametrize(
    ("register", "complaint"),
    [
        (lambda server: [server.default(Gadget, paint) for _ in range(2)], "served already"),
        (lambda server: server.default(Gadget, paint, path="no slash"), "not a webhook path"),
        (lambda server: server.validate(Gadget), "one or more functions"),
        (lambda server: server.convert(Gadget), "one Spoke for each"),
        (lambda server: server.convert(GadgetV1beta1, *SPOKES), "one Spoke for each"),
        (
            lambda server: server.convert(GadgetV1beta1, Spoke(Pod, to_hub=id, from_hub=id)),
            "not a version of",
        ),
        (lambda server: [server.convert(Gadget, spoke) for spoke in SPOKES], "has a hub already"),
        (lambda server: server.configure(bind_address="0"), "need an address"),
    ],
)
def test_a_mistake_is_refused_at_registration(register, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        register(WebhookServer.of(Manager()))


async def test_certificates_are_needed_only_with_webhooks(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    unused, used = (
        Manager(MemoryBackend(SystemClock(), name="m", garbage_collection=False)) for _ in range(2)
    )
    assert WebhookServer.of(unused).address == ("", 9443)
    async with unused.running():
        with pytest.raises(RuntimeError, match="before the Manager starts"):
            WebhookServer.of(unused).default(Gadget, paint)
    WebhookServer.of(used).default(Gadget, paint)
    with pytest.raises(ConfigError, match=f"{tmp_path}/k8s-webhook-server/serving-certs/tls.crt"):
        await used.run()


async def test_a_bad_pair_keeps_the_old_certificate_until_a_good_one_comes(rig):
    rig.server.default(Gadget, paint)
    rig.server.configure(reload_interval=timedelta(milliseconds=10))
    authority = CertificateAuthority()
    pair = authority.issue_server()
    async with rig.manager.running():
        (rig.folder / "tls.crt").write_bytes(pair.certificate)
        await eventually(lambda: rig.metric("certwatcher_read_certificate_errors_total"))
        assert (await rig.ask(MUTATE, review(obj=gadget())))["allowed"]
        (rig.folder / "tls.key").write_bytes(pair.key)
        reads = rig.metric("certwatcher_read_certificate_total")
        await eventually(lambda: rig.metric("certwatcher_read_certificate_total") > reads)
        rig.tls = ssl.create_default_context(cadata=authority.certificate.decode())
        assert (await rig.ask(MUTATE, review(obj=gadget())))["allowed"]


async def test_with_a_client_ca_only_its_clients_are_answered(rig):
    (rig.folder / "ca.crt").write_bytes(rig.authority.certificate)
    rig.server.default(Gadget, paint)
    rig.server.configure(client_ca=rig.folder / "ca.crt")
    async with rig.manager.running():
        with pytest.raises(aiohttp.ClientError):
            await rig.post(MUTATE, review(obj=gadget()))
        rig.tls.load_cert_chain(*rig.authority.issue_client("api-server", []).write(rig.folder, "client"))
        assert (await rig.ask(MUTATE, review(obj=gadget())))["allowed"]


async def test_webhooks_are_served_until_the_caches_have_stopped(rig, monkeypatch):
    answers, run_cache = [], rig.manager.cache.run

    async def ask_around_the_cache():
        answers.append(await rig.ask(MUTATE, review(obj=gadget())))
        try:
            await run_cache()
        finally:
            await asyncio.sleep(0.05)
            answers.append(await rig.ask(MUTATE, review(obj=gadget())))

    monkeypatch.setattr(rig.manager.cache, "run", ask_around_the_cache)
    rig.server.default(Gadget, paint)
    async with rig.manager.running():
        url = f"http://127.0.0.1:{rig.manager.health_probe_address[1]}/readyz/webhooks"
        async with aiohttp.request("GET", url) as reply:
            assert reply.status == 200
    assert [answer["allowed"] for answer in answers] == [True, True]


@pytest.mark.parametrize("theirs", [{"annotations": {"theirs": "1"}}, {}])
async def test_a_conversion_can_keep_a_field_in_an_annotation_beside_the_users_own(rig, theirs):
    def downgrade(hub):
        return GadgetV1beta1(metadata=ObjectMeta(name="a", annotations={"color": hub.spec.color}))

    def upgrade(old):
        return Gadget(metadata=old.metadata, spec=GadgetSpec(color=old.metadata.annotations.pop("color")))

    rig.server.convert(Gadget, Spoke(GadgetV1beta1, to_hub=upgrade, from_hub=downgrade))
    sent = gadget(color="red") | {"metadata": {"name": "a", **theirs}}
    async with rig.manager.running():
        (there,) = (await rig.ask("/convert", conversion("v1beta1", sent)))["convertedObjects"]
        (back,) = (await rig.ask("/convert", conversion("v1", there)))["convertedObjects"]
    assert there["metadata"]["annotations"] == {"color": "red", **theirs.get("annotations", {})}
    assert back["metadata"].get("annotations", {}) == theirs.get("annotations", {})
    assert back["spec"] == sent["spec"]


@pytest.mark.parametrize(
    ("path", "error"),
    [
        (VALIDATE, subprocess.TimeoutExpired(["check", "--password=hunter2"], 5)),
        (VALIDATE, ExceptionGroup("hunter2", [OSError("hunter2")])),
        (MUTATE, ValueError("hunter2")),
        ("/convert", ValueError("hunter2")),
    ],
)
async def test_an_unexpected_error_is_published_as_an_id_that_finds_its_log_line(rig, caplog, path, error):
    def fail(*objects):
        raise error

    rig.server.default(Gadget, fail)
    rig.server.validate(Gadget, fail)
    rig.server.convert(Gadget, Spoke(GadgetV1beta1, to_hub=fail, from_hub=fail))
    body = conversion("v1beta1", gadget()) if path == "/convert" else review(obj=gadget())
    body["request"]["uid"] = "id-1234"
    async with rig.manager.running():
        _, text = await rig.post(path, body)
    assert "hunter2" not in text
    assert (
        f"{type(getattr(error, 'exceptions', [error])[0]).__name__}; see the operator's log for id-1234"
        in text
    )
    (line,) = (record for record in caplog.records if record.levelname == "ERROR")
    assert "id-1234" in line.getMessage()
    assert "hunter2" in caplog.text


@model
class Port(Model):
    name: str | None = None
    number: int = 80
    protocol: str | None = None


@resource("hooks.example.com/v1")
class Door(Resource):
    ports: list[Port] = field(factory=list)
    keyed: list[Port] = field(factory=list, list_map_keys=["number"])


def copied(port, **changes):
    return Port(**{"name": port.name, "number": port.number} | changes)


@pytest.mark.parametrize(
    ("key", "rebuild", "kept"),
    [
        ("ports", lambda ports: [copied(port) for port in ports], [0, 1, 2]),
        ("ports", lambda ports: [copied(port, protocol="TCP") for port in reversed(ports)], [2, 1, 0]),
        ("ports", lambda ports: [Port(name="new", number=9), copied(ports[1], number=8)], [None, 1]),
        ("ports", lambda ports: [copied(port, name=f"tcp-{port.name}") for port in ports], [0, 1, 2]),
        ("ports", lambda ports: [copied(ports[0]), *ports], [None, 0, 1, 2]),
        ("keyed", lambda ports: [Port(number=3), Port(number=9), Port(name="b")], [2, None, 0]),
    ],
)
async def test_each_item_of_a_rebuilt_list_keeps_its_own_unknown_fields(rig, key, rebuild, kept):
    rig.server.default(Door, lambda door, old: setattr(door, key, rebuild(getattr(door, key))), path="/door")
    ports = [{"name": "web", "tls": 0}, {"name": "ssh", "number": 22, "tls": 1}, {"number": 3, "tls": 2}]
    sent = gadget() | {"kind": "Door", key: ports}
    async with rig.manager.running():
        answer = await rig.ask("/door", review(obj=sent))
    patched = jsonpatch.apply_patch(sent, json.loads(base64.b64decode(answer["patch"])))
    assert [port.get("tls") for port in patched[key]] == kept


async def test_a_conversion_review_has_limits_that_compression_does_not_get_past(rig):
    rig.server.convert(Gadget, *SPOKES)
    good, zipped = json.dumps(conversion("v1beta1", gadget(size=12))).encode(), {"Content-Encoding": "gzip"}
    async with rig.manager.running():
        assert (await rig.ask("/convert", gzip.compress(good), **zipped))["result"] == {"status": "Success"}
        huge = gzip.compress(good.ljust(128 * 2**20), 1)
        assert await rig.post("/convert", huge, **zipped) == (413, "a review must be smaller than 128 MiB")
        assert (await rig.post("/convert", b'{"request": {"a": ' + b"[" * 100_000))[0] == 400
        answer = await rig.ask("/convert", conversion("v1beta1", gadget(color="a" * 7 * 2**20)))
        assert answer["result"]["message"].endswith("an object is larger than 7 MiB")


async def test_a_conversion_fails_rather_than_store_a_stand_in_for_a_deep_part(rig):
    def downgrade(hub):
        return GadgetV1beta1(metadata=ObjectMeta(annotations={"spec": json.dumps(hub.spec.to_dict())}))

    rig.server.convert(Gadget, Spoke(GadgetV1beta1, to_hub=id, from_hub=downgrade))
    body = json.dumps(conversion("v1beta1", gadget(deep="DEEP"))).replace(
        '"DEEP"', "[" * 20_000 + "]" * 20_000
    )
    async with rig.manager.running():
        assert "not turned into text" in (await rig.ask("/convert", body.encode()))["result"]["message"]


async def test_a_stopping_manager_answers_the_reviews_in_flight(rig):
    asked = asyncio.Event()

    async def slow(obj, old):
        asked.set()
        await asyncio.sleep(2.5)  # Longer than aiohttp itself would wait.

    rig.server.validate(Gadget, slow)
    async with rig.manager.running():
        answer = asyncio.create_task(rig.ask(VALIDATE, review(obj=gadget())))
        await asked.wait()
    assert (await answer)["allowed"]


async def test_a_stopping_manager_does_not_wait_for_a_review_whose_caller_has_left(rig):
    asked, ended = asyncio.Event(), []

    async def hang(obj, old):
        asked.set()
        try:
            await asyncio.Future()
        finally:
            ended.append(True)

    rig.server.validate(Gadget, hang)
    async with rig.manager.running():
        caller = asyncio.create_task(rig.ask(VALIDATE, review(obj=gadget())))
        await asked.wait()
        asyncio.get_running_loop().call_later(0.2, caller.cancel)
    assert ended
    assert caller.cancelled()
