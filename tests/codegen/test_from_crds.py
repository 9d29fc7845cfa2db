"""Set RECONCILEKIT_UPSTREAM_CRDS to a folder to put the CRDs below it through these tests too."""

import inspect
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_origin

import pytest
import re2
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from reconcilekit import ObjectMeta
from reconcilekit.codegen import crd_from_model, models_from_crds, read_crds
from reconcilekit.model import Condition, Model, Resource, definition_of, undeclared
from reconcilekit.model.base import fields_of
from reconcilekit.model.hints import members
from tests.codegen.server import accepts, create
from tests.support.crds import imported

AWKWARD = read_crds(Path(__file__).with_name("awkward.yaml"))[0]
UPSTREAM = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
CRDS = [AWKWARD] + [
    crd
    for file in (sorted(Path(UPSTREAM).rglob("*.yaml")) if UPSTREAM else [])
    if "CustomResourceDefinition" in file.read_text()
    for crd in read_crds(file)
]
each_crd = pytest.mark.parametrize("crd", CRDS, ids=lambda crd: crd["metadata"]["name"])


def kinds_in(module):
    classes = (getattr(module, name) for name in module.__all__)
    return {definition_of(cls).gvk.version: cls for cls in classes if issubclass(cls, Resource)}


def crd_with(schema):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return AWKWARD | {
        "spec": AWKWARD["spec"] | {"names": {"kind": "A", "plural": "as"}, "versions": [version]}
    }


def with_version(**changes):
    crd = crd_with({"type": "object"})
    crd["spec"]["versions"][0] |= changes
    return crd


def essence(schema, hint=None):
    """What a schema validates, apart from the places where `hint` has one of our own classes."""
    hint = next(iter(members(hint)))
    if isinstance(hint, type) and hint.__module__.startswith("reconcilekit."):
        return hint.__name__
    kept = {key: value for key, value in schema.items() if key != "description"}
    if kept.get("x-kubernetes-list-type") == "atomic":
        del kept["x-kubernetes-list-type"]
    if kept.get("x-kubernetes-int-or-string"):
        kept.pop("anyOf", None)
    kept["required"] = set(kept.get("required", ()))
    inner = hints_of(hint) if hint and not issubclass(get_origin(hint) or hint, list | dict) else {}
    kept["properties"] = {
        name: essence(each, inner.get(name)) for name, each in kept.get("properties", {}).items()
    }
    item = (get_args(hint) or [None])[-1]
    return kept | {key: essence(kept[key], item) for key in ("items", "additionalProperties") if key in kept}


def hints_of(cls):
    fields = fields_of(cls) if issubclass(cls, Model) else ()
    return {
        each.wire_name: each.type for each in fields if (each.name, each.type) != ("metadata", ObjectMeta)
    }


def example(schema):
    """An object with every field of the schema."""
    if schema.get("enum"):
        return schema["enum"][0]
    match schema.get("type"):
        case "object" if "additionalProperties" in schema:
            return {"key": example(schema["additionalProperties"])}
        case "object":
            return {name: example(each) for name, each in schema.get("properties", {}).items()}
        case "array":
            return [example(schema["items"])]
        case "string":
            return {"date-time": "2024-01-02T03:04:05Z", "byte": "aGk="}.get(schema.get("format"), "1")
    return {"boolean": True, "integer": 1, "number": 0.5}.get(schema.get("type"), "1")


def rebuilt(value):
    """A copy made by reading and assigning every field, so that nothing passes through unconverted."""
    if isinstance(value, Model):
        present = [each.name for each in fields_of(type(value)) if each.wire_name in value.to_dict()]
        copy = type(value)(**{name: rebuilt(getattr(value, name)) for name in present})
        # A CRD may know fields of a built-in type that Kubernetes has since dropped.
        if type(value).__module__.startswith("reconcilekit."):
            undeclared(copy).update(undeclared(value))
        return copy
    if isinstance(value, dict):
        return {key: rebuilt(item) for key, item in value.items()}
    return [rebuilt(item) for item in value] if isinstance(value, list) else value


@each_crd
def test_the_regenerated_crd_says_the_same_and_the_server_accepts_it(control_plane, crd):
    originals = [version for version in crd["spec"]["versions"] if version["served"] or version["storage"]]
    originals.sort(key=lambda version: not version["storage"])
    with imported(crd) as module:
        kinds = kinds_in(module)
        regenerated = crd_from_model(*(kinds[version["name"]] for version in originals))
        essences = [
            [essence(each["schema"]["openAPIV3Schema"], kinds[each["name"]]) for each in pair]
            for pair in zip(originals, regenerated["spec"]["versions"], strict=True)
        ]
    assert accepts(control_plane, regenerated)
    assert regenerated["spec"]["scope"] == crd["spec"]["scope"]
    assert regenerated["spec"]["names"].items() >= crd["spec"]["names"].items()
    for original, version in zip(originals, regenerated["spec"]["versions"], strict=True):
        for part in ["storage", "subresources", "additionalPrinterColumns"]:
            assert (version.get(part) or None) == (original.get(part) or None)
    for before, after in essences:
        for implied in ["apiVersion", "kind", "metadata"]:
            before["properties"].setdefault(implied, after["properties"][implied])
        assert after == before


@each_crd
def test_an_object_with_every_field_round_trips_through_the_typed_fields(crd):
    with imported(crd) as module:
        for name, cls in kinds_in(module).items():
            (version,) = (each for each in crd["spec"]["versions"] if each["name"] == name)
            data = example(version["schema"]["openAPIV3Schema"]) | cls().to_dict()
            assert rebuilt(cls.from_dict(data)).to_dict() == data


def test_the_imported_code_passes_mypy_strict(tmp_path):
    (tmp_path / "models.py").write_text(models_from_crds(CRDS), encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "models.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_awkward_names_become_usable_ones():
    with imported(AWKWARD) as module:
        names = {
            each.wire_name: each.name for each in (*fields_of(module.ModelSpec), *fields_of(module.Model_))
        }
        assert (
            definition_of(module.ModelV1alpha1).gvk.kind == definition_of(module.Model_).gvk.kind == "Model"
        )
    expected = {
        "class": "class_",
        "list": "list_",
        "toDict": "to_dict_",
        "key": "key_",
        "max-size": "max_size",
        "maxSize": "max_size_",
        "3d": "field_3d",
        "providerID": "provider_id",
        "podCIDRs": "pod_cidrs",
        "httpProtocolIPv6": "http_protocol_ipv6",
    }
    assert {wire_name: names[wire_name] for wire_name in expected} == expected


def test_an_imported_kind_reads_naturally_from_the_server(control_plane):
    control_plane.install(AWKWARD)
    with imported(AWKWARD) as module:
        spec = {"class": "=", "maybe": None, "_hidden": "hunter2"}
        sent = module.Model_.from_dict({"metadata": {"generateName": "m-"}, "spec": spec})
        stored = module.Model_.from_dict(
            create(control_plane, "/apis/import.example.com/v1/models", sent.to_dict())
        )
        for each in (sent, stored):
            assert (each.spec.int_, each.spec.list_, each.spec.surge, each.spec.options.a) == (
                2,
                ["a"],
                "10%",
                1,
            )
            assert each.status.conditions == []
            assert "hunter2" not in repr(each)
        assert module.ModelStatus.conditions.type == list[Condition]


@settings(max_examples=60)
@given(st.text(st.sampled_from("\"'\\\n\r\0{}#a") | st.characters(codec="utf-8"), min_size=1))
def test_any_text_in_a_schema_stays_text(text):
    assume(text not in ("apiVersion", "kind", "metadata"))  # At the root, Kubernetes fixes their schemas.
    child = {
        "type": "string",
        "enum": [text],
        "default": text,
        "pattern": re2.escape(text),
        "description": text,
    }
    parent = {"type": "object", "properties": {text: child}}
    with imported(crd_with({"type": "object", "description": text, "properties": {text: parent}})) as module:
        assert (module.A.__doc__ or "").split() == inspect.cleandoc(text).split()
        schema = crd_from_model(module.A)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert essence(schema["properties"][text]) == essence(parent)


def test_descriptions_can_be_left_out():
    assert "Ends a docstring" in models_from_crds([AWKWARD])
    assert "Ends a docstring" not in models_from_crds([AWKWARD], descriptions=False)


@pytest.mark.parametrize(
    ("crd", "complaint"),
    [
        (AWKWARD | {"apiVersion": "apiextensions.k8s.io/v1beta1"}, "must be apiextensions.k8s.io/v1"),
        (AWKWARD | {"spec": AWKWARD["spec"] | {"scope": "cluster"}}, "Cluster or Namespaced"),
        (AWKWARD | {"spec": None}, "models.import.example.com cannot be imported"),
        (AWKWARD | {"spec": AWKWARD["spec"] | {"names": {"kind": "A.", "plural": "as"}}}, "spec.names.kind"),
        (
            AWKWARD | {"spec": AWKWARD["spec"] | {"names": {"kind": "A", "plural": "a/s"}}},
            "spec.names.plural",
        ),
        (with_version(name="V1 "), r"spec.versions\[0\].name"),
        (with_version(served="false"), r"Expected `bool`, got `str` - at `\$.spec.versions\[0\].served"),
        (with_version(additionalPrinterColumns=[{"jsonPath": ".a"}]), "missing required field `name`"),
        (
            crd_with({"type": "object", "properties": {"a": {"maximum": float("inf")}}}),
            "a.maximum is inf; write a number[.]",
        ),
        (crd_with({"type": "object", "properties": {"spec": "string"}}), "Version v1 of A is malformed"),
    ],
)
def test_a_malformed_crd_is_named(crd, complaint):
    with pytest.raises(ValueError, match=complaint):
        models_from_crds([crd])
