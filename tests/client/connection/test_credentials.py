import asyncio
import io
import json
import logging
import os
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import structlog
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from reconcilekit.api.core.v1 import Secret
from reconcilekit.client.connection.config import Config
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.testing.control_plane.certificates import CertificateAuthority, KeyPair
from tests.client import connecting
from tests.client.connecting import GET, SECRET, WATCH, b64, connect, everything_in, post, until

mock = connecting.mock
V1 = "client.authentication.k8s.io/v1"
TRUST_FILE = {"certificate-authority-data": None, "certificate-authority": "ca.crt"}


def replace(path, content):
    path.with_suffix(".new").write_text(content)
    path.with_suffix(".new").replace(path)


def plugin(relay, script, **fields):
    """A user whose plugin is a shell script beside the kubeconfig, with $RUN counting its runs."""
    path = relay.folder / "plugin"
    path.write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\necho >> runs\nRUN=$(($(wc -l < runs)))\n{script}\n')
    path.chmod(0o700)
    return {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never", **fields}}


def prints(api_version=V1, **status):
    output = json.dumps({"apiVersion": api_version, "kind": "ExecCredential", "status": status})
    return f"cat <<END\n{output}\nEND"


def tokens(relay):
    return [seen.token for seen in relay.requests]


async def test_a_rotated_token_file_is_read_at_once_after_a_401_for_writes_and_watches(mock):
    replace(mock.folder / "token", "first\n")
    async with connect(mock, user={"tokenFile": "token"}) as transport:
        await transport.request(GET)
        replace(mock.folder / "token", "\ufeffsecond\r\n")
        mock.accept_tokens({"second"})
        assert (await transport.request(post("/things", {"a": 1}))).status == 200
        replace(mock.folder / "token", "third")
        mock.accept_tokens({"third"})
        async with transport.stream(WATCH) as stream:
            assert stream.status == 200
    assert tokens(mock) == ["first", "first", "second", "second", "third"]
    assert mock.requests[2].body == b'{"a": 1}'


async def test_a_401_is_the_reply_when_there_is_no_other_credential(mock):
    mock.accept_tokens(())
    async with connect(mock) as transport:
        reply = await transport.request(GET)
    assert (reply.status, json.loads(reply.body)["reason"], len(mock.requests)) == (401, "Unauthorized", 1)


async def test_a_token_file_is_reread_in_time_and_its_last_good_token_kept(mock, skip, caplog):
    path = mock.folder / "token"
    async with connect(mock, user={"tokenFile": "token", "token": "inline"}) as transport:
        for change in (lambda: None, lambda: replace(path, SECRET), lambda: replace(path, ""), path.unlink):
            change()
            skip(51)
            await transport.request(GET)
    assert tokens(mock) == ["inline", SECRET, SECRET, SECRET]
    assert str(path) in caplog.text
    assert SECRET not in caplog.text


async def test_a_rotated_client_certificate_is_used_once_its_key_has_followed(mock, skip):
    mock.authority.issue_client("old", []).write(mock.folder, "me")
    new = mock.authority.issue_client("new", [])
    async with connect(mock, user={"client-certificate": "me.crt", "client-key": "me.key"}) as transport:
        for name, content in [("other", b""), ("me.crt", new.certificate), ("me.key", new.key)]:
            (mock.folder / name).write_bytes(content)
            skip(51)
            await transport.request(GET)
    assert [seen.certificate for seen in mock.requests] == ["old", "old", "new"]


async def test_an_unknown_authority_is_explained_and_its_file_read_again(mock):
    (mock.folder / "ca.crt").write_bytes(CertificateAuthority().certificate)
    async with connect(mock, cluster=TRUST_FILE) as transport:
        with pytest.raises(
            ConnectError, match=f"{mock.url}: .*not be verified.*check the certificate authority"
        ):
            await transport.request(GET)
        assert mock.requests == []
        (mock.folder / "ca.crt").write_bytes(
            "\ufeff# Zertifikat für uns\n".encode() + mock.authority.certificate
        )
        assert (await transport.request(GET)).status == 200


def bare_certificate(name, key, signer, extension):
    now = datetime.now(UTC)
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={common}") for common in ("old-ca", name))
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    signed = builder.add_extension(extension, False).sign(signer, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def pem(key, encryption=None):
    encryption = encryption or serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


async def test_an_old_clusters_authority_is_accepted_and_the_name_still_checked(mock):
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = bare_certificate("old-ca", ca_key, ca_key, x509.BasicConstraints(True, None))
    names = x509.SubjectAlternativeName([x509.DNSName("kubernetes")])
    mock.serve_as(KeyPair(bare_certificate("server", key, ca_key, names), pem(key)))
    strict = ssl.create_default_context(cadata=authority.decode())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with pytest.raises(ssl.SSLCertVerificationError):
        await asyncio.open_connection("127.0.0.1", mock.port, ssl=strict, server_hostname="kubernetes")

    cluster = {"certificate-authority-data": b64(authority)}
    async with connect(mock, cluster=cluster | {"tls-server-name": "kubernetes"}) as transport:
        assert (await transport.request(GET)).status == 200
    async with connect(mock, cluster=cluster) as transport:
        with pytest.raises(ConnectError, match=r"mismatch.*set tls-server-name"):
            await transport.request(GET)


async def test_verification_is_skipped_only_on_request(mock):
    async with connect(mock, cluster={"certificate-authority-data": None}) as transport:
        with pytest.raises(ConnectError, match="could not be verified"):
            await transport.request(GET)
    insecure = {"certificate-authority-data": None, "insecure-skip-tls-verify": True}
    async with connect(mock, cluster=insecure) as transport:
        assert (await transport.request(GET)).status == 200


@pytest.mark.parametrize("memory_files", [True, False])
async def test_an_inline_key_is_left_in_no_file(mock, tmp_path, monkeypatch, memory_files):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    if not memory_files:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    pair = mock.authority.issue_client("me", [])
    user = {"client-certificate-data": b64(pair.certificate), "client-key-data": b64(pair.key)}
    async with connect(mock, user=user) as transport:
        await transport.request(GET)
        assert (mock.requests[0].certificate, list(temporary.iterdir())) == ("me", [])


async def test_an_encrypted_key_is_refused_without_a_prompt_and_not_shown(mock):
    key = pem(ec.generate_private_key(ec.SECP256R1()), serialization.BestAvailableEncryption(b"password"))
    certificate = mock.authority.issue_client("me", []).certificate
    with pytest.raises(ConfigError, match="not encrypted") as caught:
        await connect(
            mock, user={"client-certificate-data": b64(certificate), "client-key-data": b64(key)}
        ).open()
    assert key.splitlines()[1].decode() not in everything_in(caught.value)


async def test_a_real_server_sees_every_part_of_an_impersonation(control_plane, tmp_path):
    document = yaml.safe_load(control_plane.kubeconfig.read_text())
    extra = {"example.com/scope 100%": ["a", "b"]}
    document["users"][0]["user"] |= {
        "as": "zoë",
        "as-uid": "7",
        "as-groups": ["x", "y"],
        "as-user-extra": extra,
    }
    async with HttpTransport(Config.from_kubeconfig_text(yaml.safe_dump(document))) as transport:
        reply = await transport.request(post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {}))
    expected = {"username": "zoë", "uid": "7", "groups": ["x", "y", "system:authenticated"], "extra": extra}
    assert json.loads(reply.body)["status"]["userInfo"] == expected


async def test_a_username_and_password_are_sent_as_basic_authentication(mock):
    async with connect(mock, user={"username": "me", "password": "pä:ss"}) as transport:
        await transport.request(GET)
    assert mock.requests[0].headers["Authorization"] == "Basic " + b64("me:pä:ss".encode())


async def test_concurrent_requests_share_one_run_of_the_plugin_also_after_a_401(mock):
    async with connect(mock, user=plugin(mock, prints(token="t$RUN"))) as transport:
        for accepted in ("t1", "t1", "t2"):
            mock.accept_tokens({accepted})
            replies = await asyncio.gather(*(transport.request(GET) for _ in range(8)))
            assert {reply.status for reply in replies} == {200}
        mock.accept_tokens(())
        mock.requests.clear()
        assert (await transport.request(GET)).status == 401
    assert tokens(mock) == ["t2", "t3"]


async def test_a_plugins_token_is_used_for_most_of_its_life_and_replaced_without_a_401(mock, skip):
    expiry = datetime.now(UTC) + timedelta(seconds=1000)
    script = prints(token="t$RUN", expirationTimestamp=expiry.isoformat())
    async with connect(mock, user=plugin(mock, script)) as transport:
        for pause in (0, 800, 199):
            skip(pause)
            await transport.request(GET)
    assert tokens(mock) == ["t1", "t1", "t2"]


async def test_a_plugin_gets_its_arguments_environment_and_cluster(mock):
    script = 'printf %s "$KUBERNETES_EXEC_INFO" > info\n' + prints(token="$1|$2|$EXTRA")
    environment = [{"name": "EXTRA", "value": "e"}]
    user = plugin(mock, script, args=["a b", "$HOME"], env=environment, provideClusterInfo=True)
    (mock.folder / "ca.crt").write_bytes(mock.authority.certificate)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": 1}}]
    async with connect(mock, user=user, cluster=TRUST_FILE | {"extensions": extensions}) as transport:
        await transport.request(GET)
    assert tokens(mock) == ["a b|$HOME|e"]
    authority = b64(mock.authority.certificate)
    cluster = {"server": mock.url, "certificate-authority-data": authority, "config": {"audience": 1}}
    assert json.loads((mock.folder / "info").read_text()) == {
        "apiVersion": V1,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": cluster},
    }


async def test_a_plugins_certificate_is_renewed_on_new_connections(mock):
    for run in (1, 2):
        pair = mock.authority.issue_client(f"run{run}", [])
        status = {"clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()}
        (mock.folder / f"{run}.json").write_text(json.dumps({"apiVersion": f"{V1}beta1", "status": status}))
    mock.answer(status=401)
    async with connect(mock, user=plugin(mock, "cat $RUN.json", apiVersion=f"{V1}beta1")) as transport:
        assert (await transport.request(GET)).status == 200
    assert [seen.certificate for seen in mock.requests] == ["run1", "run2"]


async def test_a_plugin_is_not_run_when_the_user_has_a_token(mock):
    async with connect(mock, user=plugin(mock, "exit 1") | {"token": "static"}) as transport:
        await transport.request(GET)
    assert tokens(mock) == ["static"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"echo {SECRET}; exit 3", "exit code 3"),
        (f"echo {SECRET}", "other than an ExecCredential"),
        (prints(token=[SECRET]), r"malformed .*status\.token"),
        (prints(token=SECRET, expirationTimestamp="soon"), "expirationTimestamp"),
        (prints(f"{V1}beta1", token=SECRET), "another apiVersion"),
        (prints(clientKeyData=SECRET), "only one of"),
        (prints(clientKeyData=SECRET, clientCertificateData=SECRET), "matching pair"),
        (prints(token=f"{SECRET}\r\nX: y"), "neither a usable token"),
        (prints(), "neither a usable token"),
    ],
)
async def test_a_failing_plugin_is_explained_without_its_output_and_tried_again(
    mock, caplog, script, message
):
    caplog.set_level(logging.DEBUG)
    user = plugin(mock, f"if [ $RUN = 1 ]; then\n{script}\nelse\n{prints(token='good')}\nfi")
    async with connect(mock, user=user) as transport:
        with pytest.raises(ConnectError, match=message) as caught:
            await transport.request(GET)
        await transport.request(GET)
    assert tokens(mock) == ["good"]
    assert SECRET not in everything_in(caught.value) + caplog.text


async def test_a_plugins_run_outlives_a_cancelled_request(mock):
    user = plugin(mock, "until [ -e go ]; do sleep 0.02; done\n" + prints(token="t$RUN"))
    async with connect(mock, user=user) as transport:
        first = asyncio.create_task(transport.request(GET))
        await until((mock.folder / "runs").exists)
        first.cancel()
        await asyncio.wait([first])
        (mock.folder / "go").touch()
        await transport.request(GET)
    assert tokens(mock) == ["t1"]


async def test_closing_ends_a_hanging_plugin(mock):
    async with connect(mock, user=plugin(mock, "echo $$ > new; mv new pid; sleep 600; true")) as transport:
        request = asyncio.create_task(transport.request(GET))
        await until((mock.folder / "pid").exists)
    with pytest.raises(ConnectError, match="closed"):
        await request
    with pytest.raises(ProcessLookupError):
        os.kill(int((mock.folder / "pid").read_text()), 0)


async def test_a_hanging_plugin_is_given_up(mock, skip):
    async with connect(mock, user=plugin(mock, "sleep 600")) as transport:
        request = asyncio.create_task(transport.request(GET))
        await until((mock.folder / "runs").exists)
        skip(121)
        with pytest.raises(ConnectError, match="did not finish in 120 s"):
            await request


async def test_a_plugin_may_print_yaml(mock):
    output = f"apiVersion: {V1}\nstatus:\n  token: a\n  expirationTimestamp: 2999-01-01T00:00:00Z"
    async with connect(mock, user=plugin(mock, f"echo '{output}'")) as transport:
        await transport.request(GET)
    assert tokens(mock) == ["a"]


async def test_a_plugin_that_prints_without_end_is_stopped(mock):
    async with connect(mock, user=plugin(mock, "yes")) as transport:
        with pytest.raises(ConnectError, match="larger than 32 MiB"):
            await transport.request(GET)


@pytest.mark.parametrize("through", ["our client", "kubernetes-asyncio"])
async def test_a_traceback_with_local_variables_shows_no_token(mock, through):
    async with (
        connect(mock, user={"token": SECRET * 10}) as transport,
        await transport.api_client() as theirs,
    ):
        await transport.request(GET)
        mock.hang(handshake=False)
        with pytest.raises(TimeoutError) as caught:
            async with asyncio.timeout(0.2):
                await (transport.request(GET) if through == "our client" else theirs.call_api("/", "GET"))
    shown = rendered_by_rich(caught.value)
    assert "identity" in shown
    assert SECRET not in shown


def test_a_traceback_with_local_variables_shows_nothing_that_a_secrets_repr_hides():
    secret = Secret.from_dict({"metadata": {"annotations": {"copy": SECRET}}, "stringData": {"a": SECRET}})
    with pytest.raises(AttributeError) as caught:
        secret.typo = 1
    shown = rendered_by_rich(caught.value)
    assert "Secret(" in shown
    assert SECRET not in shown


def rendered_by_rich(error):
    text = io.StringIO()
    structlog.dev.RichTracebackFormatter(show_locals=True, width=400)(
        text, (type(error), error, error.__traceback__)
    )
    return text.getvalue()
