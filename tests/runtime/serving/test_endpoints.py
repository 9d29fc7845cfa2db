"""Probes, metrics and the debug route, over real sockets."""

import asyncio
import socket
import ssl
import subprocess

import aiohttp
import pytest
from aiohttp import web
from prometheus_client import Counter
from prometheus_client.parser import text_string_to_metric_families

from reconcilekit import ConfigError, ExponentialBackoff, LeaderElection, Manager, ObjectMeta, Result
from reconcilekit.api.authentication.v1 import TokenRequest, TokenRequestSpec
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import ConfigMap, ServiceAccount
from reconcilekit.api.rbac.v1 import ClusterRole, ClusterRoleBinding
from reconcilekit.client import ConnectError
from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from tests.support.kinds import config_map, key
from tests.support.observing import seconds
from tests.support.operator import eventually

ANY_PORT = "127.0.0.1:0"


async def fetch(address, path, *, scheme="http", **options):
    async with aiohttp.ClientSession() as session:  # noqa: SIM117
        async with session.get(f"{scheme}://{address[0]}:{address[1]}{path}", **options) as reply:
            return reply.status, await reply.text()


async def nothing(request):
    pass


async def test_probes_answer_in_the_api_servers_format_on_a_standby_too(control_plane, client, namespace):
    async def broken():
        raise OSError("the disk is full")

    election = LeaderElection(name="lock", namespace=namespace)
    await client.create(Lease(metadata=ObjectMeta(name="lock", namespace=namespace)))
    leader = Manager(control_plane.config, leader_election=election)
    standby = Manager(control_plane.config, leader_election=election, health_probe_bind_address=ANY_PORT)
    standby.add_ready_check("zeta", lambda: True)
    standby.add_ready_check("disk", broken)
    standby.add_ready_check("flag", lambda: False)
    async with leader.running():
        await leader.elected.wait()
        async with standby.running():
            paths = [
                "/healthz",
                "/readyz",
                "/readyz?exclude=disk&exclude=flag",
                "/readyz/zeta",
                "/readyz/nope",
            ]
            paths += ["/readyz/disk", "/readyz?verbose&exclude=disk&exclude=flag"]
            answers = [await fetch(standby.health_probe_address, path) for path in paths]
            with pytest.raises(RuntimeError, match="before the Manager starts"):
                standby.add_health_check("late", lambda: True)
    assert answers == [
        (200, "ok"),
        (
            500,
            "[-]disk failed: reason withheld\n[-]flag failed: reason withheld\n[+]zeta ok\nreadyz check failed\n",
        ),
        (200, "ok"),
        (200, "ok"),
        (404, "no such check\n"),
        (500, "internal server error: OSError; see the operator's log\n"),
        (200, "[+]disk excluded: ok\n[+]flag excluded: ok\n[+]zeta ok\nreadyz check passed\n"),
    ]
    with pytest.raises(aiohttp.ClientConnectionError):
        await fetch(standby.health_probe_address, "/healthz")


async def test_servers_are_off_by_default_and_a_port_in_use_fails_the_start(control_plane):
    off = Manager(metrics_bind_address="0")
    assert (off.metrics_address, off.health_probe_address) == (None, None)
    with pytest.raises(ValueError, match="like :8080"):
        Manager(metrics_bind_address="8080")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        manager = Manager(control_plane.config, metrics_bind_address=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(ConfigError, match=r"cannot serve metrics .*in use"):
            await manager.run()


async def test_metrics_have_controller_runtimes_names_beside_the_users_own(control_plane, namespace):
    async def hello(request):
        return web.Response(text="hello")

    manager = Manager(control_plane.config, namespaces=[namespace], metrics_bind_address=ANY_PORT)
    manager.controller(ConfigMap).complete(nothing, workers=3)
    manager.add_route("/hello", hello)
    Counter("mine", "Mine.", registry=manager.registry).inc()
    async with manager.running():
        await eventually(lambda: manager.snapshot().controllers[0].working)
        _, text = await fetch(manager.metrics_address, "/metrics")
        assert await fetch(manager.metrics_address, "/hello") == (200, "hello")
        assert (await fetch(manager.metrics_address, "/debug/controllers"))[0] == 404
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def values(name, label):
        return {sample.labels.get(label): sample.value for sample in samples if sample.name == name}

    results = dict.fromkeys(("success", "error", "requeue", "requeue_after"), 0)
    assert values("controller_runtime_reconcile_total", "result") == results
    for name in ("reconcile_errors", "terminal_reconcile_errors", "reconcile_panics", "reconcile_timeouts"):
        assert values(f"controller_runtime_{name}_total", "controller") == {"configmap": 0}
    assert values("controller_runtime_max_concurrent_reconciles", "controller") == {"configmap": 3}
    assert values("rest_client_requests_total", "host").keys() == {control_plane.url.removeprefix("https://")}
    assert values("mine_total", "") == {None: 1}
    assert values("process_resident_memory_bytes", "")[None] > 0
    assert " ".join(values("controller_runtime_reconcile_time_seconds_bucket", "le")) == (
        "0.005 0.01 0.025 0.05 0.1 0.15 0.2 0.25 0.3 0.35 0.4 0.45 0.5 0.6 0.7 0.8 0.9 1.0 1.25 1.5 1.75 "
        "2.0 2.5 3.0 3.5 4.0 4.5 5.0 6.0 7.0 8.0 9.0 10.0 15.0 20.0 25.0 30.0 40.0 50.0 60.0 +Inf"
    )
    bounds = list(map(float, values("workqueue_work_duration_seconds_bucket", "le")))
    assert bounds[:-1] == pytest.approx([10.0**power for power in range(-8, 4)])


async def test_queue_metrics_count_from_when_a_key_is_ready(cluster):
    async def slowly(request):
        await asyncio.sleep(10)

    def metric(name, **labels):
        return manager.registry.get_sample_value(
            f"workqueue_{name}", {"name": "c", "controller": "c"} | labels
        )

    controllers = []
    manager = await cluster.start(
        lambda m: controllers.append(m.controller(ConfigMap, name="c").complete(slowly, workers=2))
    )
    await cluster.settle()
    for name, delay, priority in (("a", 0, 0), ("b", 2, 0), ("c", 3, 0), ("c", 4, 0)):
        controllers[0].enqueue(key(name), after=seconds(delay), priority=priority)
    await cluster.advance(seconds(5))
    controllers[0].enqueue(key("c"), priority=7)
    assert (metric("adds_total"), metric("retries_total")) == (3, 3)
    assert (metric("depth", priority="0"), metric("depth", priority="7")) == (0, 1)
    assert metric("unfinished_work_seconds") == pytest.approx(8)
    assert metric("longest_running_processor_seconds") == pytest.approx(5)
    assert manager.registry.get_sample_value("controller_runtime_active_workers", {"controller": "c"}) == 2
    await cluster.advance(seconds(60))
    assert (metric("queue_duration_seconds_sum"), metric("work_duration_seconds_sum")) == pytest.approx(
        (7, 30)
    )
    for priority in range(100, 130):
        controllers[0].enqueue(key(f"p{priority}"), priority=priority)
    assert metric("depth", priority="exceeded_cardinality_limit") == 7


async def test_an_attempt_without_a_reply_is_counted_as_an_error(cluster):
    def refuse(call):
        raise ConnectError

    manager = await cluster.start(id)
    with cluster.intercept(refuse), pytest.raises(ConnectError):
        await manager.client.create(config_map())
    labels = {"code": "<error>", "method": "POST", "host": cluster.transport.host}
    assert manager.registry.get_sample_value("rest_client_requests_total", labels) == 1


async def test_the_debug_route_tells_what_each_key_is_doing_and_shows_no_contents(
    control_plane, client, namespace
):
    async def reconcile(request):
        match request.key.name:
            case "a-failing":
                raise OSError("the disk is full")
            case "b-periodic":
                return Result(requeue_after=seconds(900))
        return await asyncio.Future()

    for name in ("a-failing", "b-periodic", "c-stuck", "d-behind"):
        await client.create(config_map(name, namespace, password="s3cret"))
    manager = Manager(
        control_plane.config, namespaces=[namespace], metrics_bind_address=ANY_PORT, debug_route=True
    )
    manager.controller(ConfigMap).complete(reconcile, rate_limiter=ExponentialBackoff(base=seconds(900)))
    async with manager.running(), aiohttp.ClientSession() as session:
        await eventually(
            lambda: [one.key.name for one in manager.snapshot().controllers[0].running] == ["c-stuck"]
        )
        async with session.get("http://{}:{}/debug/controllers".format(*manager.metrics_address)) as reply:
            answer = await reply.json()
    (controller,), (informer,) = answer["controllers"], answer["informers"]
    states = ("backing_off", "scheduled", "running", "queued")
    assert [entry["key"].partition("/")[2][0] for state in states for entry in controller[state]] == list(
        "abcd"
    )
    failing = controller["backing_off"][0]
    assert (failing["last_error"].partition(" for ")[0], failing["failures"]) == (
        "OSError; see the operator's log",
        1,
    )
    assert "disk is full" not in str(answer)
    assert (informer["gvk"], informer["size"], informer["since_last_contact"] >= 0) == (
        "ConfigMap (v1)",
        4,
        True,
    )
    assert "s3cret" not in str(answer)


async def test_secured_metrics_admit_only_tokens_that_rbac_allows(control_plane, client, namespace, tmp_path):
    async def bearer(name):
        account = await client.create(ServiceAccount(metadata=ObjectMeta(name=name, namespace=namespace)))
        request = await client.subresource(account, "token").create(TokenRequest(spec=TokenRequestSpec()))
        return {"Authorization": f"Bearer {request.status.token}"}

    metadata = {"metadata": {"name": namespace}}
    await client.create(
        ClusterRole.from_dict(metadata | {"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]})
    )
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": namespace},
        "subjects": [{"kind": "ServiceAccount", "name": "scraper", "namespace": namespace}],
    }
    await client.create(ClusterRoleBinding.from_dict(metadata | binding))
    scraper = control_plane.add_user(f"system:serviceaccount:{namespace}:scraper")
    may_scrape = [control_plane.kubectl, "--kubeconfig", scraper, "auth", "can-i", "get", "/metrics"]
    await eventually(lambda: subprocess.run(may_scrape, capture_output=True, check=False).returncode == 0)
    callers = [{}, {"Authorization": "Bearer nonsense"}, await bearer("other"), await bearer("scraper")]
    authority, serving = CertificateAuthority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(*authority.issue_server().write(tmp_path, "tls"))
    trust = ssl.create_default_context(cadata=authority.certificate.decode())
    manager = Manager(control_plane.config, metrics_bind_address=ANY_PORT)
    manager.secure_metrics(serving)
    async with manager.running():
        replies = [
            await fetch(manager.metrics_address, "/metrics", scheme="https", ssl=trust, headers=h)
            for h in callers
        ]
    assert [status for status, _ in replies] == [401, 401, 403, 200]
