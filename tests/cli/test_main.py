"""What all commands share."""

import json
import sys
from pathlib import Path

import pytest

from reconcilekit.codegen import read_crds

AWKWARD = Path(__file__).parents[1] / "codegen/awkward.yaml"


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
        version["schema"] = {
            "openAPIV3Schema": {"type": "object", "properties": {"list": {"type": "array", "maxItems": "9"}}}
        }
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
    monkeypatch.delitem(sys.modules, "reconcilekit.cli.commands.dev", raising=False)
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    assert "`cli` extra" in command("dev", "shop").err
