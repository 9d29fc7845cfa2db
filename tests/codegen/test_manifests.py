import json
from pathlib import Path

import pytest

from reconcilekit.codegen import read_crds

FILE = Path(__file__).with_name("awkward.yaml")
TEXT = FILE.read_text(encoding="utf-8")
(CRD,) = read_crds(FILE)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(TEXT.encode("utf-16"), id="UTF-16"),
        pytest.param(f"# bundle\n---\n---\nkind: Namespace\n---\n{TEXT}---\n".encode(), id="documents"),
        pytest.param(json.dumps(CRD, indent="\t").encode("utf-8-sig"), id="JSON"),
        pytest.param(json.dumps({"kind": "List", "items": [{"kind": "Pod"}, CRD]}).encode(), id="List"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "crd.yaml").write_bytes(content)
    assert read_crds(tmp_path / "crd.yaml") == [CRD]


def test_json_is_read_as_json_where_yaml_would_differ(tmp_path):
    crd = {"kind": "CustomResourceDefinition", "maximum": 1e22, "description": "\N{ROCKET}"}
    (tmp_path / "crd.json").write_text(json.dumps(crd))
    assert read_crds(tmp_path / "crd.json") == [crd]


def test_a_key_that_yaml_takes_for_a_number_is_text(tmp_path):
    (tmp_path / "crd.yaml").write_text("kind: CustomResourceDefinition\nproperties: {404: {}}")
    assert read_crds(tmp_path / "crd.yaml")[0]["properties"] == {"404": {}}


def test_a_folder_gives_its_manifests_in_order_of_name(tmp_path):
    for name in ["b.yml", "a.json", "notes.txt"]:
        (tmp_path / name).write_text(json.dumps({"kind": "CustomResourceDefinition", "from": name}))
    assert [crd["from"] for crd in read_crds(tmp_path)] == ["a.json", "b.yml"]


@pytest.mark.parametrize(
    ("content", "complaint"), [("a: [\nb: }", r"crd\.yaml cannot be read: line 2"), ("", "holds no Custom")]
)
def test_a_useless_file_is_named(tmp_path, content, complaint):
    (tmp_path / "crd.yaml").write_text(content)
    with pytest.raises(ValueError, match=complaint):
        read_crds(tmp_path / "crd.yaml")
