"""The `format`s of strings that an API server checks. Like it, we ignore dashes in a name, and unknown names."""

import base64
import ipaddress
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from email.utils import parseaddr
from urllib.parse import urlsplit

from reconcilekit.model import parse_duration

UNCHECKABLE = ("creditcard", "isbn", "isbn10", "isbn13", "rgbcolor", "ssn")
"""An API server checks these too. A schema that has one is refused, rather than pass everything."""

_HEX = "[0-9a-fA-F]"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_HOST_LABEL = r"[^\W_](([^\W_]|-){0,61}[^\W_])?"
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})"
_WORDY_DURATION = r"(?i)[0-9]\s*([nuµm]?s|[mhdw]|hr|wk|(nano|micro|milli|sec|min|hour|day|week)[a-z]*)\b"


def _like(pattern: str, longest: int = 255) -> Callable[[str], object]:
    return lambda text: len(text) <= longest and re.fullmatch(pattern, text)


def _uuid(version: str = _HEX, variant: str = _HEX) -> Callable[[str], object]:
    return _like(f"{_HEX}{{8}}-?{_HEX}{{4}}-?{version}{_HEX}{{3}}-?{variant}{_HEX}{{3}}-?{_HEX}{{12}}")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    if "%" in text:
        raise ValueError("an address has no zone")
    # Kubernetes still takes leading zeros in IPv4.
    return ipaddress.ip_address(text if ":" in text else re.sub(r"\b0+(?=[0-9])", "", text))


def _is_cidr(text: str) -> bool:
    address, _, length = text.partition("/")
    return length.isascii() and length.isdecimal() and int(length) <= _address(address).max_prefixlen


def _is_mac(text: str) -> bool:
    return any(
        len(groups := text.split(glue)) * width in (12, 16, 40)
        and all(re.fullmatch(f"{_HEX}{{{width}}}", group) for group in groups)
        for glue, width in ((":", 2), ("-", 2), (".", 4))
    )


def _is_uri(text: str) -> bool:
    parts = urlsplit(text)
    return text.isprintable() and " " not in parts.netloc and bool(parts.scheme or text.startswith("/"))


_CHECKS: Mapping[str, Callable[[str], object]] = {
    "bsonobjectid": _like(f"{_HEX}{{24}}"),
    "byte": lambda text: base64.b64decode(text, validate=True) is not None,
    "cidr": _is_cidr,
    "date": lambda text: re.fullmatch(_DATE, text) and date.fromisoformat(text),
    "datetime": lambda text: (
        re.fullmatch(f"{_DATE}T{_TIME}", text.upper()) and datetime.fromisoformat(text.upper())
    ),
    "duration": lambda text: re.search(_WORDY_DURATION, text) or parse_duration(text) is not None,
    "email": lambda text: re.fullmatch(r"[^@]+@[^@\s]+", parseaddr(text)[1]),
    "hexcolor": _like(f"#?({_HEX}{{3}}){{1,2}}"),
    "hostname": _like(rf"{_HOST_LABEL}(\.{_HOST_LABEL})*"),
    "ipv4": lambda text: "." in text and _address(text),
    "ipv6": lambda text: ":" in text and _address(text),
    "k8slongname": _like(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", 253),
    "k8sshortname": _like(_DNS_LABEL, 63),
    "mac": _is_mac,
    "uri": _is_uri,
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89abAB]"),
    "uuid5": _uuid("5", "[89abAB]"),
}


def has_format(text: str, name: str) -> bool:
    check = _CHECKS.get(name.replace("-", ""))
    try:
        return check is None or bool(check(text))
    except ValueError:
        return False
