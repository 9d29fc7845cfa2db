# ruff: noqa: E501
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.gotemplate.template import Template
from reconcilekit.controllers.machine.topology.sprig import FUNCTIONS

# Each line is a pipeline, and after `=>` what it gives.
CASES = r"""
list (trunc 5 "hello world") (trunc -5 "hello world") (substr 0 5 "hello world") => [hello world hello]
list (abbrev 5 "hello world") (abbrevboth 5 10 "1234 5678 9123") (initials "First Try") => [he... ...5678... FT]
list (title "hello world") (untitle "Hello World") (swapcase "aB") (nospace "a b") => [Hello World hello world Ab ab]
list (snakecase "HTTPServer") (kebabcase "FirstName") (camelcase "http_server") => [http_server first-name HttpServer]
list (snakecase "Bld4Floor3rd") (snakecase "GO PATH") => [bld4_floor_3rd go_path]
list (trimAll "$" "$5.00") (repeat 2 "a") (plural "a" "b" 2) (squote 1 "a") (cat "a" nil 1) => [5.00 aa b '1' 'a' a 1]
list (wrapWith 5 "|" "Hello World") (wrapWith 2 "|" "abc") (wrap 2 "abc") => [Hello|World ab|c abc]
list (split "$" "a$b")._1 (splitn "$" 2 "a$b$c")._1 (splitList "$" "a$b") => [b b$c [a b]]
list (regexReplaceAll "a(x*)b" "-ab-axxb-" "${1}W") (regexReplaceAll "a(x*)b" "-ab-" "$1W") => [-W-xxW- --]
list (regexReplaceAllLiteral "a" "a" "$1") (regexReplaceAll "a*" "baac" "-") => [$1 -b-c-]
list (regexFindAll "[2468]" "123456789" -1) (regexFind "[a-z][1-9]" "abcd1234") => [[2 4 6 8] d1]
list (regexSplit "z+" "pizza" -1) (regexSplit "," "a,b,c" 2) (regexQuoteMeta "1.2") => [[pi a] [a b,c] 1\.2]
regexMatch "^([a-z0-9]+[-.]?)+$" (print (repeat 99 "a") "_") => false
list (base "a/b.c") (dir "a/b/c") (clean "a/b/../c") (ext "a.b") (isAbs "/a") (dir "a") => [b.c a/b a/c .b true .]
list (add 1 "2" 3.9) (sub 1 2) (div -7 2) (mod -7 2) (mul 2 3) (max 1 5) (add1 nil) => [6 -1 -3 -1 6 5 1]
list (addf 0.1 0.2) (divf 10 4) (round 123.555555 3) (floor 1.9) (ceil 1.1) => [0.3 2.5 123.556 1 2]
list (atoi "x") (atoi "010") (int "010") (toDecimal "0777") (float64 "1.5") => [0 10 8 511 1.5]
list (until 3) (untilStep 3 6 2) (seq 3) (seq 0 -2 -5) (seq 2 0) => [[0 1 2] [3 5] 1 2 3 0 -2 -4 2 1 0]
list (duration "95") (duration "3600") (durationRound "2400h10m5s") => [1m35s 1h0m0s 3mo]
toDate "2006-01-02" "1970-01-02" | mustDateModify "-1h" | unixEpoch => 82800
list (coalesce 0 "" "a") (all 1 0) (any 1 0) (kindIs "slice" list) (typeOf dict) => [a false true true map[string]interface {}]
list (first (list 1 2)) (rest (list 1 2)) (append (list 1) 2) (concat (list 1) (list 2)) => [1 [2] [1 2] [1 2]]
list (uniq (list 1 true 1)) (without (list 1 2) 1) (has 1 nil) (compact (list "" 1)) => [[1 true] [2] false [1]]
list (mustSlice (list 1 2 3) 1) (chunk 2 (list 1 2 3)) (sortAlpha (list 9 10)) => [[2 3] [[1 2] [3]] [10 9]]
merge (dict "a" (dict "x" 1) "b" "") (dict "a" (dict "x" 2 "y" 3) "b" 4) => map[a:map[x:1 y:3] b:4]
mergeOverwrite (dict "a" (dict "x" 1 "z" 0)) (dict "a" (dict "x" 2)) => map[a:map[x:2 z:0]]
list (dig "a" "b" "no" (dict "a" (dict "b" 1))) (dig "z" "no" dict) (hasKey .missing "a") => [1 no false]
list (keys (set (dict "b" 1) "a" 2)) (pick (dict "a" 1 "b" 2) "a") (omit (dict "a" 1) "a") => [[a b] map[a:1] map[]]
list (fromJson `{"a":[1]}`).a (fromJson "{") (mustToJson (dict "b" nil "a" 1)) => [[1]  {"a":1,"b":null}]
list (b64dec "YQ==") (b32enc "a") (sha256sum "" | trunc 8) (adler32sum "abc") => [a ME====== e3b0c442 38600999]
list (urlParse "http://u@h:80/a?q=1#f").hostname (urlParse "http://u@h:80/a?q=1#f" | urlJoin) => [h http://u@h:80/a?q=1#f]
list (semver "v1.33.2+k3s").Minor (semver "v1.33").IncMinor ((semver "1.2.0").LessThan (semver "1.10.0")) => [33 1.34.0 true]
"""


def render(text, data=None):
    return Template(text, functions=FUNCTIONS).render(data or {})


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_functions_give_what_sprigs_do(case):
    pipeline, expected = case.split(" => ")
    assert render(f"{{{{ {pipeline} }}}}") == expected


@pytest.mark.parametrize(
    "text",
    [
        '{{ repeat 9999999999 "a" }}',
        '{{ indent 9999999999 "a" }}',
        "{{ until 9999999999 }}",
        '{{ $a := repeat 999999 "a" }}{{ replace "a" $a $a }}',
        '{{ $a := repeat 999999 "a" }}{{ regexReplaceAll "a" $a "$0$0" }}',
        '{{ join (repeat 999999 "a") (until 9999) }}',
        "{{ $a := list }}{{ range 99 }}{{ $a = list $a $a }}{{ end }}",
        '{{ $a := dict }}{{ set $a "a" $a | toJson }}',
    ],
)
def test_what_grows_without_bound_is_refused(text):
    with pytest.raises(TemplateError, match="more than"):
        render(text)


def test_a_loop_may_look_into_a_large_map():
    large = {str(number): number for number in range(5000)}
    assert (
        render("{{ range $k, $_ := . }}{{ if hasKey $ $k }}{{ index $ $k }},{{ end }}{{ end }}", large).count(
            ","
        )
        == 5000
    )


@pytest.mark.parametrize(
    "call", ["semver", "semverCompare .", "mustFromJson", "b64dec", 'printf "%d"', "first"]
)
def test_an_error_does_not_show_the_value(call):
    with pytest.raises(TemplateError) as raised:
        render(f"{{{{ {call} . }}}}", "hunter2")
    assert "hunter2" not in str(raised.value)


VALUES = [
    None,
    True,
    0,
    -1,
    3,
    2**70,
    1.5,
    1e308,
    "",
    "a b",
    "(",
    "1.2.3",
    "2006",
    [],
    [1, "a"],
    {},
    {"a": {"a": 1}},
]


@settings(max_examples=800)
@given(
    st.sampled_from([name for name in FUNCTIONS if name[0] != "."]),
    st.lists(st.sampled_from(VALUES), max_size=3),
)
def test_any_call_gives_text_or_a_templates_error(name, values):
    arguments = " ".join(f"(deepCopy (index . {index}))" for index in range(len(values)))
    with suppress(TemplateError):
        assert isinstance(render(f"{{{{ {name} {arguments} }}}}", values), str)
