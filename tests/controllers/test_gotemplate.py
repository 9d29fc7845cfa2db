import pytest

from reconcilekit.controllers.gotemplate import BUILTINS, Template, TemplateError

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
    ],
)
def test_a_bad_template_says_what_is_wrong(text, complaint):
    with pytest.raises(TemplateError, match=complaint):
        Template(text).render(DATA)


def test_a_user_brings_its_own_functions_and_fields():
    template = Template("{{ .Name | upper }}", functions={**BUILTINS, "upper": str.upper})
    assert template.render(DATA, field=lambda value, name: value[name.lower()]) == "WEB"
