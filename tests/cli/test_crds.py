"""`reconcilekit crd` and `reconcilekit import`, and what all commands share."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from reconcilekit.codegen import read_crds
from tests.codegen.server import kubectl

AWKWARD = Path(__file__).parents[1] / "codegen/awkward.yaml"
MODELS = '''
from typing import Literal
from reconcilekit import Resource, resource
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.controllers.disruption import NodePool
print("noise")

@resource("cli.example.com/v1beta1", kind="Point")
class PointV1beta1(Resource):
    y: Literal["on", "y", "n", "1e3", "08", "0o7"] = "n"

@resource("cli.example.com/v1")
class Point(Resource):
    """Somewhere."""
    y: Literal["y", "n", "1e3", "08", "0o7", "on"] = "n"
'''


def test_crds_are_made_of_a_modules_own_kinds_and_kubectl_reads_them_as_meant(command, control_plane):
    Path("points.py").write_text(MODELS)
    Path("crds.yaml").write_text(command("crd", "points").out)
    crd = json.loads(kubectl(control_plane, "create", "--dry-run=server", "-f", "crds.yaml", "-o", "json"))
    stored, other = crd["spec"]["versions"]
    assert (stored["name"], stored["storage"], other["name"]) == ("v1", True, "v1beta1")
    assert stored["schema"]["openAPIV3Schema"]["properties"]["y"]["enum"] == [
        "y",
        "n",
        "1e3",
        "08",
        "0o7",
        "on",
    ]


def test_of_several_groups_only_those_that_are_named_are_written(command):
    Path("points.py").write_text(
        f'{MODELS}\n@resource("cert-manager.io/v1")\nclass Certificate(Resource): ...'
    )
    status, out, err = command("crd", "points")
    assert (status, out, "cert-manager.io, cli.example.com; name each" in err) == (1, "", True)
    crd = yaml.safe_load(command("crd", "points", "--group=cli.example.com").out)
    assert crd["metadata"]["name"] == "points.cli.example.com"
    assert "in the group example.com" in command("crd", "points", "--group=example.com").err


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("gib: int = 1", "size_gib: int = 1", ".sizeGib"),
        ("size: int", "size: str", ".size"),
        ("size: int = 1", "size: int = 2", ".size"),
        ("sizes: list[int]", "sizes: list[str]", ".sizes[*]"),
        ("sizes: dict[str, int]", "sizes: dict[str, str]", ".sizes[*]"),
        ("size: int | None = None", "size: int", "its root"),
        ("size: int", "size: int = field(minimum=1)", None),
    ],
)
def test_versions_that_differ_are_not_served_without_conversion(command, old, new, place):
    Path("disks.py").write_text(
        "from reconcilekit import Resource, field, resource\n"
        f'@resource("cli.example.com/v1")\nclass Disk(Resource):\n    {new}\n'
        f'@resource("cli.example.com/v1beta1", kind="Disk")\nclass Old(Resource):\n    {old}\n'
    )
    status, _, err = command("crd", "disks")
    assert (status, f"differs from v1 at {place}," in err) == ((1, True) if place else (0, False))
    spec = yaml.safe_load(command("crd", "disks", "--conversion-service=disks/hook").out)["spec"]
    if place:
        service = {"namespace": "disks", "name": "hook", "path": "/convert"}
        assert spec["conversion"]["webhook"]["clientConfig"] == {"service": service}


def test_check_fails_only_when_the_content_is_stale(command):
    Path("points.py").write_text(MODELS)
    words, file = ["crd", "points.py", "-o", "config/crds.yaml"], Path("config/crds.yaml")
    assert (command(*words, "--check").status, file.exists()) == (1, False)
    assert command(*words).status == 0
    file.write_bytes(b"\xef\xbb\xbf# Ours.\r\n" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert command(*words, "--check").status == 0
    Path("points.py").write_text(MODELS.replace("Somewhere", "Anywhere"))
    stale = command(*words, "--check")
    assert stale.status == 1
    assert "openAPIV3Schema.description); run: reconcilekit crd points.py -o config/crds.yaml" in stale.err


@pytest.mark.parametrize("mine", ["intervals: {requeue: 5m}", "{crds}---\nkind: Namespace", "not: [yaml"])
def test_crds_replace_only_a_file_of_crds(command, mine):
    Path("points.py").write_text(MODELS)
    words, file = ["crd", "points.py", "-o", "all.yaml"], Path("all.yaml")
    assert [command(*words).status for _ in range(2)] == [0, 0]
    file.write_text(text := mine.replace("{crds}", file.read_text()))
    status, _, err = command(*words)
    assert (status, file.read_text()) == (1, text)
    assert "name another file" in err


def test_every_way_of_saving_a_crd_imports_alike(command):
    (crd,), other = read_crds(AWKWARD), {"apiVersion": "v1", "kind": "Namespace"}
    text = yaml.safe_dump(crd, sort_keys=False)
    expected = command("import", AWKWARD).out
    assert "class Model_(Resource):" in expected
    for name, content in {
        "several.yaml": f"---\n# nothing\n---\n{yaml.safe_dump(other)}---\n{text}---\n{text}",
        "list.yaml": yaml.safe_dump({"kind": "List", "items": [other, crd]}, sort_keys=False),
        "windows.yaml": "\ufeff" + text.replace("\n", "\r\n"),
        "windows.json": "\ufeff" + json.dumps(crd, indent="\t").replace("\n", "\r\n"),
    }.items():
        Path(name).write_bytes(content.encode())
        assert command("import", name) == (0, expected, ""), name


def test_conversion_settings_and_root_keywords_survive_the_round_trip(command):
    (crd,) = read_crds(AWKWARD)
    webhook = {"clientConfig": {"url": "https://127.0.0.1/convert"}, "conversionReviewVersions": ["v1"]}
    crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    stored = next(version for version in crd["spec"]["versions"] if version["storage"])
    stored["deprecated"] = stored["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = True
    Path("crd.json").write_text(json.dumps(crd))
    for _ in range(2):
        assert command("import", "crd.json", "-o", "imported.py").status == 0
    spec = yaml.safe_load(command("crd", "imported").out)["spec"]
    assert (spec["conversion"], spec["versions"][0]["deprecated"]) == (crd["spec"]["conversion"], True)
    assert spec["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] is True


def test_crds_are_imported_from_a_cluster_by_name_or_group(command, control_plane):
    control_plane.install(AWKWARD)
    words = ["import", "--kubeconfig", control_plane.kubeconfig, "--from-cluster"]
    for name in ("import.example.com", "models.import.example.com"):
        assert command(*words, name).out.count("(Resource):") == 2
    assert "no CRD for absent.example.com" in command(*words, "absent.example.com").err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("crd absent", "no module absent; run this in"),
        ("crd absent.py", "no file absent.py"),
        ("crd plain", "has no custom kind"),
        ("crd plain --check", "name it with --output"),
        ("crd plain -o plain.py", "must end in .yaml"),
        ("crd json.py", "the name of another module"),
        ("import", "either files of CRDs, or --from-cluster"),
        ("import absent.yaml", "absent.yaml"),
        ("import plain.py", "holds no CustomResourceDefinition"),
        ("import quoted.json", "list.maxItems is '9'; write a whole number"),
        ("import quoted.json -o plain.py", "not made by this command"),
        ("import --from-cluster --kubeconfig absent", "absent"),
        ("manifests plain --image x", "has no Operator called operator"),
        ("control-plane --crd absent.yaml", "absent.yaml"),
        ("dev plain -- --kubeconfig=mine", "its own control plane only"),
        ("init My_Shop", "like shop or shop-operator"),
        ("init operator", "try operator-operator"),
        ("init shop --kind ConfigMap", "pass a --kind"),
        ("init shop --group shop", "not an API group"),
        ("init shop --source reconcilekit", "must be an existing path, or a URL"),
        ("init shop --source git+https://me:hunter2@example.com/r.git", "holds a password"),
        ("init shop --source git+https://hunter2@example.com/r.git", "holds a password"),
        ("init shop --source https://example.com/r.zip?token=hunter2", "holds a password"),
        ("init taken", "not empty"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(command, words, complaint):
    (crd,) = read_crds(AWKWARD)
    for version in crd["spec"]["versions"]:
        version["schema"] = {"openAPIV3Schema": {"properties": {"list": {"type": "array", "maxItems": "9"}}}}
    Path("taken").mkdir()
    files = {"plain.py": "x = 1", "json.py": "", "quoted.json": json.dumps(crd), "taken/README.md": "mine"}
    for name, text in files.items():
        Path(name).write_text(text)
    status, out, err = command(*words.split())
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert complaint in err
    assert {str(file): file.read_text() for file in Path().rglob("*") if file.is_file()} == files


@pytest.mark.parametrize("name", ["init", "crd", "import", "manifests", "dev", "control-plane"])
def test_the_help_of_each_command_has_an_example(command, name):
    assert f"examples:\n  reconcilekit {name} " in command(name, "--help").out


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.delitem(sys.modules, "reconcilekit.cli.dev", raising=False)
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    assert "`cli` extra" in command("dev", "shop").err
