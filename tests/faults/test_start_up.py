import re

import aiohttp

from examples.widget_operator import Widget
from reconcilekit import Client
from reconcilekit.api.rbac.v1 import Role, RoleBinding
from reconcilekit.testing import ControlPlane
from tests.support.operator import eventually
from tests.support.widgets import Widgets


async def test_a_crd_may_be_installed_after_the_operator_has_started():
    with ControlPlane() as plane:
        async with Client(plane.config) as client:
            widgets = Widgets(client, "default")
            with widgets.operator(plane.kubeconfig) as operator:
                await operator.says("does not serve Widget (bench.reconcilekit.dev/v1); install its Custom")
                plane.install(Widget)
                await widgets.create("a")
                await widgets.converge()
                assert operator.output.count("does not serve") == 1


async def test_a_role_in_one_namespace_is_enough_and_may_come_late(widgets, control_plane, client):
    async def status(what, path):
        address = re.search(rf"serving {what} .*address=(\S+)", operator.output)[1]
        async with aiohttp.ClientSession() as session, session.get(f"http://{address}{path}") as reply:
            return reply.status

    async def is_ready():
        return await status("probes", "/readyz") == 200

    await widgets.create("a")
    flags = ["--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0"]
    with widgets.operator(control_plane.add_user(widgets.namespace), *flags) as operator:
        await operator.says('cannot list resource "widgets"')
        asked = [("probes", "/healthz"), ("metrics", "/metrics"), ("probes", "/readyz")]
        assert [await status(*question) for question in asked] == [200, 200, 500]
        metadata = {"metadata": {"name": "operator", "namespace": widgets.namespace}}
        resources = ["widgets", "widgets/status", "configmaps"]
        rule = {"apiGroups": ["", "bench.reconcilekit.dev"], "resources": resources, "verbs": ["*"]}
        await client.create(Role.from_dict(metadata | {"rules": [rule]}))
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
            "subjects": [{"kind": "User", "name": widgets.namespace}],
        }
        await client.create(RoleBinding.from_dict(metadata | binding))
        await widgets.converge()
        await eventually(is_ready)
        assert "Traceback" not in operator.output
