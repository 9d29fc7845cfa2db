import pytest

from reconcilekit.controllers.gotemplate import Template
from reconcilekit.controllers.machine.api import Cluster, ClusterClass, Topology
from reconcilekit.controllers.machine.topology.functions import FUNCTIONS
from reconcilekit.controllers.machine.topology.state import TopologyError
from reconcilekit.controllers.machine.topology.variables import complete_variables
from tests.controllers.machine.objects import (
    VERSION,
    adding,
    class_objects,
    entry,
    patch,
    topology_cluster,
    variable,
    worker_class,
)
from tests.controllers.machine.world import add_topology, message

NETWORK = {"infrastructureCluster": True}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
RECORD = {"type": "object", "properties": {"a": TEXT}}


async def apply(world, *entries, values=None, generators=None, **class_spec):
    await world.start(provider=False, extra=lambda manager: add_topology(manager, generators))
    more = {"variables": [{"name": name, "value": value} for name, value in values.items()]} if values else {}
    await world.create(*class_objects(**class_spec), topology_cluster(*entries, **more))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (NUMBER, 1, True),
        (TEXT | {"enum": ["a"]}, "a", "hunter2"),
        (NUMBER | {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        (TEXT | {"maxLength": 1}, "a", "hunter2"),
        (TEXT | {"pattern": "^a", "format": "ipv4"}, "ab", "hunter2"),
        ({"type": "array", "items": TEXT, "uniqueItems": True}, ["a"], ["a", "a"]),
        ({"type": "array", "items": RECORD}, [{"a": ""}], [{"b": "hunter2"}]),
        (
            RECORD | {"required": ["a"], "x-kubernetes-preserve-unknown-fields": True},
            {"a": "", "b": 1},
            {"b": 1},
        ),
        ({"type": "object", "additionalProperties": NUMBER}, {"b": 1}, {"b": "hunter2"}),
        (RECORD | {"allOf": [{"type": "object", "required": ["a"]}]}, {"a": ""}, {}),
        (NUMBER | {"oneOf": [{"minimum": 1}, {"minimum": 5}]}, 1, 5),
        (NUMBER | {"anyOf": [{"maximum": 1}], "not": {"enum": [0]}}, 1, 0),
        ({"x-kubernetes-int-or-string": True}, "1%", 1.5),
    ],
)
def test_a_value_must_fit_its_schema_and_is_not_shown(schema, good, bad):
    def check(value):
        complete_variables(
            Topology.from_dict({"variables": [{"name": "v", "value": value}]}),
            class_objects(variables=[variable("v", schema)])[-1],
        )

    check(good)
    with pytest.raises(TopologyError, match="the variable v") as refusal:
        check(bad)
    assert "hunter2" not in str(refusal.value)


async def test_defaults_are_stored_and_a_required_variable_is_demanded(world):
    nested = {"type": "object", "default": {}, "properties": {"a": TEXT | {"default": "x"}}}
    await apply(world, variables=[variable("nested", nested), variable("needed", TEXT, required=True)])
    assert "needed is required" in message(await world.get(Cluster, "c"), "TopologyReconciled")
    await world.edit(Cluster, "c", {"topology": {"variables": [{"name": "needed", "value": ""}]}})
    assert [one.value for one in (await world.get(Cluster, "c")).spec.topology.variables] == ["", {"a": "x"}]


async def test_patches_reach_their_parts_with_those_parts_variables(world):
    told = adding(
        "told",
        template="{{ .v }}-{{ with .builtin.machineDeployment }}"
        "{{ .topologyName }}-{{ .class }}-{{ .version }}-{{ .replicas }}{{ end }}",
    )
    entries = (
        entry("a"),
        entry("b", variables={"overrides": [{"name": "v", "value": "own"}]}),
        entry("c", **{"class": "other"}),
    )
    patches = [patch("ToyConfigTemplate", {"machineDeploymentClass": {"names": ["*ral"]}}, told)]
    await apply(
        world,
        *entries,
        values={"v": "all"},
        workers=[worker_class(), worker_class("other")],
        variables=[variable("v", TEXT)],
        patches=patches,
    )
    found = [one.get("spec", "template", "spec", "told") for one in await world.all("ToyConfigTemplate")]
    assert found == [f"all-a-general-{VERSION}-1", f"own-b-general-{VERSION}-1", None, None]


async def test_patches_apply_in_order_and_cannot_take_our_fields(world):
    class Generator:
        async def generate(self, template, variables, settings):
            is_network = template.gvk.kind == "ToyClusterTemplate"
            return [
                adding("outside", value=settings["word"] + variables["builtin"]["cluster"]["name"])
            ] * is_network

    patches = [
        patch(
            "ToyClusterTemplate",
            NETWORK,
            adding("a", value=1),
            adding("path", variable="v[1].a"),
            adding("yaml", template="day: 2030-01-01\nof: [{{ .builtin.cluster.topology.classRef.name }}]"),
            {"op": "remove", "path": "/spec/template/spec/flavor"},
            {"op": "replace", "path": "/kind", "value": "Other"},
        ),
        patch(
            "ToyClusterTemplate",
            NETWORK,
            adding("a", value=2) | {"op": "replace"},
            name="on",
            enabledIf="{{ eq (len .v) 2 }}",
        ),
        patch("ToyClusterTemplate", NETWORK, adding("a", value=3), name="off", enabledIf="{{ .absent }}"),
        patch("ToyClusterTemplate", {"controlPlane": True}, adding("a", value=4), name="elsewhere"),
        patch(
            "ToyControlPlaneTemplate",
            {"controlPlane": True},
            adding("version", value="v9"),
            adding("me", variable="builtin.controlPlane.name"),
            name="ours",
        ),
        {"name": "outside", "external": {"generatePatchesExtension": "g", "settings": {"word": "for-"}}},
    ]
    variables = [variable("v", {"type": "array", "items": RECORD})]
    await apply(
        world,
        values={"v": [{}, {"a": "x"}]},
        variables=variables,
        patches=patches,
        generators={"g": Generator()},
    )
    [network], [plane] = await world.all("ToyCluster"), await world.all("ToyControlPlane")
    assert network["spec"] == {
        "a": 2,
        "path": "x",
        "yaml": {"day": "2030-01-01", "of": ["k"]},
        "outside": "for-c",
    }
    assert (plane["spec"]["version"], plane["spec"]["me"]) == (VERSION, plane.metadata.name)


async def test_a_patch_can_add_to_a_template_without_a_spec(world):
    await apply(world)
    await world.edit("ToyClusterTemplate", "k", {"template": {"spec": None}})
    await world.edit(
        ClusterClass, "k", {"patches": [patch("ToyClusterTemplate", NETWORK, adding("a", value=1))]}
    )
    assert [one["spec"] for one in await world.all("ToyCluster")] == [{"a": 1}]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (patch("ToyClusterTemplate", NETWORK, adding("a", variable="unset")), "unset is not set"),
        (patch("ToyClusterTemplate", NETWORK, adding("a", template='{{ env "HOME" }}')), "'env'"),
        (patch("ToyClusterTemplate", NETWORK, adding("a", template="a: [")), "valid YAML"),
        (patch("ToyClusterTemplate", NETWORK, adding("no/such", value=1)), "does not fit"),
        (patch("ToyClusterTemplate", NETWORK, adding("a", variable="v", template="1")), "one of value"),
        ({"name": "p", "external": {"generatePatchesExtension": "absent"}}, "no patch generator absent"),
    ],
)
async def test_a_bad_patch_is_named_and_nothing_is_made(world, bad, complaint):
    await apply(world, patches=[bad])
    cluster = await world.get(Cluster, "c")
    assert message(cluster, "TopologyReconciled").startswith("the patch p fails")
    assert complaint in message(cluster, "TopologyReconciled")
    assert (cluster.spec.infrastructure_ref, await world.all("ToyControlPlane")) == (None, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{{ .no | default "d" }} {{ empty 0 }} {{ true | ternary "a" "b" }}', "d true a"),
        ('{{ list 1 "b" | join "," | upper | quote }} {{ " A " | trim | lower }}', '"1,B" a'),
        ('{{ "v1.2" | trimPrefix "v" | trimSuffix "2" | replace "." "-" }}', "1-"),
        ('{{ contains "b" "abc" }} {{ hasPrefix "b" "abc" }} {{ hasSuffix "c" "abc" }}', "true false true"),
        ('{{ "a\\nb" | indent 1 }}{{ "c" | nindent 2 }}', " a\n b\n  c"),
        ('{{ list 1 true | toJson }} {{ b64enc "a" }}', "[1,true] YQ=="),
    ],
)
def test_functions_do_as_in_sprig(text, expected):
    assert Template(text, functions=FUNCTIONS).render({}) == expected


@pytest.mark.parametrize(
    ("constraint", "inside", "outside"),
    [
        (">= 1.30, <1.32", "v1.31.9+k3s1", "v1.32.0"),
        (">1.30", "1.31.0", "1.30.5"),
        ("<=1.30", "1.30.5", "1.31.0"),
        ("1.29.x || =v1.31.1", "1.31.1", "1.31.2"),
        ("!=1.30.1", "1.30.2", "1.30.1"),
        ("~1.30.2", "1.30.9", "1.31.0"),
        ("^1.30", "1.99.0", "2.0.0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("1.28 - 1.30", "1.30.4", "1.27.0"),
        (">=1.30", "1.31.0", "1.31.0-rc.1"),
        (">=1.30.0-0", "1.30.0-rc.1", "1.29.0"),
    ],
)
def test_version_constraints(constraint, inside, outside):
    assert [FUNCTIONS["semverCompare"](constraint, version) for version in (inside, outside)] == [True, False]
