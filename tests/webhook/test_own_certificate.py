"""The operator is installed from its manifests, and runs under their ServiceAccount on the real API server."""

import asyncio
import base64
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import aiohttp
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit import (
    ApiError,
    Client,
    Config,
    ConfigError,
    ForbiddenError,
    GroupVersionKind,
    MergePatch,
    ObjectMeta,
    Operator,
    Unstructured,
)
from reconcilekit.api.core.v1 import Namespace, Secret
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.keyring import Keyring
from tests.support.operator import eventually
from tests.webhook.gadgets import SPOKES, Gadget, GadgetSpec, GadgetV1beta1, never_shrinks, paint

VALIDATING = GroupVersionKind("admissionregistration.k8s.io", "v1", "ValidatingWebhookConfiguration")
NOW, YEAR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=365)


async def idle(request):
    pass


def setup(manager):
    manager.controller(Gadget).complete(idle)
    server = WebhookServer.of(manager)
    server.configure(reload_interval=timedelta(seconds=0.3))
    server.default(Gadget, paint)
    server.validate(Gadget, never_shrinks)
    server.convert(Gadget, *SPOKES)


operator = Operator(setup, name="gadgets", groups=["hooks.example.com"])


class ShiftedClock:
    """It all but stands still, so the overlap of two certificates ends only when the test shifts it."""

    def __init__(self):
        self.start, self.shift = datetime.now(UTC), timedelta()

    def now(self):
        return self.start + (datetime.now(UTC) - self.start) / 1000 + self.shift


def on_loopback(value, port):
    """There are no Pods, so the Service becomes a name for this machine."""
    if isinstance(value, list):
        return [on_loopback(each, port) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "Service":
        return value | {"spec": {"type": "ExternalName", "externalName": "localhost"}}
    return {
        key: each | {"port": port} if key == "service" else on_loopback(each, port)
        for key, each in value.items()
    }


@pytest.fixture
async def installed(control_plane, client, namespace, port):
    words = [
        "manifests",
        f"{__file__}:operator",
        "--image=i",
        f"--namespace={namespace}",
        "--own-certificate",
    ]
    done = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "reconcilekit.cli", *words, stdout=subprocess.PIPE
    )
    documents = on_loopback(list(yaml.safe_load_all((await done.communicate())[0])), port)
    (deployment,) = (one for one in documents if one["kind"] == "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    assert [volume["name"] for volume in pod["volumes"]] == ["tmp"]
    flags = [flag for flag in pod["containers"][0]["args"] if "bind-address" not in flag]
    flags += [f"--leader-election-namespace={namespace}"]
    config = Config(kubeconfig=control_plane.add_user(f"system:serviceaccount:{namespace}:gadgets"))
    clock = ShiftedClock()

    async def start(port):
        manager = operator.new_manager(
            [*flags, f"--webhook-bind-address=127.0.0.1:{port}"], connection=config, clock=clock
        )
        await operator.set_up(manager)
        return await stack.enter_async_context(manager.running())

    async with AsyncExitStack() as stack:
        for document in documents:
            if document["kind"] == "CustomResourceDefinition":
                control_plane.install(document)
                obj = await client.get(Unstructured.from_dict(document).gvk, document["metadata"]["name"])
                stack.push_async_callback(
                    client.patch,
                    obj,
                    MergePatch({"spec": {"conversion": {"strategy": "None", "webhook": None}}}),
                )
            else:
                stack.push_async_callback(
                    client.delete, await client.create(Unstructured.from_dict(document))
                )
        async with Client(config) as account:

            async def is_authorized():
                with suppress(ForbiddenError):
                    await account.find(Secret, "gadgets-webhook-certificate", namespace=namespace)
                    return await account.get(VALIDATING, f"gadgets.{namespace}")

            await eventually(is_authorized)
            yield SimpleNamespace(start=start, port=port, clock=clock, account=account)


def served_by(manager):
    return ssl.get_server_certificate(WebhookServer.of(manager).address).encode()


async def test_replicas_share_a_certificate_through_a_rotation_a_lost_secret_and_a_wiped_bundle(
    installed, client, namespace
):
    async def call_every_webhook():
        gadget = Gadget(metadata=ObjectMeta(name="one", namespace=namespace), spec=GadgetSpec(size=24))
        assert (await client.create(gadget, dry_run=True)).spec.color == "grey"
        old = GadgetV1beta1(metadata=ObjectMeta(name="two", namespace=namespace), dozens=1)
        return await client.create(old, dry_run=True)

    async def works():
        with suppress(ApiError):
            return await call_every_webhook()

    async def bundle():
        (webhook,) = (await client.get(VALIDATING, f"gadgets.{namespace}")).to_dict()["webhooks"]
        return base64.b64decode(webhook["clientConfig"].get("caBundle", ""))

    async def all_serve_another_than(old):
        """No request fails meanwhile, and a replica never serves what is not trusted."""
        await call_every_webhook()
        served = {await asyncio.to_thread(served_by, manager) for manager in replicas}
        trusted = await bundle()
        if not all(each in trusted for each in served):
            pytest.fail("a replica is not trusted")
        return len(served) == 1 and served != {old} and served.pop()

    installed.clock.shift = -0.9 * YEAR
    replicas = [await installed.start(installed.port), await installed.start(0)]
    await eventually(works)
    first = await all_serve_another_than(None)
    assert await bundle() == first

    installed.clock.shift = timedelta()
    second = await eventually(lambda: all_serve_another_than(first))
    assert await bundle() == first + second

    await client.delete(await client.get(Secret, "gadgets-webhook-certificate", namespace=namespace))
    third = await eventually(lambda: all_serve_another_than(second))
    installed.clock.shift = timedelta(minutes=10)
    await eventually(lambda: is_equal(bundle(), third))

    configuration = await client.get(VALIDATING, f"gadgets.{namespace}")
    del configuration["webhooks"][0]["clientConfig"]["caBundle"]
    await client.patch(configuration)
    await eventually(lambda: is_equal(bundle(), third))
    await eventually(works)

    for kind, name in ((Secret, "other"), (VALIDATING, "other")):
        with pytest.raises(ForbiddenError):
            await installed.account.find(kind, name, namespace=namespace)


async def is_equal(found, expected):
    return await found == expected


def own_manager(control_plane, namespace, *flags):
    words = [f"--webhook-service={namespace}/hooks", "--webhook-bind-address=127.0.0.1:0", *flags]
    manager = operator.new_manager(
        words, connection=control_plane.config, health_probe_bind_address="127.0.0.1:0"
    )
    WebhookServer.of(manager).configure(bind_address=":1")  # The flag prevails.
    WebhookServer.of(manager).validate(Namespace, never_shrinks)
    return manager


async def test_it_is_not_ready_until_its_configuration_exists(control_plane, namespace, caplog):
    async with (
        own_manager(control_plane, namespace, "--webhook-configuration=absent").running() as manager,
        aiohttp.request("GET", "http://{}:{}/readyz?verbose".format(*manager.health_probe_address)) as reply,
    ):
        assert reply.status == 500
        assert "[-]webhooks" in await reply.text()
    assert '"absent" not found' in caplog.text
    assert "PRIVATE" not in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --webhook-configuration"),
        (["--webhook-configuration=a", "--webhook-cert-lifetime=1m"], "must be from 0:05:00"),
        (["--webhook-configuration=a"], "hooks-certificate was not made by this operator"),
    ],
)
async def test_it_does_not_start_with_bad_flags_or_on_a_strangers_secret(
    control_plane, client, namespace, flags, message
):
    metadata = ObjectMeta(name="hooks-certificate", namespace=namespace)
    strangers = await client.create(Secret(metadata=metadata, data={"a": b"b"}))
    with pytest.raises(ConfigError, match=message):
        await own_manager(control_plane, namespace, *flags).run()
    assert await client.get(Secret, strangers.key) == strangers


def renewed(keyring, now, in_use=None):
    return keyring.renewed("hooks.a.svc", now, lifetime=YEAR, overlap=timedelta(minutes=5), in_use=in_use)


@given(st.lists(st.integers(0, 500), max_size=8))
def test_whenever_it_looks_the_keyring_has_a_young_key_and_keeps_what_is_valid(pauses):
    keyring, now = renewed(Keyring(), NOW), NOW
    for days in pauses:
        before, now = keyring, now + timedelta(days=days)
        keyring = renewed(Keyring.of(before.to_data()), now)
        assert keyring.servable[-1].expires - now >= YEAR / 3
        assert [each in keyring.certificates for each in before.certificates] == [
            each.expires > now for each in before.certificates
        ]
        assert renewed(keyring, now) == keyring


@pytest.mark.parametrize(
    "damage", [b"", b"junk", renewed(Keyring(), NOW).servable[0].key], ids=["empty", "junk", "another"]
)
def test_a_damaged_key_is_replaced(damage):
    data = (old := renewed(Keyring(), NOW)).to_data()
    (new,) = renewed(Keyring.of(data | {f"{old.servable[0].serial}.key": damage}), NOW).servable
    assert new.pem != old.bundle
