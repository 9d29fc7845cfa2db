import enum
import json
from datetime import datetime, timedelta
from typing import Any, Literal

import pytest
import yaml

from reconcilekit.api.apps.v1 import StatefulSetSpec
from reconcilekit.api.batch.v1 import JobTemplateSpec
from reconcilekit.api.core.v1 import ConfigMap, PodTemplateSpec, ServiceSpec
from reconcilekit.codegen import crd_from_model
from reconcilekit.model import (
    Column,
    Condition,
    Model,
    Quantity,
    Resource,
    Rule,
    ScalePaths,
    Unstructured,
    field,
    model,
    resource,
)
from tests.codegen.server import RefusedError, accepts, create, kubectl


class Colour(enum.Enum):
    RED = "Red"
    BLUE = "Blue"


@model
class Port(Model):
    name: str | None = None
    number: int


@model
class Tree(Model):
    label: str
    children: "list[Tree]" = field(factory=list)


@model(rules=[Rule("self.replicas <= self.limit", message="over the limit")])
class GizmoSpec(Model):
    """What is wanted.

    In two paragraphs.
    """

    replicas: int = field(default=1, minimum=1)
    """How many."""
    limit: int = field(default=10, maximum=99, description="At most.")
    owner: str = field(default="", pattern="^[a-z]+$", rules=[Rule("self != 'root'")])
    provider_id: str | None = field(default=None, name="providerID")
    colour: Colour = Colour.RED
    mode: Literal["Fast", "Slow"] | None = None
    surge: int | str | None = None
    memory: Quantity = field(default=Quantity("1Gi"))
    every: timedelta = timedelta(seconds=90)
    since: datetime | None = None
    blob: bytes | None = None
    ratio: float | int | None = None
    ports: list[Port] = field(factory=list, list_map_keys=["name"])
    tags: list[str] = field(factory=lambda: ["new"], schema={"items": {"maxLength": 3}})
    gaps: list[int | None] = field(factory=list)
    weights: dict[str, int] = field(factory=dict)
    settings: dict[str, Any] = field(factory=dict)
    anything: Any = None
    manifest: Unstructured | None = None
    tree: Tree | None = None
    template: PodTemplateSpec | None = None


@model
class GizmoStatus(Model):
    replicas: int = 0
    conditions: list[Condition] = field(factory=list)


@resource(
    "crd.example.com/v1",
    short_names=["gz"],
    categories=["toys"],
    columns=[Column("Wanted", ".spec.replicas", type="integer")],
    scale=ScalePaths(),
    rules=[Rule("self.metadata.name != 'forbidden'")],
)
class Gizmo(Resource):
    """A thing to test with."""

    spec: GizmoSpec
    status: GizmoStatus = field(factory=GizmoStatus)


@resource("crd.example.com/v1beta1", kind="Gizmo")
class OldGizmo(Resource):
    spec: dict[str, Any]


@pytest.fixture(scope="module")
def store(control_plane):
    control_plane.install(Gizmo, OldGizmo)
    namespace = control_plane.create_namespace()

    def store(spec, **metadata):
        body = Gizmo.from_dict({"metadata": metadata or {"generateName": "g-"}, "spec": spec}).to_dict()
        return create(control_plane, f"/apis/crd.example.com/v1/namespaces/{namespace}/gizmos", body)

    return store


def root_schema(cls):
    return crd_from_model(cls)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def test_docstrings_become_descriptions():
    root = root_schema(Gizmo)
    spec = root["properties"]["spec"]
    assert root["description"] == "A thing to test with."
    assert spec["description"] == "What is wanted.\n\nIn two paragraphs."
    assert spec["properties"]["replicas"]["description"] == "How many."
    assert spec["properties"]["limit"]["description"] == "At most."
    assert "description" not in root["properties"]["status"]


def test_an_inherited_field_of_a_local_class_keeps_its_docstring():
    @model
    class Base(Resource):
        size: int
        """How big."""

    @resource("example.com/v1")
    class Derived(Base):
        pass

    assert root_schema(Derived)["properties"]["size"] == {"type": "integer", "description": "How big."}


def test_the_server_fills_in_the_defaults_that_python_reads(store):
    expected = {
        "replicas": 1,
        "limit": 10,
        "colour": "Red",
        "memory": "1Gi",
        "every": "1m30s",
        "tags": ["new"],
    }
    assert store({})["spec"] == expected


def test_the_server_keeps_what_is_declared_or_free_form_and_prunes_the_rest(store):
    spec = {
        "providerID": "aws:///i-1",
        "surge": "10%",
        "memory": 5,
        "since": "2024-01-02T03:04:05Z",
        "blob": "aGk=",
        "ratio": 0.5,
        "gaps": [1, None],
        "weights": {"a": 1},
        "settings": {"a": {"b": [1]}},
        "anything": [1, {"a": 2}],
        "manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "b"}},
        "tree": {"label": "a", "children": [{"label": "b", "children": [{"label": "c"}]}]},
        "template": {
            "metadata": {"labels": {"app": "a"}},
            "spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "100m"}}}]},
        },
    }
    stored = store(spec | {"undeclared": 1})["spec"]
    assert {key: stored[key] for key in spec} == spec
    assert "undeclared" not in stored


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (None, "spec: Required"),
        ({"replicas": 0}, "greater than or equal to 1"),
        ({"limit": 100}, "less than or equal to 99"),
        ({"replicas": 11}, "over the limit"),
        ({"owner": "A"}, "should match"),
        ({"owner": "root"}, "failed rule"),
        ({"colour": "Green"}, "Unsupported value"),
        ({"mode": "Idle"}, "Unsupported value"),
        ({"surge": True}, "spec.surge"),
        ({"memory": "lots"}, "should match"),
        ({"every": "1 day"}, "should match"),
        ({"since": "yesterday"}, "date-time"),
        ({"tags": ["long"]}, "Too long"),
        ({"ports": [{"name": "a", "number": 1}, {"name": "a", "number": 2}]}, "Duplicate"),
        ({"ports": [{"number": 1}]}, "name: Required"),
        ({"manifest": {"data": {}}}, "kind: Required"),
        ({"template": {"spec": {}}}, "containers: Required"),
    ],
)
def test_the_server_refuses_what_the_model_forbids(store, spec, complaint):
    with pytest.raises(RefusedError, match=complaint):
        store(spec)


def test_a_rule_on_the_kind_sees_the_whole_object(store):
    with pytest.raises(RefusedError, match="failed rule"):
        store({}, name="forbidden")


def test_names_columns_subresources_and_versions_work_in_kubectl(control_plane, store, tmp_path):
    namespace = store({}, name="shown")["metadata"]["namespace"]

    def run(*arguments):
        return kubectl(control_plane, f"--cache-dir={tmp_path}", "-n", namespace, *arguments)

    run("scale", "gizmos.crd.example.com/shown", "--replicas=3")
    assert run("get", "gz", "shown").split() == ["NAME", "WANTED", "shown", "3"]
    assert "shown" in run("get", "toys")
    run("patch", "gz", "shown", "--subresource=status", "--type=merge", "-p", '{"status": {"replicas": 2}}')
    assert json.loads(run("get", "gz", "shown", "-ojson"))["status"] == {"replicas": 2}
    old = json.loads(run("get", "gizmos.v1beta1.crd.example.com", "shown", "-ojson"))
    assert (old["apiVersion"], old["spec"]["replicas"]) == ("crd.example.com/v1beta1", 3)


def test_conditions_merge_by_type():
    conditions = root_schema(Gizmo)["properties"]["status"]["properties"]["conditions"]
    assert conditions["x-kubernetes-list-map-keys"] == ["type"]


def test_the_largest_built_in_types_can_be_embedded(control_plane):
    @resource("crd.example.com/v1", namespaced=False)
    class Bundle(Resource):
        workload: StatefulSetSpec
        job: JobTemplateSpec
        service: ServiceSpec

    assert accepts(control_plane, crd_from_model(Bundle))


def test_a_crd_is_plain_data_that_shares_nothing():
    text = yaml.safe_dump(crd_from_model(Gizmo))
    assert "&id" not in text
    root_schema(Gizmo)["properties"]["kind"]["type"] = "edited"
    assert yaml.safe_dump(crd_from_model(Gizmo)) == text


def test_classes_that_make_no_crd_are_explained():
    @resource("crd.example.com/v2")
    class Other(Resource):
        ports: list[Port] = field(list_map_keys=["nmae"])

    with pytest.raises(ValueError, match="group with a dot"):
        crd_from_model(ConfigMap)
    with pytest.raises(ValueError, match="Gizmo, Other: the versions of a CRD must agree"):
        crd_from_model(Gizmo, Other)
    with pytest.raises(ValueError, match="exactly one class"):
        crd_from_model(Gizmo, Gizmo)
    with pytest.raises(TypeError, match=r"Other\.ports: list_map_keys names 'nmae'"):
        crd_from_model(Other)
