"""The formats that a schema can demand of a string. The real server ignores those that it does not know."""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import date

from reconcilekit.cel.functions import FUNCTIONS
from reconcilekit.model import parse_duration
from reconcilekit.testing.memory.refusals import NotModelledError

_DAY = r"\d{4}-\d\d-\d\d"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def _matching(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern, re.ASCII).fullmatch


_CHECKS: dict[str, Callable[[str], object]] = {
    "byte": lambda text: base64.b64decode(text, validate=True),
    "cidr": lambda text: re.search(r"/\d+$", text) and ipaddress.ip_interface(text),
    "date": lambda text: re.fullmatch(_DAY, text) and date.fromisoformat(text),
    "datetime": _matching(rf"{_DAY}[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"),
    "ipv4": lambda text: "." in text and ipaddress.ip_address(text),
    "ipv6": ipaddress.IPv6Address,
    "uri": FUNCTIONS["isURL"],
    "uuid": _matching(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
}
# These know only the usual spelling, and the real server accepts more.
_PARTIAL_CHECKS: dict[str, Callable[[str], object]] = {
    "duration": lambda text: parse_duration(text) is not None,
    "email": _matching(r"\w+([.+-]\w+)*@\w+([.-]\w+)*"),
    "hostname": _matching(rf"(?i)(?=.{{1,63}}$)(({_LABEL}\.)+[a-z]{{2,}}|[a-z0-9]+)"),
    "mac": _matching(r"(?i)[0-9a-f]{2}(:[0-9a-f]{2}){5}"),
}
_UNCHECKED = re.compile("bsonobjectid|creditcard|hexcolor|isbn(10|13)?|rgbcolor|ssn|uuid[345]")


def has_format(text: str, format: str) -> bool:
    name = format.replace("-", "")
    if name in _CHECKS:
        return _passes(_CHECKS[name], text)
    if _UNCHECKED.fullmatch(name) or (name in _PARTIAL_CHECKS and not _passes(_PARTIAL_CHECKS[name], text)):
        raise NotModelledError(f"whether a value has the format {format}")
    return True


def _passes(check: Callable[[str], object], text: str) -> bool:
    try:
        return bool(check(text))
    except ValueError:
        return False
