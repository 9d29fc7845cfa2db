"""Through a real API server, to a stand-in for the kubelet."""

import asyncio
import json
import ssl
from datetime import timedelta

import pytest
from aiohttp import web

from reconcilekit import Client, Config, NotFoundError, ObjectMeta, public_message
from reconcilekit.api.core.v1 import Container, Node, Pod, PodSpec
from reconcilekit.client import BadRequestError, ConnectionLostError, ExecError
from reconcilekit.testing import ControlPlane
from reconcilekit.testing.control_plane.certificates import CertificateAuthority


@pytest.fixture(scope="module")
def plane():
    # Otherwise the server would speak SPDY to the kubelet when there is input.
    with ControlPlane(
        api_server_flags=["--feature-gates=TranslateStreamCloseWebsocketRequests=false"]
    ) as plane:
        yield plane


@pytest.fixture
async def client(plane):
    async with Client(Config(kubeconfig=plane.kubeconfig)) as client:
        yield client


async def container_logs(request):
    return web.Response(
        body=json.dumps({"of": request.match_info["container"], **request.query}).encode() + b"\n\xff"
    )


async def container_exec(request):
    socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io", "v5.channel.k8s.io"])
    await socket.prepare(request)
    status = {"status": "Success"}
    match request.query.getall("command"):
        case ["echo", *words]:
            for part in (b"\1", b"\1" + json.dumps(words).encode(), b"\2warning", b"\1\xff"):
                await socket.send_bytes(part)
        case ["cat"]:
            while (data := await socket.receive_bytes()) != b"\xff\0":
                await socket.send_bytes(b"\1" + data[1:])
        case ["yes"]:
            while not socket.closed:
                await socket.send_bytes(b"\1" + bytes(2**20))
                await asyncio.sleep(0)
        case ["exit", code, *_]:
            await socket.send_bytes(b"\2hunter2 is wrong")
            status = {"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": code}]}}
        case ["vanish"]:
            return socket
        case [program, *_]:
            status = {"status": "Failure", "message": f"{program}: executable file not found"}
    await socket.send_bytes(b"\3" + json.dumps(status).encode())
    return socket


@pytest.fixture
async def pod(plane, client, tmp_path):
    kubelet, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    kubelet.router.add_get("/containerLogs/{namespace}/{pod}/{container}", container_logs)
    kubelet.router.add_get("/exec/{namespace}/{pod}/{container}", container_exec)
    tls.load_cert_chain(*CertificateAuthority().issue_server().write(tmp_path, "kubelet"))
    await (runner := web.AppRunner(kubelet, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
    }
    node = await client.create(Node.from_dict({"metadata": {"generateName": "n-"}, "status": status}))
    containers = [Container(name=name, image="i") for name in ("web", "proxy")]
    metadata = ObjectMeta(name="a", namespace=plane.create_namespace())
    yield await client.create(
        Pod(metadata=metadata, spec=PodSpec(containers=containers, node_name=node.metadata.name))
    )
    await runner.cleanup()


async def test_logs_are_text_and_their_options_reach_the_kubelet(client, pod):
    text = await client.logs(
        pod,
        container="proxy",
        tail_lines=0,
        since=timedelta(seconds=0.5),
        limit_bytes=999,
        previous=True,
        timestamps=True,
    )
    asked, rest = text.splitlines()
    assert json.loads(asked) == {
        "of": "proxy",
        "tailLines": "0",
        "sinceSeconds": "1",
        "limitBytes": "999",
        "previous": "true",
        "timestamps": "true",
    }
    assert rest == "\N{REPLACEMENT CHARACTER}"


async def test_a_commands_words_arrive_as_they_are_and_its_outputs_stay_apart(client, pod):
    words = ["a b", "&command=rm", "$HOME;", "100%25", "é+#"]
    result = await client.exec(pod, ["echo", *words], container="web")
    assert (result.stdout, result.stderr, result.exit_code) == (
        json.dumps(words).encode() + b"\xff",
        b"warning",
        0,
    )


@pytest.mark.parametrize("size", [0, 20 * 2**20])
async def test_input_is_sent_and_ended_while_the_output_is_read(client, pod, size):
    stdin = bytes(range(256)) * (size // 256)
    assert (await client.exec(pod, ["cat"], container="web", stdin=stdin)).stdout == stdin


async def test_a_failure_raises_without_publishing_the_command_or_its_output(client, pod):
    assert (await client.exec(pod, ["exit", "3"], container="web", check=False)).exit_code == 3
    with pytest.raises(ExecError, match="exit code 3") as failed:
        await client.exec(pod, ["exit", "3", "hunter2"], container="web")
    assert failed.value.result.stderr == b"hunter2 is wrong"
    with pytest.raises(ExecError, match="executable file not found") as unstarted:
        await client.exec(pod, ["hunter2"], container="web", check=False)
    assert (
        "hunter2" not in f"{public_message(failed.value)} {failed.value!r} {public_message(unstarted.value)}"
    )


@pytest.mark.parametrize(
    ("command", "container", "error", "complaint"),
    [
        (["echo"], None, BadRequestError, "a container name must be specified"),
        (["vanish"], "web", ConnectionLostError, "may still be running"),
        (["yes"], "web", ExecError, "more than 64 MiB"),
        ("echo hello", "web", TypeError, "a list of words"),
    ],
)
async def test_what_goes_wrong_is_named(client, pod, command, container, error, complaint):
    with pytest.raises(error, match=complaint):
        await client.exec(pod, command, container=container)


async def test_nothing_runs_in_a_missing_pod_or_a_dry_run(client):
    absent = Pod(metadata=ObjectMeta(name="absent", namespace="default"))
    for call in (client.logs(absent), client.exec(absent, ["echo"])):
        with pytest.raises(NotFoundError, match="absent"):
            await call
    with pytest.raises(TypeError, match="no dry run"):
        await client.with_options(dry_run=True).exec(absent, ["echo"])
