"""`reconcilekit crd`."""

import json
from pathlib import Path

import pytest
import yaml

from tests.codegen.server import kubectl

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


def test_a_change_that_would_harm_stored_objects_is_named_by_the_check_and_by_the_write(command):
    model = (
        'from reconcilekit import *\n@resource("harm.example.com/v1")\nclass Disk(Resource):\n    {}: int = 1'
    )
    words = ["crd", "disks", "-o", "crds.yaml"]
    Path("disks.py").write_text(model.format("gib"))
    assert command(*words) == (0, "", "")
    Path("disks.py").write_text(model.format("size"))
    warning = "warning: disks.harm.example.com v1: .gib is removed, so its stored values would be dropped\n"
    status, _, err = command(*words, "--check")
    assert (status, err.endswith(warning)) == (1, True)
    assert command(*words) == (0, "", warning)
