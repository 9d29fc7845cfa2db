import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import reconcilekit.api
from reconcilekit.api.apps.v1 import Deployment
from reconcilekit.api.authentication.v1 import TokenRequestStatus, TokenReviewSpec
from reconcilekit.api.core.v1 import Container, Pod, Secret
from reconcilekit.codegen import models_from_openapi
from reconcilekit.model import Model, ObjectMeta, Resource, definition_of
from reconcilekit.model.base import fields_of
from tests.codegen.server import create, kubectl
from tests.support.crds import loaded
from tools.generate_api import generate

API = Path(reconcilekit.api.__file__).parent
MODULES = [
    importlib.import_module(f"reconcilekit.api.{file.parent.name}.{file.stem}")
    for file in sorted(API.glob("*/v*.py"))
]
CLASSES = [getattr(module, name) for module in MODULES for name in module.__all__]
KINDS = {definition_of(cls).gvk: cls for cls in CLASSES if issubclass(cls, Resource)}


def get(plane, path):
    return json.loads(kubectl(plane, "get", "--raw", path))


def read_fully(value):
    """The number of values in a model, all of which must be declared and readable."""
    if isinstance(value, Model):
        declared = {each.wire_name: each.name for each in fields_of(type(value))}
        assert value.to_dict().keys() - {"apiVersion", "kind"} <= declared.keys()
        return sum(read_fully(getattr(value, declared[key])) for key in value.to_dict() if key in declared)
    return sum(map(read_fully, value)) if isinstance(value, list) else 1


def test_the_committed_modules_have_all_that_the_generator_makes_of_an_older_server(control_plane, tmp_path):
    paths = get(control_plane, "/openapi/v3")["paths"]
    groups = {f"apis/{gvk.api_version}" if gvk.group else "api/v1" for gvk in KINDS}
    generate([get(control_plane, f"/openapi/v3/{path}") for path in paths if path in groups], tmp_path)
    files = list(tmp_path.glob("*/v*.py"))
    assert len(files) == len(MODULES)
    demanded_since = set()
    for file in files:
        ours = importlib.import_module(f"reconcilekit.api.{file.parent.name}.{file.stem}")
        with loaded(file.read_text()) as theirs:
            for name in theirs.__all__:
                declared = {each.name: each for each in fields_of(getattr(ours, name))}
                for old in fields_of(getattr(theirs, name)):
                    new = declared[old.name]
                    assert new.wire_name == old.wire_name
                    assert len({str(each.attribute.type).removesuffix(" | None") for each in (old, new)}) == 1
                    if old.has_default and not new.has_default:
                        demanded_since.add(f"{name}.{old.name}")
    # Reading one of these raises if it is absent, and the older server refuses an object without it too.
    assert demanded_since == {"TokenReviewSpec.token", "ValidatingAdmissionPolicyBindingSpec.policy_name"}


def test_every_kind_in_discovery_has_a_class_with_its_plural_and_scope(control_plane):
    known = {(gvk.api_version, gvk.kind): definition_of(cls) for gvk, cls in KINDS.items()}
    for api_version in {api_version for api_version, _ in known}:
        for served in get(control_plane, "/api/v1" if api_version == "v1" else f"/apis/{api_version}")[
            "resources"
        ]:
            if "/" not in served["name"]:
                definition = known.pop((api_version, served["kind"]))
                assert (definition.plural, definition.namespaced) == (served["name"], served["namespaced"])
    subresources, newer = (
        {"Eviction", "Scale", "TokenRequest"},
        {"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"},
    )
    assert {kind for _, kind in known} == subresources | newer


def test_every_annotation_and_default_resolves():
    for cls in CLASSES:
        empty = cls()
        for each in fields_of(cls):
            assert each.codec
            if each.has_default:
                getattr(empty, each.name)
        assert empty.to_dict().keys() <= {"apiVersion", "kind"}


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/services",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
        "/apis/apiregistration.k8s.io/v1/apiservices",
    ],
)
def test_the_servers_own_objects_are_fully_declared(control_plane, path):
    listing = get(control_plane, path)
    (cls,) = (cls for gvk, cls in KINDS.items() if f"{gvk.kind}List" == listing["kind"])
    assert sum(read_fully(cls.from_dict(item)) for item in listing["items"]) > 10


def test_a_deployment_is_built_through_its_defaults_and_sends_only_what_was_set(control_plane, namespace):
    deployment = Deployment(metadata=ObjectMeta(name="web"))
    deployment.spec.selector.match_labels["app"] = "web"
    deployment.spec.template.metadata.labels["app"] = "web"
    deployment.spec.template.spec.containers.append(Container(name="web", image="web:1"))
    assert deployment.to_dict()["spec"]["template"]["spec"] == {
        "containers": [{"name": "web", "image": "web:1"}]
    }
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
    stored = Deployment.from_dict(create(control_plane, path, deployment.to_dict()))
    assert stored.spec.strategy.rolling_update.max_surge == "25%"
    assert read_fully(stored) > 20


def test_what_go_holds_by_value_needs_no_check_for_none():
    pod = Pod()
    assert (pod.status.phase, pod.status.pod_ips, pod.spec.node_selector) == (None, [], {})
    assert pod.spec.affinity is None


def test_secrets_stay_out_of_repr():
    secret = Secret(data={"a": b"hunter2"}, string_data={"b": "hunter2"})
    assert "hunter2" not in repr(
        [secret, TokenRequestStatus(token="hunter2"), TokenReviewSpec(token="hunter2")]
    )
    assert secret.to_dict()["data"] == {"a": "aHVudGVyMg=="}


LAZINESS = """
import sys

def loaded():
    modules = [name.split(".") for name in sys.modules if name.startswith("reconcilekit.api.")]
    return {parts[2] for parts in modules if len(parts) == 4}

import reconcilekit
before = loaded()
from reconcilekit.api.batch.v1 import Job
job = Job.from_dict({"spec": {"parallelism": 2, "template": {}}})
assert job.spec.parallelism == 2 and job.to_dict()
print(sorted(loaded() - before))
assert job.spec.template.spec.containers == []
print("core" in loaded())
"""


def test_importing_a_group_loads_no_other_until_a_field_needs_it():
    output = subprocess.check_output([sys.executable, "-c", LAZINESS], text=True)
    assert output.splitlines() == ["['batch']", "True"]


def test_no_group_imports_another():
    # Apart from the package's own top level, which is free to load what the runtime needs.
    program = f"""
import importlib, sys, types
sys.modules["reconcilekit"] = package = types.ModuleType("reconcilekit")
package.__path__ = [{str(API.parent)!r}]
names = {sorted((module.__name__ for module in MODULES), key=lambda name: "core" in name)!r}
for count, name in enumerate(names, start=1):
    importlib.import_module(name)
    assert [name for name in names if name in sys.modules] == names[:count], name
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_openapi_gives_descriptions_on_request_and_names_a_missing_group(control_plane):
    document = get(control_plane, "/openapi/v3/apis/coordination.k8s.io/v1")
    described = document["components"]["schemas"]["io.k8s.api.coordination.v1.Lease"]["description"]
    assert described in models_from_openapi([document], "coordination.k8s.io/v1")
    with pytest.raises(ValueError, match="no kinds of apps/v1"):
        models_from_openapi([document], "apps/v1")
