import pytest

from reconcilekit import Client, Config, GroupVersionKind, InvalidError, ObjectMeta, Unstructured
from reconcilekit.codegen.compatibility import harmful_changes
from tests.support.crds import GROUP, TEXT, array, crd, obj

COUNT = {"type": "integer"}
FREE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
RULE = {"x-kubernetes-validations": [{"rule": "self > 1"}]}
MAP = {"type": "object", "additionalProperties": TEXT}

# The old schema, the new one, a value under the old one, and the warning that the change deserves.
CHANGES = [
    (obj(a=TEXT, b=TEXT), obj(a=TEXT), {"b": "x"}, ".value.b is removed"),
    (array(obj(a=TEXT)), array(obj(b=TEXT)), [{"a": "x"}], ".value[*].a is removed"),
    (FREE, obj(a=TEXT), {"b": 1}, "no longer keeps fields"),
    (MAP, obj(a=TEXT), {"b": "x"}, "no longer keeps fields"),
    (TEXT, COUNT, "x", "changes its type"),
    ({"type": "number"}, COUNT, 0.5, "changes its type"),
    (obj(a=TEXT), obj("a", a=TEXT), {}, ".value.a becomes required"),
    (COUNT, COUNT | {"minimum": 0}, -1, "gets minimum 0"),
    (TEXT | {"maxLength": 3}, TEXT | {"maxLength": 2}, "abc", "gets maxLength 2"),
    (TEXT | {"enum": ["a", "b"]}, TEXT | {"enum": ["a"]}, "b", "no longer allows 'b'"),
    (TEXT, TEXT | {"enum": ["a"]}, "b", "becomes an enum"),
    (TEXT, TEXT | {"pattern": "^a"}, "b", "gets a new pattern"),
    (COUNT, COUNT | RULE, 1, "gets the rule 'self > 1'"),
    (array(TEXT | {"nullable": True}), array(TEXT), [None], "may no longer be null"),
    (array(TEXT), array(TEXT, **{"x-kubernetes-list-type": "set"}), ["a", "a"], "unique items"),
    (obj(a=TEXT), obj(a=TEXT | {"description": "New."}, b=TEXT), {"a": "x"}, None),
    (obj(a=TEXT), FREE, {"a": "x"}, None),
    (obj(a=TEXT), MAP, {"a": "x"}, None),
    (obj(a=TEXT | {"default": "x"}), obj("a", a=TEXT | {"default": "x"}), {"a": "x"}, None),
    (COUNT | {"minimum": 1, "maximum": 2} | RULE, {"type": "number", "minimum": 0, "maximum": 3}, 2, None),
    (TEXT | {"enum": ["a"]}, TEXT | {"enum": ["b", "a"]}, "a", None),
    (COUNT, {"x-kubernetes-int-or-string": True}, 1, None),
]


@pytest.fixture(scope="module")
def plane(control_plane):
    control_plane.install(crd("Changed", **{f"case{n}": change[1] for n, change in enumerate(CHANGES)}))
    return control_plane


@pytest.mark.parametrize("case", range(len(CHANGES)))
async def test_a_change_draws_a_warning_just_if_the_server_would_refuse_or_drop_a_value(plane, case):
    old, new, value, warning = CHANGES[case]
    warnings = list(harmful_changes(crd("Changed", value=old), crd("Changed", value=new)))
    assert [warning in each for each in warnings] == ([True] if warning else [])

    thing = Unstructured(
        GroupVersionKind(GROUP, "v1", "Changed"), metadata=ObjectMeta(name="a", namespace="default")
    )
    thing[f"case{case}"] = value
    async with Client(Config(kubeconfig=plane.kubeconfig)) as client:
        try:
            survives = (await client.create(thing, dry_run=True, field_validation="Ignore"))[
                f"case{case}"
            ] == value
        except InvalidError:
            survives = False
    assert survives is (warning is None)


def test_a_lost_version_crd_or_scope_is_named():
    old, new = crd("Changed"), crd("Changed")
    new["spec"]["versions"][0]["name"], new["spec"]["scope"] = "v2", "Cluster"
    scope, version = harmful_changes(old, new)
    assert "changes its scope" in scope
    assert "loses version v1; first release a new storage version" in version
    assert "deletes all its objects" in next(harmful_changes(old, None))
