import base64
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import ControlPlane, ControlPlaneError


def kubectl(plane, *arguments, kubeconfig=None):
    command = [plane.kubectl, "--kubeconfig", kubeconfig or plane.kubeconfig, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_using(folder):
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [line for line in listing.splitlines() if f"{folder}/reconcilekit-" in line]


def crd(group, plural="gadgets", versions=("v1",)):
    schema = {"openAPIV3Schema": {"type": "object"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Gadget", "plural": plural},
            "versions": [
                {"name": v, "served": True, "storage": v == "v1", "schema": schema} for v in versions
            ],
        },
    }


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return str(path)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder in which control planes keep their files."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_the_namespace_fixture_names_a_namespace_of_its_own(control_plane, namespace):
    assert control_plane.url.startswith("https://127.0.0.1:")
    assert kubectl(control_plane, "get", "namespace", namespace, "-oname") == f"namespace/{namespace}\n"
    assert control_plane.create_namespace() != namespace


async def test_the_client_fixture_reaches_the_control_plane(kube_client, namespace):
    assert await kube_client.list(ConfigMap, namespace=namespace) == []


def test_an_added_user_may_do_only_what_rbac_grants(control_plane, namespace):
    ada = control_plane.add_user("../ada: x", groups=["readers"])

    def list_pods():
        return kubectl(control_plane, "-n", namespace, "get", "pods", kubeconfig=ada)

    assert 'User "../ada: x" cannot list' in list_pods()
    kubectl(control_plane, "-n", namespace, "create", "role", "r", "--verb=list", "--resource=pods")
    kubectl(control_plane, "-n", namespace, "create", "rolebinding", "r", "--role=r", "--group=readers")
    wait_for(lambda: "No resources found" in list_pods())


def test_a_pod_needs_no_service_account_and_never_starts(control_plane, namespace):
    assert (
        kubectl(control_plane, "-n", namespace, "run", "p", "--image=x", "-ojsonpath={.status.phase}")
        == "Pending"
    )


def test_crds_are_created_then_updated_and_at_once_in_discovery(control_plane, tmp_path):
    group = "install.example.com"
    (tmp_path / "gadget.yaml").write_text(yaml.safe_dump(crd(group)))
    control_plane.install(tmp_path)
    assert "gadgets" in kubectl(control_plane, "get", "--raw", f"/apis/{group}/v1")
    control_plane.install(crd(group, versions=["v1", "v2"]))
    assert "gadgets" in kubectl(control_plane, "get", "--raw", f"/apis/{group}/v2")
    established = '-ojsonpath={.status.conditions[?(@.type=="Established")].lastTransitionTime}'
    assert kubectl(control_plane, "get", "crd", f"gadgets.{group}", established).startswith("2000-")


def test_a_refused_crd_gives_the_servers_reason(control_plane):
    with pytest.raises(ControlPlaneError, match="at least one dot"):
        control_plane.install(crd("nodots"))


def test_a_crd_whose_kind_is_taken_says_so(control_plane):
    control_plane.install(crd("clash.example.com"))
    with pytest.raises(ControlPlaneError, match=r"others\.clash\.example\.com clashes.*already in use"):
        control_plane.install(crd("clash.example.com", plural="others"))


def test_one_life_with_controllers_a_restart_and_a_compaction_leaves_nothing(temporary):
    with ControlPlane(controller_manager=True, api_server_flags=["--watch-cache=false"]) as plane:
        owner = json.loads(kubectl(plane, "create", "configmap", "owner", "-ojson"))["metadata"]
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}
        kubectl(plane, "create", "configmap", "child")
        patch = json.dumps({"metadata": {"ownerReferences": [reference]}})
        assert "patched" in kubectl(plane, "patch", "configmap", "child", "-p", patch)
        kubectl(plane, "delete", "configmap", "owner")
        wait_for(lambda: "NotFound" in kubectl(plane, "get", "configmap", "child"))

        old = f"/api/v1/configmaps?resourceVersionMatch=Exact&resourceVersion={owner['resourceVersion']}"
        assert "owner" in kubectl(plane, "get", "--raw", old)
        plane.compact_etcd()
        plane.compact_etcd()
        assert "too old" in kubectl(plane, "get", "--raw", old)

        namespace, url = plane.create_namespace(), plane.url
        plane.stop_api_server()
        with pytest.raises(ControlPlaneError, match="refused"):
            plane.create_namespace()
        plane.start_api_server()
        assert plane.url == url
        assert "Active" in kubectl(plane, "get", "namespace", namespace)
        assert len(processes_using(temporary)) == 4
    assert processes_using(temporary) == []
    assert list(temporary.iterdir()) == []


PROGRAM = """
import sys, threading, time
from reconcilekit.testing import ControlPlane

plane = ControlPlane()
thread = threading.Thread(target=plane.__enter__)
thread.start()
thread.join()
try:
    print("pytest" in sys.modules or "hypothesis" in sys.modules, flush=True)
    time.sleep(300)
except KeyboardInterrupt:
    print(plane.create_namespace(), flush=True)
    time.sleep(300)
"""


def test_servers_survive_their_thread_and_ctrl_c_but_not_the_death_of_the_program(temporary):
    # A suite that runs in the background inherits SIGINT ignored.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + PROGRAM
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as parent:
        try:
            assert parent.stdout.readline() == "False\n"
            os.killpg(parent.pid, signal.SIGINT)
            assert parent.stdout.readline().startswith("test-")
            assert len(processes_using(temporary)) == 3
        finally:
            parent.kill()
    wait_for(lambda: not processes_using(temporary))
    assert list(temporary.iterdir()) == []


def test_a_failed_start_quotes_the_log_and_leaves_nothing(temporary):
    with pytest.raises(ControlPlaneError, match=r"(?s)kube-apiserver exited.*unknown flag: --nonsense"):
        ControlPlane(api_server_flags=["--nonsense"]).__enter__()
    assert processes_using(temporary) == []
    assert list(temporary.iterdir()) == []


def test_a_server_that_never_answers_times_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_ASSET_ETCD", script(tmp_path / "etcd", "exec sleep 300"))
    with pytest.raises(ControlPlaneError, match=r"etcd was not ready in 0\.2 s"):
        ControlPlane(start_timeout=timedelta(seconds=0.2)).__enter__()
    monkeypatch.setenv("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT", "100ms")
    with pytest.raises(ControlPlaneError, match=r"etcd was not ready in 0\.1 s"):
        ControlPlane().__enter__()
    monkeypatch.setenv("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT", "soon")
    with pytest.raises(ControlPlaneError, match=r"START_TIMEOUT: .*soon"):
        ControlPlane()


@pytest.mark.parametrize(("complaint", "attempts"), [("address already in use", 5), ("disk full", 1)])
def test_only_a_lost_port_is_tried_again(tmp_path, monkeypatch, complaint, attempts):
    monkeypatch.setenv("TEST_ASSET_ETCD", script(tmp_path / "etcd", f'echo {complaint} | tee -a "$0.runs"'))
    with pytest.raises(ControlPlaneError, match=complaint):
        ControlPlane().__enter__()
    assert len((tmp_path / "etcd.runs").read_text().splitlines()) == attempts


def test_a_program_is_chosen_by_its_own_variable_then_the_assets_folder_then_the_argument(
    tmp_path, monkeypatch
):
    for name in ["own", "assets", "argument"]:
        (tmp_path / name).mkdir()
        script(tmp_path / name / "kubectl", "")
    plane = ControlPlane(binaries=tmp_path / "argument")
    monkeypatch.setenv("TEST_ASSET_KUBECTL", str(tmp_path / "own" / "kubectl"))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    assert plane.kubectl.parent.name == "own"
    monkeypatch.delenv("TEST_ASSET_KUBECTL")
    assert plane.kubectl.parent.name == "assets"
    monkeypatch.delenv("KUBEBUILDER_ASSETS")
    assert plane.kubectl.parent.name == "argument"


def test_a_chosen_folder_without_the_program_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("TEST_ASSET_ETCD", raising=False)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(ControlPlaneError, match="etcd, chosen by KUBEBUILDER_ASSETS, is not an executable"):
        ControlPlane().__enter__()


def test_a_failed_installation_names_the_remedy_and_the_next_one_happens_once(tmp_path, monkeypatch):
    outcomes = [ConnectionError("no route"), None]

    async def solve(*_, **__):
        return []

    async def install(_records, prefix, **_):
        assert not prefix.exists()
        Path(prefix, "bin").mkdir(parents=True)
        if error := outcomes.pop(0):
            raise error

    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr("rattler.install", install)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    for variable in ["TEST_ASSET_KUBECTL", "KUBEBUILDER_ASSETS"]:
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ControlPlaneError, match=r"(?s)no route.*KUBEBUILDER_ASSETS"):
        _ = ControlPlane().kubectl
    assert ControlPlane().kubectl.is_relative_to(tmp_path)
    assert ControlPlane().kubectl.is_relative_to(tmp_path)
    assert outcomes == []


def test_use_outside_the_block_and_a_string_for_a_list_are_explained():
    with pytest.raises(ControlPlaneError, match="not running"):
        _ = ControlPlane().url
    with pytest.raises(TypeError, match=r"write kinds=\['config/crd'\]"):
        ControlPlane(kinds="config/crd")


@pytest.mark.parametrize("listener", ["client", "peer"])
def test_etcd_answers_only_callers_with_its_own_certificate(control_plane, listener, tmp_path):
    folder = control_plane.kubeconfig.parent
    (command,) = (line for line in processes_using(folder.parent) if f"--data-dir={folder}/" in line)
    port = int(re.search(rf"--listen-{listener}-urls=https://127.0.0.1:(\d+)", command)[1])
    user = yaml.safe_load(control_plane.add_user("guest").read_text())["users"][0]["user"]
    (tmp_path / "guest.pem").write_bytes(b"".join(map(base64.b64decode, user.values())))

    def status_with(*certificate):
        tls = ssl.create_default_context(cafile=folder / "etcd-ca.crt")
        if certificate:
            tls.load_cert_chain(*certificate)
        with closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls, timeout=30)) as connection:
            connection.request("GET", "/version")
            return connection.getresponse().status

    assert status_with(folder / "etcd.crt", folder / "etcd.key") == 200
    for certificate in ([], [tmp_path / "guest.pem"]):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status_with(*certificate)
    assert folder.stat().st_mode & 0o077 == 0


def test_kubectl_goes_to_the_control_plane_and_not_to_the_users_own_cluster(control_plane):
    def whoami(**variables):
        command = [control_plane.kubectl, "auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    assert whoami() == whoami(KUBECONFIG="") == "admin"
    assert whoami(KUBECONFIG=str(control_plane.add_user("guest"))) == "guest"
