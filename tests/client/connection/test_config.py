import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from datetime import timedelta

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from reconcilekit import Client, Config, Manager, ObjectKey, ObjectMeta
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.client.connection.in_cluster import pod_namespace
from reconcilekit.client.connection.proxy import choose_proxy
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.client.transport.http import HttpTransport
from tests.client import connecting
from tests.client.connecting import GET, SECRET, b64, connect, everything_in, get_once

mock = connecting.mock
V1 = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("reconcilekit.client.connection.in_cluster.ACCOUNT_FOLDER", tmp_path / "account")
    for name in ("KUBECONFIG", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
def account(mock, tmp_path, monkeypatch):
    (folder := tmp_path / "account").mkdir()
    (folder / "token").write_text("of-the-pod\n")
    (folder / "namespace").write_text("operators\n")
    (folder / "ca.crt").write_bytes(mock.authority.certificate)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(mock.port))
    return folder


async def refusal(config):
    with pytest.raises(ConfigError) as caught:
        await HttpTransport(config).open()
    assert SECRET not in everything_in(caught.value)
    return str(caught.value)


async def test_configuration_comes_from_a_path_then_the_variable_then_the_pod_then_home(
    mock, account, tmp_path, monkeypatch
):
    (tmp_path / ".kube").mkdir()
    mock.write_kubeconfig(user={"token": "home"}).rename(tmp_path / ".kube/config")
    monkeypatch.setenv("KUBECONFIG", str(mock.write_kubeconfig(user={"token": "variable"}, name="other")))
    await get_once(Config(kubeconfig=mock.write_kubeconfig(user={"token": "path"})))
    await get_once(Config())
    monkeypatch.setenv("KUBECONFIG", "")
    await get_once(Config())
    await get_once(Config(context="relay"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    await get_once(Config())
    assert [seen.token for seen in mock.requests] == ["path", "variable", "of-the-pod", "home", "home"]


async def test_a_split_kubeconfig_merges_as_for_kubectl(mock, tmp_path, monkeypatch):
    (mock.folder / "ca.crt").write_bytes(mock.authority.certificate)
    (tmp_path / "token").write_text("first")
    cluster = {"server": mock.url, "certificate-authority": "ca.crt"}
    files = {
        tmp_path / "empty": None,
        mock.folder / "cluster": {"current-context": "", "clusters": [{"name": "c", "cluster": cluster}]},
        tmp_path / "user": {
            "current-context": "a",
            "clusters": None,
            "contexts": [{"name": "a", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"tokenFile": "token"}}],
        },
        tmp_path / "late": {
            "current-context": "b",
            "contexts": [{"name": "b", "context": {"cluster": "c", "user": "v"}}],
            "users": [{"name": "u", "user": {"as": "late"}}, {"name": "v", "user": {"token": "other"}}],
        },
    }
    for path, document in files.items():
        path.write_text(yaml.safe_dump(document) if document else "")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "missing", "", *files, *files])))
    await get_once(Config())
    await get_once(Config(context="b"))
    seen = [(request.token, request.headers.get("Impersonate-User")) for request in mock.requests]
    assert seen == [("first", None), ("other", None)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"# mine\n---\n{text}preferences:\n---\n".replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
        lambda text: text.replace(": relay\n", ": 2024-13-01\n").encode(),
        lambda text: text.replace("https://", "").encode(),
        lambda text: text.replace("token: ", "token: |\n      ").encode(),
    ],
)
async def test_a_kubeconfig_works_however_it_was_saved(mock, save):
    mock.kubeconfig.write_bytes(save(mock.kubeconfig.read_text()))
    await get_once(Config(kubeconfig=mock.kubeconfig))
    assert mock.requests[0].token == mock.TOKEN


async def test_nothing_is_read_before_first_use_and_a_failed_load_can_be_repeated(mock, tmp_path):
    transport = HttpTransport(Config(kubeconfig=tmp_path / "late"))
    with pytest.raises(ConfigError, match="late: No such file"):
        await transport.request(GET)
    mock.kubeconfig.rename(tmp_path / "late")
    await asyncio.gather(transport.open(), transport.open())
    (tmp_path / "late").unlink()
    async with transport:
        assert (await transport.request(GET)).status == 200


async def test_a_missing_kubeconfig_is_explained(monkeypatch, tmp_path):
    assert f"{tmp_path}/.kube/config does not exist, and this is not a pod; set" in await refusal(Config())
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    assert "automountServiceAccountToken" in await refusal(Config())
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    assert f"no file in KUBECONFIG={tmp_path}/typo exists" in await refusal(Config())


@pytest.mark.parametrize(
    "content", [f"users:\n- token: {SECRET}\n", SECRET + "A" * 2000], ids=["plain", "base64"]
)
async def test_a_kubeconfig_given_in_place_of_its_name_is_not_quoted(monkeypatch, content):
    assert "looks like a file's content" in await refusal(Config(kubeconfig=content))
    monkeypatch.setenv("KUBECONFIG", content)
    assert "looks like a file's content" in await refusal(Config())


async def test_a_context_whose_user_is_not_defined_sends_no_credentials_and_says_so(mock, caplog):
    await get_once(
        Config.from_kubeconfig_text(mock.kubeconfig.read_text().replace("user: relay", "user: typo"))
    )
    assert "Authorization" not in mock.requests[0].headers
    assert "user='typo'" in caplog.text


async def test_the_contexts_namespace_is_for_objects_that_name_none(control_plane, namespace, tmp_path):
    document = yaml.safe_load(control_plane.kubeconfig.read_text())
    document["contexts"][0]["context"]["namespace"] = namespace
    config = Config.from_kubeconfig_text(json.dumps(document))
    async with Client(config) as client:
        made = await client.create(ConfigMap(metadata=ObjectMeta(name="a")))
        async with client.create_or_patch(ConfigMap, ObjectKey(name="b")) as upserted:
            upserted.data = {"a": "b"}
        applied = await client.apply(ConfigMap(metadata=ObjectMeta(name="c"), data={"a": "b"}))
        read = await client.get(ConfigMap, "a")
        assert {each.metadata.namespace for each in (made, upserted, applied, read)} == {namespace}
        assert "kube-system" in {each.metadata.namespace for each in await client.list(ConfigMap)}
    async with (manager := Manager(config)).running():
        assert (await manager.client.get(ConfigMap, "a")).metadata.uid == made.metadata.uid


async def test_an_unknown_context_lists_the_known_ones(mock):
    message = await refusal(Config(kubeconfig=mock.kubeconfig, context="prod"))
    assert message == f"there is no context 'prod' in {mock.kubeconfig}; choose one of these contexts: relay"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"users:\n- token: {SECRET}: x\n", "line 2, column 29: this is not valid YAML"),
        (f"users: *{SECRET}\n", "line 1, column 8: no anchor"),
        (f"users: !!int {SECRET}\n", "not valid YAML"),
        (f"users: \0{SECRET}\n", "save the file as UTF-8"),
        ("users: !!bool ''", "not valid YAML"),
        ("users: !!float ''", "not valid YAML"),
        pytest.param("users: " + "9" * 5000, "$.users", id="long number"),
        ("[a]: b", "a key must be plain text"),
        (f"users:\n- user:\n    token: [{SECRET}]\n", "$.users[0].user.token"),
        (SECRET, "not a valid kubeconfig"),
        (f"kind: Secret\ndata: {SECRET}", "holds a Secret"),
        ("", "no current-context"),
        pytest.param("[" * 500 + "]" * 500, "nested more than 100 deep", id="nested"),
        ("users: [{name: a}, {name: a}]", "the user 'a' twice"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "no cluster 'b'"),
    ],
)
async def test_a_bad_file_is_named_but_never_quoted(tmp_path, text, message):
    (path := tmp_path / "kubeconfig").write_text(text)
    said = await refusal(Config(kubeconfig=path))
    assert message in said
    assert str(path) in said


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({"server": None}, {}, "has no server"),
        ({"server": "https://127.0.0.1:port"}, {}, "not a valid address"),
        ({"server": f"https://me:{SECRET}@127.0.0.1"}, {}, "has credentials in it"),
        ({"proxy-url": f"socks4://me:{SECRET}@127.0.0.1:1"}, {}, "not a valid address"),
        ({"insecure-skip-tls-verify": True}, {}, "both a certificate authority and insecure"),
        ({"certificate-authority": "ca.crt"}, {}, "both certificate-authority and"),
        ({"certificate-authority-data": "DATA+OMITTED!"}, {}, "not base64"),
        ({"certificate-authority-data": b64(b"text")}, {}, "no valid certificate"),
        ({}, {"client-certificate": "me.crt"}, "no key"),
        ({}, {"client-certificate": "me.crt", "client-key": "me.key"}, "me.crt: No such file"),
        ({}, {"tokenFile": "gone"}, "gone: No such file"),
        ({}, {"token": f"{SECRET}\nX: y"}, "line break"),
        ({}, {"token": SECRET, "username": "me"}, "both a token and a username"),
        ({}, {"as-groups": ["a"]}, "add `as`"),
        ({}, {"auth-provider": {"name": "gcp", "config": {"access-token": SECRET}}}, "use an exec plugin"),
        ({}, {"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}}, "no idp-issuer-url"),
        ({}, {"tokenFile": "secrets/of/the/operator/token"}, "operator/token: No such file"),
        ({}, {"tokenFile": SECRET}, "the name is hidden"),
        ({}, {"tokenFile": f"ey/{SECRET}.{'J' * 900}"}, "the name is hidden"),
        ({}, {"tokenFile": f"{SECRET}\0"}, "the name is hidden"),
        ({}, {"client-certificate": f"-----BEGIN\n{SECRET}\n", "client-key": SECRET}, "the name is hidden"),
        ({}, {"exec": {"apiVersion": V1}}, "no command"),
        ({}, {"exec": {"apiVersion": f"{V1}alpha1", "command": "sh"}}, f"use {V1}"),
        ({}, {"exec": {"apiVersion": V1, "command": "./absent", "installHint": "Get it."}}, "; Get it."),
        ({}, {"exec": {"apiVersion": V1, "command": "sh", "interactiveMode": "Always"}}, "no terminal"),
        ({}, {"exec": {"apiVersion": V1, "command": "sh", "interactiveMode": "no"}}, "use Never"),
    ],
)
async def test_a_field_that_cannot_work_is_refused_with_its_place(mock, monkeypatch, cluster, user, message):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    said = await refusal(Config(kubeconfig=mock.write_kubeconfig(cluster=cluster, user=user)))
    assert message in said
    assert f"'relay' in {mock.kubeconfig}" in said


async def test_kubeconfig_text_connects_and_stays_out_of_the_repr(mock):
    config = Config.from_kubeconfig_text(mock.write_kubeconfig(user={"token": SECRET}).read_bytes())
    await get_once(config)
    assert mock.requests[0].token == SECRET
    assert SECRET not in repr(config)


async def test_aliases_are_taken_within_bounds(mock):
    text = mock.kubeconfig.read_text().replace("name: relay", "name: &name relay", 1)
    mock.kubeconfig.write_text(text := text.replace("current-context: relay", "current-context: *name"))
    assert (await get_once(Config(kubeconfig=mock.kubeconfig))).status == 200
    text += "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
    assert "its aliases add over" in await refusal(Config.from_kubeconfig_text(text))


@pytest.mark.parametrize("token", ["0123", "1e5", "no", "22:30", "=", ".inf"])
async def test_a_token_without_quotes_is_sent_as_written(mock, token):
    text = mock.kubeconfig.read_text().replace(mock.TOKEN, token)
    await get_once(Config.from_kubeconfig_text(text))
    assert mock.requests[0].token == token


async def test_empty_text_does_not_fall_back_to_the_pods_own_account(account):
    assert "no current-context" in await refusal(Config.from_kubeconfig_text(""))
    with pytest.raises(ConfigError, match="the text of a kubeconfig"):
        Config.from_kubeconfig_text(None)


@pytest.mark.parametrize(
    ("cluster", "user"),
    [
        ({"certificate-authority": "ca.crt"}, {}),
        ({}, {"client-certificate": "me.crt"}),
        ({}, {"client-key": "me.key"}),
        ({}, {"tokenFile": "token"}),
        ({}, {"exec": {"apiVersion": V1, "command": "true"}}),
        ({}, {"auth-provider": {"name": "gcp"}}),
    ],
)
async def test_kubeconfig_text_may_name_no_file_and_no_program(mock, cluster, user):
    text = mock.write_kubeconfig(cluster=cluster, user=user).read_text()
    [field] = cluster | user
    assert f"{field} is refused" in await refusal(Config.from_kubeconfig_text(text))


async def test_trusted_kubeconfig_text_may_name_a_file(mock, tmp_path):
    (token := tmp_path / "token").write_text(SECRET)
    text = mock.write_kubeconfig(user={"tokenFile": str(token)}).read_text()
    await get_once(Config.from_kubeconfig_text(text, trusted=True))
    assert mock.requests[0].token == SECRET


@pytest.mark.parametrize("timeout", [timedelta(0), 30])
def test_the_idle_timeout_is_a_positive_duration(timeout):
    with pytest.raises(ValueError, match="positive timedelta"):
        Config(watch_idle_timeout=timeout)


def test_the_pods_namespace_is_known_only_in_a_pod(account):
    assert pod_namespace() == "operators"
    (account / "namespace").unlink()
    assert pod_namespace() is None


async def test_the_service_host_may_be_an_ipv6_address(account, monkeypatch, mock):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    async with HttpTransport(Config()) as transport:
        assert transport.host == f"[::1]:{mock.port}"


def test_an_operator_in_a_pod_imports_neither_kubernetes_asyncio_nor_yaml(account, mock):
    program = f"""
import asyncio, pathlib, sys
from reconcilekit.client import ApiRequest, Config, HttpTransport
from reconcilekit.client.connection import in_cluster
in_cluster.ACCOUNT_FOLDER = pathlib.Path({str(account)!r})
async def main():
    async with HttpTransport(Config()) as connection:
        await connection.request(ApiRequest(method="GET", path="/version"))
asyncio.run(main())
print(sorted({{"kubernetes_asyncio", "yaml"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr, mock.requests[0].token) == ("[]\n", "", "of-the-pod")


async def test_credentials_are_not_sent_in_the_clear_nor_taken_from_netrc(mock, tmp_path):
    (tmp_path / ".netrc").write_text("default login me password other\n")

    async def echo(request):
        return web.Response(text=request.headers.get("Authorization", "none"))

    async with RawTestServer(echo) as server:
        kubeconfig = mock.write_kubeconfig(cluster={"server": f"http://127.0.0.1:{server.port}"})
        assert (await get_once(Config(kubeconfig=kubeconfig))).body == b"none"


@pytest.fixture
async def proxy(mock):
    """Tunnels to the mock for one password, whatever host is asked for."""
    heads, tunnels = [], []

    async def pipe(reader, writer):
        try:
            while chunk := await reader.read(65536):
                writer.write(chunk)
        finally:
            writer.close()

    async def tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if b64(f"me:{SECRET}".encode()) not in heads[-1]:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", mock.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(tunnel, "127.0.0.1", family=socket.AF_INET) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        await asyncio.gather(*tunnels)


@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
async def test_a_proxy_tunnels_and_never_sees_the_token(mock, proxy, monkeypatch, source):
    address, heads = proxy
    cluster = {"server": "https://cluster.invalid", "tls-server-name": "localhost"}
    if source == "proxy-url":
        cluster[source] = f"http://me:{SECRET}@{address}"
    else:
        monkeypatch.setenv(source, f"me:{SECRET}@{address}")
    async with connect(mock, cluster=cluster) as transport:
        await transport.request(GET)
        await transport.request(GET)
    [head] = heads
    assert head.startswith("CONNECT cluster.invalid:443 ")
    assert mock.TOKEN not in head
    assert "Proxy-Authorization" not in mock.requests[0].headers


async def test_a_refusing_proxy_is_named_without_its_password(mock, proxy):
    async with connect(mock, cluster={"proxy-url": f"http://you:{SECRET}@{proxy[0]}"}) as transport:
        with pytest.raises(
            ConnectError, match=f"through the proxy {proxy[0]}: the proxy answered 407"
        ) as caught:
            await transport.request(GET)
    assert SECRET not in everything_in(caught.value)


@pytest.fixture
async def socks(mock):
    """As `proxy`, in SOCKS5. It notes the names that it is asked for."""
    names, tunnels = [], []

    async def pipe(reader, writer):
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)

    async def tunnel(reader, writer):
        async def counted(skip):
            return await reader.readexactly((await reader.readexactly(skip + 1))[-1])

        tunnels.append(asyncio.current_task())
        await counted(1)
        writer.write(b"\5\2")
        if (await counted(1), await counted(0)) != (b"me", SECRET.encode()):
            writer.write(b"\1\1")
            writer.close()
            return
        writer.write(b"\1\0")
        names.append((await counted(4)).decode())
        await reader.readexactly(2)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", mock.port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", family=socket.AF_INET) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", names
        await asyncio.gather(*tunnels)


async def test_a_socks_proxy_resolves_the_name_and_carries_both_clients(mock, socks):
    cluster = {"server": "https://cluster.invalid", "proxy-url": f"socks5://me:{SECRET}@{socks[0]}"}
    async with connect(mock, cluster=cluster) as transport:
        with pytest.raises(ConnectError, match="set tls-server-name"):
            await transport.request(GET)
    async with connect(mock, cluster=cluster | {"tls-server-name": "localhost"}) as transport:
        await transport.request(GET)
        await transport.request(GET)
        async with await transport.api_client() as theirs:
            await theirs.call_api("/version", "GET", response_types_map={})
    assert socks[1] == ["cluster.invalid"] * 3
    assert [seen.token for seen in mock.requests] == [mock.TOKEN] * 3


async def test_a_refusing_socks_proxy_is_named_without_its_password(mock, socks):
    async with connect(mock, cluster={"proxy-url": f"socks5://you:{SECRET}@{socks[0]}"}) as transport:
        with pytest.raises(ConnectError, match=f"through the proxy {socks[0]}: the proxy refused") as caught:
            await transport.request(GET)
    assert SECRET not in everything_in(caught.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "a.test, 10.96.0.0/12", True),
        ("10.112.0.1", "10.96.0.0/12,,.1", False),
        ("[fd00::1]", "10.0.0.0/8,fd00::/108", True),
        ("[fd00::1]:6443", "[fd00:0::1]:6443", True),
        ("[fd00::1]", "fd00::1", True),
        ("10.0.0.1:6443", "10.0.0.1:443", False),
        ("api.a.test", "A.test", True),
        ("a.test", "a.test:443", True),
        ("a.test", ".a.test", False),
        ("api.a.test", "*.a.test", True),
        ("aa.test", "a.test", False),
        ("a.test", "b.test,*", True),
        ("a.test", "", False),
        ("localhost", "", True),
        ("127.0.0.2", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = None if direct else URL("http://proxy.invalid:3128")
    assert choose_proxy(URL(f"https://{host}"), origin="a test") == expected
