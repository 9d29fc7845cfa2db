"""A Node whose text would be markup, a template or a mail header, if it were let."""

from datetime import timedelta

from tests.controllers.maintenance.world import MAINTAINED, MONDAY, node, parameters

NODE = node(
    "n1",
    {"b": "2", "a": "{{ .State }}"},
    annotations={"note": "<!channel> & co\r\nBcc: x@example.com\r\n.\r\n"},
    spec={"providerID": "cloud://1", "taints": [{"key": "k", "effect": "NoSchedule"}]},
    status={"nodeInfo": {"kubeletVersion": "v1.34.0"}, "capacity": {"memory": "4Gi"}},
)
P = parameters(NODE, state=MAINTAINED, in_maintenance=True, last_transition=MONDAY + timedelta(seconds=0.5))
