import json

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kubernetes_asyncio import client as theirs
from kubernetes_asyncio import config as their_config

from reconcilekit.api.core.v1 import ConfigMap, Event, Pod
from reconcilekit.api.events import v1 as events
from reconcilekit.api.rbac.v1 import Role
from reconcilekit.client.bridge import from_kubernetes_asyncio, to_kubernetes_asyncio
from reconcilekit.client.connection.config import Config
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.model import GroupVersionKind, Unstructured
from tests.client import connecting
from tests.client.connecting import GET, SECRET, connect, everything_in, get_once, post

mock = connecting.mock


def configuration_for(relay):
    (relay.folder / "ca.crt").write_bytes(relay.authority.certificate)
    return theirs.Configuration(host=relay.url, ssl_ca_cert=str(relay.folder / "ca.crt"))


async def test_a_programs_own_api_client_leads_to_the_same_cluster_and_stays_open(control_plane):
    async with await their_config.new_client_from_config(str(control_plane.kubeconfig)) as api_client:
        api_client.set_default_header("Impersonate-User", "guest")
        async with HttpTransport(Config.from_kubernetes_asyncio(api_client)) as transport:
            reply = await transport.request(post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {}))
        assert json.loads(reply.body)["status"]["userInfo"]["username"] == "guest"
        assert (await theirs.VersionApi(api_client).get_code()).major == "1"


async def test_the_refresh_hook_keeps_the_token_live(mock):
    configuration, current = configuration_for(mock), "first"
    configuration.api_key_prefix["BearerToken"] = "Bearer"

    async def refresh(target):
        target.api_key["BearerToken"] = current

    configuration.refresh_api_key_hook = refresh
    async with HttpTransport(Config.from_kubernetes_asyncio(configuration)) as transport:
        for current in ("first", "second"):
            mock.accept_tokens({current})
            assert (await transport.request(GET)).status == 200


async def test_a_failing_hook_is_named_without_its_message(mock):
    configuration = configuration_for(mock)
    configuration.refresh_api_key_hook = lambda _: int(SECRET)
    with pytest.raises(ConnectError, match=r"refresh_api_key_hook .* ValueError") as caught:
        await get_once(Config.from_kubernetes_asyncio(configuration))
    assert SECRET not in everything_in(caught.value)


@pytest.mark.parametrize("source", [None, "a path"])
def test_anything_but_their_configuration_or_client_is_refused(source):
    with pytest.raises(ConfigError, match="Configuration or ApiClient"):
        Config.from_kubernetes_asyncio(source)


async def test_the_api_client_reads_logs_with_live_credentials_and_impersonation(mock):
    (mock.folder / "token").write_text("first")
    pair = mock.authority.issue_client("me", [])
    pair.write(mock.folder, "me")
    user = {"tokenFile": "token", "as": "guest", "as-groups": ["a", "b"]}
    user |= {"client-certificate": "me.crt", "client-key": "me.key"}
    mock.answer("/pods/web/log$", body=b"a line\n", headers={"Content-Type": "text/plain"})
    async with connect(mock, user=user) as transport, await transport.api_client() as api_client:
        await transport.request(GET)
        (mock.folder / "token").write_text("second")
        mock.accept_tokens({"second"})
        assert await theirs.CoreV1Api(api_client).read_namespaced_pod_log("web", "default") == "a line\n"
        await get_once(Config.from_kubernetes_asyncio(api_client))
    for seen in mock.requests[-2:]:
        assert (seen.token, seen.certificate, seen.headers["User-Agent"]) == ("second", "me", "reconcilekit")
        assert seen.headers.getall("Impersonate-Group") == ["a", "b"]


async def test_the_websocket_client_runs_a_command():
    async def kubelet(request):
        if request.headers["Authorization"] != f"Bearer {SECRET}" or "/web/" not in request.path:
            return web.Response(status=403)
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        await socket.send_bytes(b"\x01" + " ".join(request.query.getall("command")).encode())
        await socket.close()
        return socket

    async with RawTestServer(kubelet) as server:
        configuration = theirs.Configuration(
            host=f"http://127.0.0.1:{server.port}", api_key={"BearerToken": f"Bearer {SECRET}"}
        )
        transport = HttpTransport(Config.from_kubernetes_asyncio(configuration))
        async with transport, await transport.api_client(websocket=True) as api_client:
            run = theirs.CoreV1Api(api_client).connect_get_namespaced_pod_exec
            assert await run("web", "default", command=["echo", "hi"], stdout=True) == "echo hi"
            async with await run("web", "default", command=["ls"], _preload_content=False) as socket:
                assert await socket.receive_bytes() == b"\x01ls"
            with pytest.raises(theirs.ApiException, match="403") as caught:
                await run("other", "default", command=["ls"])
    assert (caught.value.__context__, SECRET in repr(vars(caught.value))) == (None, False)


async def test_objects_pass_through_their_client_and_a_real_server(control_plane, namespace):
    ours = ConfigMap.from_dict({"metadata": {"name": "a"}, "data": {"snake_case": "é"}})
    async with HttpTransport(control_plane.config) as transport, await transport.api_client() as api_client:
        api = theirs.CoreV1Api(api_client)
        created = await api.create_namespaced_config_map(namespace, to_kubernetes_asyncio(ours))
        raw = await api.read_namespaced_config_map("a", namespace, _preload_content=False)
        assert from_kubernetes_asyncio(ConfigMap, created) == ConfigMap.from_dict(await raw.json())


def test_a_model_converts_there_and_back_unchanged():
    pod = Pod.from_dict(
        yaml.safe_load("""
        metadata: {name: web, creationTimestamp: "2024-05-01T10:00:00Z"}
        spec:
          hostIPC: true
          containers: [{name: a, resources: {limits: {cpu: 500m}}, readinessProbe: {httpGet: {port: 80}}}]
        """)
    )
    converted = to_kubernetes_asyncio(pod)
    assert (type(converted), converted.spec.host_ipc) == (theirs.V1Pod, True)
    assert from_kubernetes_asyncio(Pod, converted) == pod


@pytest.mark.parametrize(
    ("cls", "data", "expected"),
    [
        (Event, {"involvedObject": {}}, theirs.CoreV1Event),
        (events.Event, {"eventTime": "2024-05-01T10:00:00.000001Z"}, theirs.EventsV1Event),
        (Role, {}, theirs.V1Role),
    ],
)
def test_the_group_decides_which_of_their_classes_is_meant(cls, data, expected):
    assert type(to_kubernetes_asyncio(cls.from_dict({"metadata": {"name": "a"}, **data}))) is expected


def test_a_custom_kind_is_a_dict_even_with_a_built_in_name():
    service = Unstructured(GroupVersionKind.parse("serving.knative.dev/v1", "Service"))
    converted = to_kubernetes_asyncio(service)
    assert converted == {"apiVersion": "serving.knative.dev/v1", "kind": "Service"}
    assert from_kubernetes_asyncio(Unstructured, converted) == service
