from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.gotemplate.functions import BUILTINS
from reconcilekit.controllers.gotemplate.template import Template

DATA = {"name": "web", "on": True, "zero": 0, "tags": {"b": 2, "a": 1}, "items": [{"id": "x"}, {"id": "y"}]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain } text", "plain } text"),
        ("{{ .name }}-{{.on}}-{{ .missing.deeper }}", "web-true-"),
        ("a \n {{- .name -}} \n b {{-3}}", "awebb -3"),
        ('a {{/* "note }} */}}b {{- /* more */ -}} c', "a bc"),
        ('{{ "}}\\n" }}{{ `r"w` }}{{ 1.5 }}', '}}\nr"w1.5'),
        ("{{ if .zero }}a{{ else if .on }}b{{ else }}c{{ end }}", "b"),
        ("{{ with .tags }}{{ .a }}{{ $.name }}{{ end }}{{ with .no }}x{{ else }}y{{ end }}", "1weby"),
        ("{{ range $k, $v := .tags }}{{ $k }}={{ $v }},{{ end }}", "a=1,b=2,"),
        ("{{ range $v := .items }}{{ .id }}{{ $v.id }}{{ end }}{{ range .no }}{{ else }}!{{ end }}", "xxyy!"),
        ("{{ $a := 1 }}{{ if .on }}{{ $a = 2 }}{{ $a := 3 }}{{ end }}{{ $a }}", "2"),
        ('{{ .name | printf "%s/%03d/%q" "n" 7 }}', 'n/007/"web"'),
        ('{{ (index .items 1).id }}{{ index .tags "no" }}{{ len .items }}', "y2"),
        ('{{ and .zero (index .items 9) }} {{ or .zero "z" }} {{ not .zero }}', "0 z true"),
        ('{{ eq .name "a" "web" }} {{ lt 1 2 }} {{ ge 1 2 }} {{ ne 1 2 }}', "true true false true"),
        ('{{ print 1 2 "a" }} {{ .tags }} {{ .items }}', "1 2a map[a:1 b:2] [map[id:x] map[id:y]]"),
        (
            "{{ range 5 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}",
            "02",
        ),
        ("{{ range 2 }}{{ range 9 }}{{ break }}{{ end }}{{ . }}{{ end }}", "01"),
        (
            '{{ template "t" .tags }}{{ define "t" }}{{ .a }}{{ $.b }}{{ end }}{{ block "b" .name }}{{ . }}{{ end }}',
            "12web",
        ),
        ("{{ $i := 0 }}{{ $v := 0 }}{{ range $i, $v = .items }}{{ end }}{{ $i }}{{ $v.id }}", "1y"),
        ("{{ with .no }}a{{ else with .name }}{{ . }}{{ end }}", "web"),
        (
            r"""{{ 0x1F }} {{ 010 }} {{ 1_000 }} {{ 1e3 }} {{ .5 }} {{ 'a' }} {{ '"' }} {{ "\x41\101\u00e9" }}""",
            "31 8 1000 1000 0.5 97 34 AAé",
        ),
        ('{{ printf "%[2]s %[1]x %q %04b %-3s| %.1f" "a" "b" 5 "c" 2 }}', 'b 61 "b" 0101 c  | 2.0'),
        (
            '{{ slice .name 1 }} {{ html "<a>" }} {{ js "<\'" }} {{ urlquery "a b&" }} {{ println 1 "a" }}',
            "eb &lt;a&gt; \\u003C\\' a+b%26 1 a\n",
        ),
    ],
)
def test_templates_render_as_in_go(text, expected):
    assert Template(text).render(DATA) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{{ .name", "not closed"),
        ("{{ }}", "expected one value"),
        ("{{ if .on }}", "no end"),
        ("{{ end }}", "belongs to no"),
        ("{{ if .no }}{{ sha256sum .name }}{{ end }}", "'sha256sum' is not a supported"),
        ("{{ (.on }}", "not closed"),
        ("{{ .on) }}", "closes nothing"),
        ("{{ # }}", "cannot be read"),
        ("{{ " + "(" * 200 + "1" + ")" * 200 + " }}", "nested"),
        ("{{ $no }}", "not defined"),
        ("{{ .name.__class__ }}", "has no field"),
        ("{{ index .items 2 }}", "index: there is no item 2"),
        ("{{ range .name }}{{ end }}", "cannot range"),
        ("{{ if .no }}{{ $x := 1 }}{{ end }}{{ $x }}", "not defined"),
        ("{{ break }}", "inside a range"),
        ('{{ template "t" }}', "no template 't'"),
        ('{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}', "nested"),
        (
            "{{ range 999 }}{{ range 999 }}{{ range 999 }}{{ end }}{{ end }}{{ end }}",
            "more than 250,000 steps",
        ),
        ('{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}', "more than 2 MiB"),
        pytest.param("{{ range 99999 }}" + "a" * 999 + "{{ end }}", "more than 2 MiB", id="output"),
        pytest.param("a" * 200_000, "longer than 128 KiB", id="length"),
    ],
)
def test_a_bad_template_says_what_is_wrong(text, complaint):
    with pytest.raises(TemplateError, match=complaint):
        Template(text).render(DATA)


def test_a_user_brings_its_own_functions_and_fields():
    template = Template("{{ .Name | upper }}", functions={**BUILTINS, "upper": str.upper})
    assert template.render(DATA, field=lambda value, name: value[name.lower()]) == "WEB"


WORDS = """if else end range with define block template break continue $x $ := = , . .name .items .tags ( ) | "t" ` '
/* */ - -}}{{ }}{{ }}{{ }}{{ 1 1e999 0x nil index slice printf "%[1]c%9v" len eq lt and"""


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=2), max_size=12).map(" ".join))
def test_any_template_gives_text_or_its_own_error(text):
    with suppress(TemplateError):
        assert isinstance(Template(f"{{{{ {text} }}}}").render(DATA), str)
