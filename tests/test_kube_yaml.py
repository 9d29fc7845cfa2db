import json
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.kube_yaml import YamlError, dump_all, load, load_all

SCALARS = """y N yes Off oN true ~ null 0644 0o644 08 0x1F -0b11 1_000 _1 +1 1e+06 1e-3 1.0 1. .5 -.5 1e400 22:30 1:2.5
2030-01-02 2030-01-02T03:04:05Z = 0x 1.2.3 '1' "y" 9223372036854775807""".split()  # noqa: SIM905
OTHERS = ["!!str 1", "!!int '1'", "!!float 1", "!!binary aGk=", "{on: a, 0x10: b, 'y': c}"]
MERGES = ["{a: 1, <<: {a: 2, b: 2}, b: 3}", "{<<: [{a: 1}, {a: 2, b: 2}]}", "[&x {a: [1]}, *x]"]
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.text()
    | st.text("01_.+-exoyn:<=~", max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("01_.+-exoyn:<=~", max_size=3), inner),
    max_leaves=8,
)


def test_values_are_read_as_kubectl_reads_them(control_plane):
    text = "apiVersion: a.test/v1\nkind: A\nmetadata: {name: a}\nvalues:\n"
    text += "".join(f"- {value}\n" for value in [*SCALARS, *OTHERS, *MERGES])
    command = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig]
    command += ["label", "--local", "-f", "-", "a=b", "-o", "json"]
    theirs = json.loads(subprocess.check_output(command, input=text.encode()))["values"]
    assert [json.dumps(one, sort_keys=True) for one in load(text)["values"]] == [
        json.dumps(one) for one in theirs
    ]


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_what_is_written_reads_back_the_same(value):
    assert list(load_all(dump_all([value, value]))) == [value, value]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text() | st.binary() | st.text("[]{}:,-&*!<>%|?'\" \nab1.\\"))
def test_any_text_gives_json_or_the_readers_own_error(text):
    with suppress(YamlError):
        json.dumps(list(load_all(text)), allow_nan=False)


def test_an_alias_gives_a_copy():
    first, second = load("[&a {list: []}, *a]")
    second["list"].append(1)
    assert first == {"list": []}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#" * (32 * 2**20 + 1), "larger than 32 MiB"),
        ("[" * 500, "line 1, column 102: it is nested more than 100 deep"),
        ("- &a0 []\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(200)), "nested more than 100 deep"),
        ("- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases add over"),
        (f"[&a {'x' * 100_000}, {'*a,' * 1000}]", "aliases add over"),
        (f"--- [&a [{'x,' * 100}], {'*a,' * 100}]\n" * 50, "aliases add over"),
        ("&a [*a]", "no anchor is complete"),
        ("a: .inf", "line 1, column 4: JSON has no infinity"),
        ("a: !<%ED%A0%80> b", "not valid YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_text_past_a_limit_or_outside_json_is_refused(text, complaint):
    with pytest.raises(YamlError, match=complaint):
        list(load_all(text))
