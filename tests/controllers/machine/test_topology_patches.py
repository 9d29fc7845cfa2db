import pytest

from reconcilekit import InvalidError, Unstructured
from reconcilekit.client import StatusCause
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ClusterNetwork,
    Machine,
    MachineDeployment,
)
from tests.controllers.machine.objects import (
    PREFIX,
    VERSION,
    adding,
    class_objects,
    entry,
    open_crd,
    patch,
    template_ref,
    topology_cluster,
    variable,
    worker_class,
)
from tests.controllers.machine.topologies import OWNED, copies, reconciled, start
from tests.controllers.machine.world import add_topology, message

NETWORK = {"infrastructureCluster": True}
WORKERS = {"machineDeploymentClass": {"names": ["*"]}}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
RECORD = {"type": "object", "properties": {"a": TEXT}}


def rule(text, **more):
    return {"x-kubernetes-validations": [{"rule": text, **more}]}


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
        (NUMBER | {"maximum": 0, "exclusiveMinimum": False}, 0, 1),
        (TEXT | {"maxLength": 1}, "a", "hunter2"),
        (TEXT | {"pattern": "^a", "format": "unheard-of"}, "ab", "hunter2"),
        (TEXT | {"pattern": r"^[[:alpha:]]\p{L}$"}, "aé", "aé\n"),
        ({"type": "array", "items": TEXT | {"format": "ipv4"}}, ["10.0.0.1"], ["hunter2"]),
        *(
            (TEXT | {"format": name}, good, bad)
            for name, good, bad in [
                ("cidr", "010.0.0.1/8", "10.0.0/8"),
                ("cidr", "fd00::/64", "10.0.0.0/33"),
                ("ipv6", "::1", "10.0.0.1"),
                ("mac", "0000.5e00.5301", "00:00:5e:00:53"),
                ("hostname", "a-1.example.com", "a_1.example.com"),
                ("uri", "https://example.com/a", "example.com"),
                ("email", "A <a@example.com>", "a"),
                ("uuid4", "9F1C2A7E-0B5D-4C3A-8E21-0123456789AB", "9f1c2a7e-0b5d-1c3a-8e21-0123456789ab"),
                ("byte", "YQ==", "YQ"),
                ("date", "2030-02-28", "2030-02-30"),
                ("date-time", "2030-01-01T00:00:00.5+01:00", "2030-01-01T00:00:00"),
                ("duration", "1h30m", "soon"),
                ("duration", "3 days", "3"),
                ("k8s-short-name", "a-1", "a.b"),
            ]
        ),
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
        (TEXT | {"pattern": "^([a-z0-9]+[-.]?)+$"}, "a.b", "hunter2" * 9 + "_"),
        ({"type": "array", "uniqueItems": True}, [{"a": 1}, {"a": True}], [{"a": 1}, {"a": 1.0}]),
        (TEXT | rule("self.size() < 3", messageExpression="self"), "a", "hunter2"),
        ({"type": "array", "items": RECORD | rule("self.a == 'a'")}, [{"a": "a"}], [{}]),
        (NUMBER | {"maximum": 1} | rule("self == oldSelf + 1"), 1, 2),
    ],
)
async def test_a_value_must_fit_its_schema_and_is_not_shown(world, schema, good, bad):
    await apply(world, values={"v": good}, variables=[variable("v", schema)])
    assert await world.says(Cluster, "c", "TopologyReconciled") == "True/ReconcileSucceeded"
    await world.edit(Cluster, "c", {"topology": {"variables": [{"name": "v", "value": bad}]}})
    refusal = message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert refusal.startswith("the variable v")
    assert "hunter2" not in refusal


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


async def test_a_template_with_nothing_in_it_is_copied_as_it_is_and_gives_machines(world):
    objects = class_objects()
    del next(one for one in objects if one.gvk.kind == "ToyConfigTemplate")["spec"]
    await start(world, *objects, topology_cluster(entry("w")))
    assert [one.get("spec") for one in await copies(world, "ToyConfigTemplate")] == [None]
    assert (len(await world.all(Machine)), len(await world.all("ToyConfig"))) == (1, 1)
    assert await world.writes_after_restart() == []


async def test_a_patch_can_add_a_label_where_the_template_has_none(world):
    label = {"op": "add", "path": "/spec/template/metadata/labels/a", "value": "b"}
    await apply(world, patches=[patch("ToyClusterTemplate", NETWORK, label)])
    assert [one.metadata.labels for one in await world.all("ToyCluster")] == [OWNED | {"a": "b"}]


async def demand_content(world):
    """The CRD of ToyConfigTemplate comes to refuse an empty `files`, `users` or `args`."""
    filled = {"type": "array", "items": TEXT, "minItems": 1}
    fields = {"files": filled, "users": filled, "args": RECORD | {"minProperties": 1}}
    for key in ("spec", "template", "spec", "openAPIV3Schema"):
        fields = {key: {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": fields}}
    crd = open_crd("ToyConfigTemplate", {PREFIX + "v1beta2": "v1"})
    crd["spec"]["versions"][0]["schema"] = fields
    await world.client.apply(Unstructured.from_dict(crd), field_manager="test", force=True)


async def test_what_a_patch_begins_and_none_fills_is_left_out_if_the_crd_refuses_it_empty(world):
    await demand_content(world)
    begun = [*(adding(key, value=[]) for key in ("files", "users", "taints")), adding("args", value={})]
    patches = [patch("ToyConfigTemplate", WORKERS, *begun, adding("users/-", value="me"))]
    await apply(world, entry("w"), patches=patches)
    assert [one.get("spec", "template", "spec") for one in await copies(world, "ToyConfigTemplate")] == [
        {"flavor": "small", "users": ["me"], "taints": []}
    ]
    assert await world.writes_after_restart() == []


async def test_an_empty_list_from_a_variable_is_left_for_the_server_to_refuse(world):
    await demand_content(world)
    patches = [patch("ToyConfigTemplate", WORKERS, adding("users", variable="v"))]
    variables = [variable("v", {"type": "array", "items": TEXT})]
    await apply(world, entry("w"), values={"v": []}, variables=variables, patches=patches)
    assert await reconciled(world) == "False/ReconcileFailed"


async def test_a_refusal_reads_the_same_in_whatever_order_the_server_gives_its_causes(world):
    causes = [StatusCause(field=f"spec.{key}", message="is wrong") for key in "ab"]

    def refuse(call):
        if call.verb == "apply":
            causes.reverse()
            raise InvalidError(f"{causes[0].field} and {causes[1].field}", causes=tuple(causes))

    with world.cluster.intercept(refuse):
        await apply(world)
        await world.wait(10)
        said = message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert said == "the infrastructure cluster was refused: spec.a: is wrong; spec.b: is wrong"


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


@pytest.mark.parametrize("text", ["52:54:00:12:34:56", "8080:22", "1:30.5", "="])
async def test_text_that_only_old_yaml_takes_for_something_else_stays_text(world, text):
    patches = [patch("ToyClusterTemplate", NETWORK, adding("a", template="[{{ .v }}, 7, 0.5]"))]
    await apply(world, values={"v": text}, variables=[variable("v", TEXT)], patches=patches)
    assert [one["spec"]["a"] for one in await world.all("ToyCluster")] == [[text, 7, 0.5]]


async def test_a_value_whose_aliases_multiply_is_refused(world):
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(16))
    patches = [patch("ToyClusterTemplate", NETWORK, adding("a", template="{{ .v }}"))]
    await apply(world, values={"v": f"a0: &a0 x\n{levels}"}, variables=[variable("v", TEXT)], patches=patches)
    assert "over 100,000 values" in message(await world.get(Cluster, "c"), "TopologyReconciled")


async def test_a_failing_generator_is_named_and_tried_again(world):
    class Generator:
        is_down = True

        async def generate(self, template, variables, settings):
            if self.is_down:
                raise OSError("no route")
            return []

    generator = Generator()
    patches = [{"name": "p", "external": {"generatePatchesExtension": "g"}}]
    await apply(world, patches=patches, generators={"g": generator})
    assert message(await world.get(Cluster, "c"), "TopologyReconciled").startswith("the patch p fails")
    generator.is_down = False
    await world.wait(10)
    assert await world.says(Cluster, "c", "TopologyReconciled") == "True/ReconcileSucceeded"


async def test_each_part_sees_its_builtin_variables(world):
    everywhere = {"controlPlane": True, "machineDeploymentClass": {"names": ["general"]}} | NETWORK
    patches = [
        patch(kind, everywhere, adding("seen", variable="builtin"), name=kind.lower())
        for kind in ("ToyClusterTemplate", "ToyControlPlaneTemplate", "ToyConfigTemplate")
    ]
    machines = {"machineInfrastructure": {"templateRef": template_ref("ToyMachineTemplate", "t")}}
    own = {"replicas": 3, "variables": {"overrides": [{"name": "v", "value": "own"}]}}
    patches.append(patch("ToyMachineTemplate", everywhere, adding("v", variable="v")))
    cluster = topology_cluster(entry("w"), controlPlane=own)
    cluster.spec.cluster_network = ClusterNetwork.from_dict(
        {
            "serviceDomain": "local",
            "pods": {"cidrBlocks": ["10.0.0.0/16"]},
            "services": {"cidrBlocks": ["10.1.0.0/16"]},
        }
    )
    variables = [variable("v", TEXT | {"default": "all"})]
    await world.start(provider=False, extra=add_topology)
    await world.create(*class_objects(machines, patches=patches, variables=variables), cluster)

    [network], [plane] = await world.all("ToyCluster"), await world.all("ToyControlPlane")
    [made] = await world.all(MachineDeployment)
    of_cluster = {
        "name": "c",
        "namespace": "default",
        "uid": cluster.metadata.uid,
        "metadata": {"labels": OWNED},
        "topology": {
            "version": VERSION,
            "classRef": {"name": "k", "namespace": "default"},
            "class": "k",
            "classNamespace": "default",
        },
        "network": {"serviceDomain": "local", "pods": ["10.0.0.0/16"], "services": ["10.1.0.0/16"]},
    }
    assert network["spec"]["seen"] == {"cluster": of_cluster}
    of_plane = plane.get("spec", "machineTemplate", "spec", "infrastructureRef", "name")
    assert plane["spec"]["seen"] == {
        "cluster": of_cluster,
        "controlPlane": {
            "name": plane.metadata.name,
            "version": VERSION,
            "replicas": 3,
            "metadata": {"labels": OWNED},
            "machineTemplate": {"infrastructureRef": {"name": of_plane}},
        },
    }
    spec = made.spec.template.spec
    config = await world.get("ToyConfigTemplate", spec.bootstrap.config_ref.name)
    assert config.get("spec", "template", "spec", "seen", "machineDeployment") == {
        "name": made.metadata.name,
        "topologyName": "w",
        "class": "general",
        "version": VERSION,
        "replicas": 1,
        "metadata": {"labels": made.spec.selector.match_labels},
        "bootstrap": {"configRef": {"name": config.metadata.name}},
        "infrastructureRef": {"name": spec.infrastructure_ref.name},
    }
    copies = [
        await world.get("ToyMachineTemplate", name) for name in (of_plane, spec.infrastructure_ref.name)
    ]
    assert [one.get("spec", "template", "spec", "v") for one in copies] == ["own", "all"]


async def test_an_override_is_checked_like_any_value(world):
    overriding = entry("w", variables={"overrides": [{"name": "v", "value": 1}]})
    await apply(world, overriding, variables=[variable("v", TEXT)])
    assert "the variable v is invalid" in message(await world.get(Cluster, "c"), "TopologyReconciled")


async def test_a_class_can_lose_its_last_variable(world):
    await apply(world, variables=[variable("v", TEXT)])
    await world.edit(ClusterClass, "k", {"variables": None})
    status = (await world.get(ClusterClass, "k")).status
    assert (status.variables, status.observed_generation) == ([], 2)


async def rendered(world, texts):
    operations = [adding(f"t{n}", template=f"|-\n  {text}") for n, text in enumerate(texts)]
    await apply(world, patches=[patch("ToyClusterTemplate", NETWORK, *operations)])
    [network] = await world.all("ToyCluster")
    return [network["spec"][f"t{n}"] for n in range(len(texts))]


async def test_functions_do_as_in_sprig(world):
    cases = {
        '{{ .no | default "d" }} {{ empty 0 }} {{ true | ternary "a" "b" }}': "d true a",
        '{{ list 1 "b" | join "," | upper | quote }} {{ " A " | trim | lower }}': '"1,B" a',
        '{{ "v1.2" | trimPrefix "v" | trimSuffix "2" | replace "." "-" }}': "1-",
        '{{ contains "b" "abc" }} {{ hasPrefix "b" "abc" }} {{ hasSuffix "c" "abc" }}': "true false true",
        '{{ "a\\nb" | indent 1 | toJson }} {{ "c" | nindent 2 | toJson }}': r'" a\n b" "\n  c"',
        '{{ list 1 true | toJson }} {{ b64enc "a" }}': "[1,true] YQ==",
    }
    assert await rendered(world, cases) == list(cases.values())


async def test_version_constraints(world):
    cases = [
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
    ]
    texts = [
        f'{{{{ semverCompare "{constraint}" "{inside}" }}}} {{{{ semverCompare "{constraint}" "{outside}" }}}}'
        for constraint, inside, outside in cases
    ]
    assert await rendered(world, texts) == ["true false"] * len(cases)


@pytest.mark.parametrize(
    ("class_spec", "named"),
    [
        ({"patches": [{"name": "p", "external": {field: "x"}}]}, f"{field} x")
        for field in ("validateTopologyExtension", "discoverVariablesExtension")
    ]
    + [
        (
            {"variables": [variable("v", TEXT | {"format": "isbn"})]},
            "variable v cannot be used: the format isbn",
        )
    ],
)
async def test_a_check_that_cannot_run_is_refused_by_name(world, class_spec, named):
    await apply(world, **class_spec)
    assert named in message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert await world.all("ToyCluster") == []


async def test_a_generators_exception_is_not_quoted(world):
    class Careless:
        async def generate(self, template, variables, settings):
            raise OSError("vault login -password hunter2")

    patches = [{"name": "p", "external": {"generatePatchesExtension": "x"}}]
    await apply(world, patches=patches, generators={"x": Careless()})
    said = message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert said.startswith("the patch p fails on the infrastructure cluster: OSError; see the operator's log")
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("schema", "value", "complaint"),
    [
        (NUMBER | rule("self <= 5", message="at most five"), 9, "v is invalid: at most five"),
        (NUMBER | rule("self <"), 9, "cannot be used"),
        (NUMBER | rule("unheardOf(self)"), 9, "not supported"),
        ({"type": "array"} | rule("self.all(a, self.all(b, self.all(c, true)))"), [1] * 999, "250,000 steps"),
        ({"type": "array"}, [1] * 20_000, "20,000 values"),
    ],
)
async def test_a_rule_or_a_limit_says_why_it_refuses_a_value(world, schema, value, complaint):
    await apply(world, values={"v": value}, variables=[variable("v", schema)])
    assert complaint in message(await world.get(Cluster, "c"), "TopologyReconciled")


async def test_enabled_if_is_rendered_only_where_the_patch_applies(world):
    newer = "{{ ge (semver .builtin.controlPlane.version).Minor 30 }}"
    patches = [
        patch("ToyControlPlaneTemplate", {"controlPlane": True}, adding("x", value=1), enabledIf=newer)
    ]
    await apply(world, patches=patches)
    assert [one.get("spec", "x") for one in await world.all("ToyControlPlane")] == [1]
