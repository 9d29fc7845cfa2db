"""What the path of a request means. The in-memory server routes by it, and recordings are written from it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!(?:status|finalize)$)))?"
    r"(?:/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>.+))?)?)?"
)


class Route(NamedTuple):
    """The parts of a path. Those that it lacks are empty."""

    group: str
    version: str
    namespace: str
    plural: str
    name: str
    subresource: str

    @property
    def resource(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


def parse_route(path: str) -> Route | None:
    match = _PATH.fullmatch(path)
    return match and Route(*map(unquote, match.groups("")))
