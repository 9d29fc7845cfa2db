"""What it is like to work with the classes of somebody else's CRD."""

import asyncio
import gc
import os
import tracemalloc
from pathlib import Path

import pytest

from reconcilekit import (
    Error,
    InvalidError,
    LabelSelector,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    resource,
    set_condition,
)
from reconcilekit.api.apps.v1 import Deployment, DeploymentSpec
from reconcilekit.api.core.v1 import ConfigMapKeySelector, PodTemplateSpec, SecretKeySelector
from reconcilekit.codegen import crd_from_model, models_from_crds, read_crds
from reconcilekit.testing import ControlPlaneError
from tests.support.crds import TEXT, TIME, array, crd, imported, loaded, obj

COUNT = {"type": "integer"}
TEMPLATE = {
    "metadata": {"labels": {"app": "web"}},
    "spec": {"containers": [{"name": "web", "image": "web:1"}]},
}


@resource("others.example.com/v1")
class Worker(Resource):
    template: PodTemplateSpec


def template_schema():
    return crd_from_model(Worker)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][
        "template"
    ]


async def test_a_status_with_required_fields_is_filled_from_nothing(control_plane, client, namespace):
    status = obj("parents", "ready", "totals", parents=array(TEXT), ready=COUNT, totals=obj("all", all=COUNT))
    control_plane.install(definition := crd("Route", status=status))
    with imported(definition) as module:
        route = await client.create(module.Route(metadata=ObjectMeta(name="a", namespace=namespace)))
        assert (route.status.parents, route.status.ready, route.status.totals.all) == ([], 0, 0)
        assert "status" not in route.to_dict()
        route.status.parents.append("gateway")
        await client.patch_status(route)
        stored = await client.get(module.Route, route.key)
    assert stored.to_dict()["status"] == {"parents": ["gateway"], "ready": 0, "totals": {"all": 0}}


@pytest.mark.parametrize(
    ("kind", "condition"),
    [
        ("Bare", obj("type", "status", type=TEXT, status=TEXT)),
        (
            "Loose",
            obj(
                type=TEXT, status=TEXT, reason=TEXT, message=TEXT | {"minLength": 1}, lastTransitionTime=TIME
            ),
        ),
        ("Stamped", obj("type", "status", "lastUpdateTime", type=TEXT, status=TEXT, lastUpdateTime=TIME)),
        ("Textual", obj("type", "status", type=TEXT, status=TEXT, reason=TEXT, lastTransitionTime=TEXT)),
    ],
)
async def test_set_condition_serves_a_kinds_own_condition_class(
    control_plane, client, namespace, kind, condition
):
    control_plane.install(definition := crd(kind, status=obj(conditions=array(condition))))
    with imported(definition) as module:
        thing = await client.create(getattr(module, kind)(metadata=ObjectMeta(name="a", namespace=namespace)))
        for ready in (False, True):
            assert set_condition(
                thing.status.conditions, "Ready", ready, reason="Seen", observed_generation=1
            )
            await client.patch_status(thing)
        assert not set_condition(thing.status.conditions, "Ready", True, reason="Seen", observed_generation=1)
        (stored,) = (await client.get(type(thing), thing.key)).to_dict()["status"]["conditions"]
    assert stored["status"] == "True"
    assert stored.keys() == condition["properties"].keys() - {"message"}


@pytest.mark.parametrize("age", ["same", "older", "newer"])
def test_a_pod_template_of_any_age_is_ours(age):
    schema = template_schema()
    pod = schema["properties"]["spec"]["properties"]
    if age == "older":
        del pod["resourceClaims"], pod["hostUsers"], pod["containers"]["items"]["properties"]["resizePolicy"]
    if age == "newer":
        pod["addedLater"] = TEXT
    with imported(crd("Worker", template=schema)) as module:
        worker = module.Worker.from_dict({"template": TEMPLATE})
        deployment = Deployment(spec=DeploymentSpec(selector=LabelSelector(), template=worker.template))
    assert deployment.to_dict()["spec"]["template"] == TEMPLATE


@pytest.mark.parametrize(
    ("holder", "expected"), [("Secret", SecretKeySelector), ("ConfigMap", ConfigMapKeySelector)]
)
def test_built_in_types_of_one_shape_are_told_apart_by_their_descriptions(holder, expected):
    optional = {"type": "boolean", "description": f"Whether the {holder} may be missing."}
    with imported(crd("Scraper", extraConfig=obj("key", key=TEXT, name=TEXT, optional=optional))) as module:
        assert type(module.Scraper.from_dict({"extraConfig": {"key": "a"}}).extra_config) is expected


def test_a_small_shape_that_only_resembles_a_built_in_type_keeps_its_own_class():
    surge = {"x-kubernetes-int-or-string": True}
    strategy = obj(type=TEXT, rollingUpdate=obj(maxSurge=surge, maxUnavailable=surge))
    assert "reconcilekit.api" not in models_from_crds(
        [crd("Fleet", strategy=strategy, target=obj(name=TEXT))]
    )


async def test_an_enum_reads_a_newer_value_and_is_still_enforced(control_plane, client, namespace):
    with imported(crd("Run", phase=TEXT | {"enum": ["Running", "Done"]})) as module:
        run = module.Run.from_dict({"metadata": {"name": "a", "namespace": namespace}, "phase": "Paused"})
        assert run.phase == "Paused"
        control_plane.install(module.Run)
        with pytest.raises(InvalidError, match="Unsupported value"):
            await client.create(run)


def test_one_shape_in_many_places_is_one_class_with_the_shortest_name():
    steps = {f"step{n}": obj(image=TEXT, script=TEXT | {"description": f"Of step {n}."}) for n in range(50)}
    with imported(crd("Flow", spec=obj(**steps, end=steps["step0"]))) as module:
        spec = module.Flow.from_dict({"spec": {name: {} for name in steps}}).spec
        assert {type(getattr(spec, name)).__name__ for name in steps} == {"FlowSpecEnd"}


def test_kinds_of_one_shape_each_have_a_spec_under_their_own_name():
    with imported(crd("Issuer", spec=obj(url=TEXT)), crd("ClusterIssuer", spec=obj(url=TEXT))) as module:
        assert module.ClusterIssuerSpec is module.IssuerSpec


def test_the_memory_of_an_imported_module_is_linear_in_its_classes():
    def bytes_per_class(count):
        source = models_from_crds([crd("Wide", **{f"part{n}": obj(**{f"f{n}": TEXT}) for n in range(count)})])
        tracemalloc.start()
        try:
            with loaded(source):
                gc.collect()
                return tracemalloc.get_traced_memory()[0] / count
        finally:
            tracemalloc.stop()

    assert bytes_per_class(600) < 1.3 * bytes_per_class(60)


def test_crds_that_spell_out_pod_templates_import_to_little_code():
    kinds = [
        crd(f"Kind{n}", spec=obj(scheduler=template_schema(), worker=template_schema())) for n in range(3)
    ]
    assert len(models_from_crds(kinds).splitlines()) < 100
    if upstream := os.environ.get("RECONCILEKIT_UPSTREAM_CRDS"):
        assert len(models_from_crds(read_crds(Path(upstream, "dask"))).splitlines()) < 1000


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        (COUNT | {"default": "1"}, "value.default has '1', which is not of type integer"),
        (COUNT | {"minimum": 1, "default": 0}, "below the minimum"),
        (TEXT | {"enum": ["a"], "default": "b"}, "not in the enum"),
        (TEXT | {"pattern": "^(?!kube-).*$"}, "value.pattern .* look-around"),
        (obj("a", a=TEXT) | {"default": {}}, "lacks the required a"),
        (obj(a=TEXT) | {"default": {"b": 1}}, "'b', which is no field"),
        (obj(a=TEXT) | {"additionalProperties": TEXT}, "cannot stand beside properties"),
        ({"type": "array"}, "value.items is missing"),
        ({"description": "No type."}, "value.type is missing"),
        (array(TEXT, uniqueItems=True), "uniqueItems is not allowed"),
        (
            array(obj(a=TEXT), **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]}),
            "names 'a'",
        ),
    ],
)
async def test_what_the_real_server_refuses_neither_imports_nor_installs_in_memory(
    control_plane, cluster, schema, complaint
):
    definition = crd("Refused", value=schema)
    with pytest.raises(ControlPlaneError):
        control_plane.install(definition)
    with pytest.raises(ValueError, match=complaint):
        models_from_crds([definition])
    with pytest.raises(InvalidError, match=complaint):
        cluster.install(definition)


def test_a_schema_is_imported_up_to_the_limit_of_nesting_and_refused_past_it():
    def nested(depth):
        schema = TEXT
        for _ in range(depth):
            schema = obj(a=schema)
        return crd("Deep", a=schema)

    with imported(nested(45)) as module:
        assert crd_from_model(module.Deep)["spec"]["names"]["kind"] == "Deep"
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        models_from_crds([nested(5000)])


@pytest.mark.cluster("memory", "real")
@pytest.mark.parametrize(("kind", "pattern"), [("Posix", "^[[:alpha:]]+$"), ("Letter", r"^\p{L}+$")])
async def test_a_pattern_is_read_as_go_reads_it(cluster, kind, pattern):
    cluster.install(definition := crd(kind, value=TEXT | {"pattern": pattern}))
    with imported(definition) as module:
        cls = getattr(module, kind)
        await cluster.client.create(cls(metadata=ObjectMeta(name="a", namespace="default"), value="abc"))
        with pytest.raises(InvalidError, match="should match"):
            await cluster.client.create(cls(metadata=ObjectMeta(name="b", namespace="default"), value="a:]"))


async def test_failures_back_off_where_conditions_have_no_observed_generation(cluster):
    condition = obj(
        "type", "status", type=TEXT, status=TEXT, reason=TEXT, message=TEXT, lastTransitionTime=TIME
    )
    cluster.install(definition := crd("Legacy", status=obj(conditions=array(condition))))
    runs = []

    class Failing(ObjectReconciler):
        condition = "Ready"

        async def reconcile(self, _):
            runs.append(None)
            await asyncio.sleep(0.1)
            raise Error(f"the cloud refused request {len(runs)}")

    with imported(definition) as module:
        await cluster.start(
            lambda manager: manager.controller(module.Legacy).complete(Failing(manager.client))
        )
        legacy = await cluster.client.create(
            module.Legacy(metadata=ObjectMeta(name="a", namespace="default"))
        )
        await asyncio.sleep(60)
        (ready,) = (await cluster.client.get(module.Legacy, legacy.key)).status.conditions
    assert (ready.status, "the cloud refused" in ready.message) == ("False", True)
    assert 5 < len(runs) < 20
