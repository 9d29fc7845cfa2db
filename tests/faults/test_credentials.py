import base64
import json
import os
import sys
import time

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.operator import eventually

PLUGIN = """
import datetime, json, os, sys, time
expiry = int(time.time()) + int(sys.argv[1])
stamp = datetime.datetime.fromtimestamp(expiry, datetime.UTC).isoformat()
token = f"{os.environ['PREFIX']}-{expiry}-{os.getpid()}"
credential = {"token": token, "expirationTimestamp": stamp}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": credential}))
"""


async def test_a_rotated_token_file_is_read_at_once_after_a_refusal_and_never_logged(widgets, relay):
    def rotate(token):
        (relay.folder / "next").write_text(f"{token}\n")
        (relay.folder / "next").rename(relay.folder / "token")
        relay.accept_tokens([token])

    rotate("s3cret-one")
    await widgets.create("a")
    with widgets.operator(
        relay.write_kubeconfig(user={"tokenFile": "token"}), "--log-level=debug"
    ) as operator:
        await widgets.converge()
        rotate("s3cret-two")
        relay.reset()
        await widgets.edit("a", size=2)
        await widgets.converge(patience=30)  # The file is read again after 50 s in any case.
        assert "s3cret" not in operator.output


async def test_an_expiring_exec_credential_is_shared_and_replaced(widgets, relay):
    (relay.folder / "plugin.py").write_text(PLUGIN)
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": [str(relay.folder / "plugin.py"), "4"],
        "env": [{"name": "PREFIX", "value": "s3cret"}],
        "interactiveMode": "Never",
    }
    relay.accept_tokens(lambda token: bool(token) and int(token.split("-")[1]) > time.time())
    for number in range(20):
        await widgets.create(f"w{number}")
    began = time.monotonic()
    with widgets.operator(relay.write_kubeconfig(user={"exec": plugin}), "--log-level=debug") as operator:
        await widgets.converge()
        last_expiry = int(relay.requests[-1].token.split("-")[1])
        await eventually(lambda: time.time() > last_expiry)
        relay.reset()
        await widgets.edit("w0", size=2)
        await widgets.converge()
        assert "s3cret" not in operator.output
    assert 2 <= len({seen.token for seen in relay.requests}) <= 2 + (time.monotonic() - began) / 1.5


async def test_a_kubeconfig_split_over_files_is_merged_as_by_kubectl(widgets, relay, tmp_path):
    (tmp_path / "clusters").mkdir()
    (tmp_path / "clusters/ca.pem").write_bytes(relay.authority.certificate)
    right = {"name": "c", "cluster": {"server": relay.url, "certificate-authority": "ca.pem"}}
    (tmp_path / "clusters/config").write_text(yaml.safe_dump({"clusters": [right]}))
    rest = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": {"token": relay.TOKEN}}],
        "clusters": [{"name": "c", "cluster": {"server": relay.url + "/wrong"}}],
    }
    (tmp_path / "rest").write_text(json.dumps(rest))
    await widgets.create("a")
    with widgets.operator(
        os.pathsep.join(str(tmp_path / name) for name in ("missing", "clusters/config", "rest"))
    ):
        await widgets.converge()


@pytest.mark.parametrize("server_name", ["localhost", "another.example"])
async def test_an_old_authority_is_trusted_and_the_host_name_still_verified(widgets, relay, server_name):
    """Python 3.13 refuses an authority without key identifiers and key usage, unless told otherwise."""

    def certify(name, key, extension):
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        current = x509.load_pem_x509_certificate(relay.authority.certificate)
        builder = x509.CertificateBuilder(
            named("old"),
            named(name),
            key.public_key(),
            1,
            current.not_valid_before_utc,
            current.not_valid_after_utc,
        )
        return builder.add_extension(extension, False).sign(signer, hashes.SHA256()).public_bytes(pem)

    class Pair:
        def write(self, folder, name):
            private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            leaf = certify("server", key, x509.SubjectAlternativeName([x509.DNSName("localhost")]))
            (folder / "old.pem").write_bytes(leaf + private)
            return [folder / "old.pem"]

    pem = serialization.Encoding.PEM
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    relay.serve_as(Pair())
    authority = base64.b64encode(certify("old", signer, x509.BasicConstraints(True, None))).decode()
    cluster = {"certificate-authority-data": authority, "tls-server-name": server_name}
    await widgets.create("a")
    with widgets.operator(relay.write_kubeconfig(cluster=cluster)) as operator:
        if server_name == "localhost":
            await widgets.converge()
        else:
            await operator.says("another.example")
            assert relay.requests == []
