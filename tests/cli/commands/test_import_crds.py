"""`reconcilekit import`."""

import json
from pathlib import Path

import yaml

from reconcilekit.codegen import read_crds

AWKWARD = Path(__file__).parents[2] / "codegen/awkward.yaml"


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
