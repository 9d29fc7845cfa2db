"""Go templates over a Node."""

import pytest

from reconcilekit.controllers.maintenance import Message
from tests.controllers.maintenance.awkward_node import P
from tests.controllers.maintenance.world import node, parameters


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ .State }} {{ .Profile }} {{ .InMaintenance }} {{ .LogDetails }}", "in-maintenance p true false"),
        ("{{ .LastTransition }}", "2030-01-07 00:00:00.5 +0000 UTC"),
        ("{{ .Node.Name }} {{ .Node.ObjectMeta.Name }} {{ .Node.Kind }}", "n1 n1 Node"),
        ("{{ .Node.Status.NodeInfo.KubeletVersion }} {{ .Node.Spec.ProviderID }}", "v1.34.0 cloud://1"),
        (
            "{{ .Node.Spec.Unschedulable }}|{{ .Node.Status.NodeInfo.OSImage }}|{{ .Node.Generation }}",
            "false||0",
        ),
        (
            "{{ .Node.CreationTimestamp }}{{ if .Node.DeletionTimestamp }}!{{ end }}",
            "0001-01-01 00:00:00 +0000 UTC",
        ),
        ("{{ range $k, $v := .Node.Labels }}{{ $k }}={{ $v }};{{ end }}", "a={{ .State }};b=2;"),
        (
            '{{ index .Node.Labels "no" | eq "" }} {{ .Node.Labels.b }} {{ .Node.Status.Capacity.memory }}',
            "true 2 4Gi",
        ),
        ('{{ range .Node.Spec.Taints -}} {{ printf "%s:%q" .Key .Effect }} {{- end }}', 'k:"NoSchedule"'),
        ('{{ "$1" }}{{/* $2 */}}', "$1"),
    ],
)
def test_a_template_sees_the_node_under_gos_names(text, expected):
    assert Message(text).render(P) == expected


@pytest.mark.parametrize(
    "path",
    [
        ".Client",
        ".Profile.Current",
        ".Node.Nmae",
        ".Node.__class__",
        ".Node._data",
        ".Node.ToDict",
        ".Node.Name.upper",
        ".Node.Spec",
    ],
)
def test_a_template_reaches_only_data(path):
    message = Message(f"{{{{ {path} }}}}")
    with pytest.raises(ValueError, match="field"):
        message.render(P)


@pytest.mark.parametrize("text", ['{{ upper "x" }}', "{{ call .Node }}", "{{ $undefined }}"])
def test_what_templates_do_not_support_is_refused_at_once(text):
    with pytest.raises(ValueError, match="is not"):
        Message(text)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("$note | printf", "&lt;!here&gt;"),
        ("print $note 1 $note", "&lt;!here&gt;1&lt;!here&gt;"),
        ("index $note 0", "60"),
    ],
)
def test_no_function_turns_a_nodes_text_into_markup(action, expected):
    message = Message(f"{{{{ $note := .Node.Annotations.note }}}}{{{{ {action} }}}}")
    assert message.render(parameters(node(annotations={"note": "<!here>"})), escape_data=True) == expected
