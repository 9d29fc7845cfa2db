"""The functions that Kubernetes adds to CEL: for strings, lists, sets, patterns, quantities, URLs and addresses.

A method gets its receiver as the first argument. A `ValueError` is the expression's own failure, and any other
exception means that an overload is missing. The engine takes no new types, so a quantity, a URL, an address or
a network is a map from the type's name to its canonical text, which makes `==` work.
"""

import ipaddress
import itertools
import re
import string
from collections.abc import Callable
from fractions import Fraction
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from cel import OptionalValue

from reconcilekit.go_patterns import go_pattern
from reconcilekit.model import Quantity

_Boxed = dict[str, str]
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Network = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


def _optional_at(holder: Any, key: Any) -> OptionalValue:
    if isinstance(holder, OptionalValue):
        return _optional_at(holder.value(), key) if holder.has_value() else holder
    is_there = 0 <= key < len(holder) if isinstance(holder, list) else key in holder
    return OptionalValue.of(holder[key]) if is_there else OptionalValue.none()


def _bool(text: str) -> bool:
    if text not in ("1", "t", "true", "TRUE", "True", "0", "f", "false", "FALSE", "False"):
        raise ValueError("the string is not a bool")
    return text[0] in "1tT"


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found = (match.group() for match in go_pattern(pattern).finditer(text))
    return list(itertools.islice(found, None if limit < 0 else limit))


def _within(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if _within(text, start) > _within(text, end):
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    return text[start:end]


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    if separator:
        return text.split(separator, limit - 1 if limit > 0 else -1)
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def _index_of(whole: str | list[Any], part: Any, start: int = 0) -> int:
    if isinstance(whole, str):
        return whole.find(part, _within(whole, start))
    return whole.index(part) if part in whole else -1


def _last_index_of(whole: str | list[Any], part: Any, start: int | None = None) -> int:
    if isinstance(whole, str):
        return whole.rfind(part, 0, None if start is None else _within(whole, start) + len(part))
    return max((index for index, item in enumerate(whole) if item == part), default=-1)


def _format(template: str, values: list[Any]) -> str:
    remaining = iter(values)

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        value = next(remaining)
        if (clause[0], type(value)) in (("%s", str), ("%s", int), ("%d", int), ("%s", bool)):
            return str(value).lower() if isinstance(value, bool) else str(value)
        raise NotImplementedError(f"{clause[0]} of a {type(value).__name__}")

    return re.sub("%.", fill, template)


def _contains_all(whole: list[Any], part: list[Any]) -> bool:
    return all(item in whole for item in part)


def _succeeds(parse: Callable[[Any], object]) -> Callable[[Any], bool]:
    def test(text: Any) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return True

    return test


def _quantity(text: str) -> _Boxed:
    if not isinstance(text, str):
        raise TypeError("a quantity is made from a string")
    return {"quantity": str(Quantity(text).value)}


def _amount(operand: _Boxed | int) -> Fraction:
    return Fraction(operand if isinstance(operand, int) else operand["quantity"])


def _as_integer(quantity: _Boxed) -> int:
    amount = _amount(quantity)
    if amount.denominator != 1 or abs(amount) >= 2**63:
        raise ValueError("cannot convert the quantity to an integer")
    return int(amount)


def _sign(amount: Fraction) -> int:
    return (amount > 0) - (amount < 0)


def _url(text: str) -> _Boxed:
    parts = urlsplit(text)
    is_absolute = parts.scheme or text.startswith("/")
    is_garbled = " " in parts.netloc or re.search(r"^ |[\x00-\x1f\x7f]", text)
    if not is_absolute or is_garbled or re.search("%(?![0-9a-fA-F]{2})", parts.path):
        raise ValueError("the string is neither an absolute URL nor an absolute path")
    if not re.fullmatch("[0-9]*", _host_and_port({"url": text})[1]):
        raise ValueError("the port of the URL is not a number")
    return {"url": text}


def _parts(url: _Boxed) -> SplitResult:
    return urlsplit(url["url"])


def _host(url: _Boxed) -> str:
    return _parts(url).netloc.rpartition("@")[2]


def _host_and_port(url: _Boxed) -> tuple[str, str]:
    host = _host(url)
    name, _, port = host.rpartition(":") if ":" in host.rpartition("]")[2] else (host, "", "")
    return name.strip("[]"), port


def _address(value: _Boxed | str) -> _Address:
    text = value if isinstance(value, str) else value["ip"]
    address = ipaddress.ip_address(text)
    if "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError("an address may have no zone, and may not be IPv4 mapped to IPv6")
    return address


def _network(value: _Boxed | str) -> _Network:
    text = value if isinstance(value, str) else value["cidr"]
    address, _, length = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]*", length):
        raise ValueError("a network needs a prefix length, as in 10.0.0.0/8")
    return ipaddress.ip_interface(f"{_address(address)}/{length}")


def _contains_network(whole: _Boxed, part: _Boxed | str) -> bool:
    outer, inner = _network(whole).network, _network(part).network
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _string(value: bool | _Boxed) -> str:
    return str(value).lower() if isinstance(value, bool) else value.get("ip") or value["cidr"]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "optional_at": _optional_at,
    "go_size": len,
    "go_matches": lambda text, pattern: go_pattern(pattern).search(text) is not None,
    "bool": _bool,
    "string": _string,
    # Strings
    "charAt": lambda text, index: text[_within(text, index) : index + 1],
    "find": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "findAll": _find_all,
    "format": _format,
    "indexOf": _index_of,
    "join": lambda items, separator="": separator.join(items),
    "lastIndexOf": _last_index_of,
    "lowerAscii": lambda text: text.translate(_TO_LOWER),
    "replace": str.replace,
    "split": _split,
    "substring": _substring,
    "trim": str.strip,
    "upperAscii": lambda text: text.translate(_TO_UPPER),
    # Lists and sets
    "distinct": lambda items: [item for index, item in enumerate(items) if item not in items[:index]],
    "isSorted": lambda items: items == sorted(items),
    "max": lambda items: max(items),
    "min": lambda items: min(items),
    "sort": lambda items: sorted(items),
    "sum": lambda items: sum(items[1:], items[0]) if items else 0,
    "sets_contains": _contains_all,
    "sets_equivalent": lambda one, other: _contains_all(one, other) and _contains_all(other, one),
    "sets_intersects": lambda one, other: any(item in other for item in one),
    # Quantities
    "quantity": _quantity,
    "isQuantity": _succeeds(_quantity),
    "add": lambda one, other: {"quantity": str(_amount(one) + _amount(other))},
    "asApproximateFloat": lambda quantity: float(_amount(quantity)),
    "asInteger": _as_integer,
    "compareTo": lambda one, other: _sign(_amount(one) - _amount(other)),
    "isGreaterThan": lambda one, other: _amount(one) > _amount(other),
    "isInteger": _succeeds(_as_integer),
    "isLessThan": lambda one, other: _amount(one) < _amount(other),
    "sign": lambda quantity: _sign(_amount(quantity)),
    "sub": lambda one, other: {"quantity": str(_amount(one) - _amount(other))},
    # URLs
    "url": _url,
    "isURL": _succeeds(_url),
    "getEscapedPath": lambda url: quote(_parts(url).path, safe="/%$&+,:;=@!'()*[]"),
    "getHost": _host,
    "getHostname": lambda url: _host_and_port(url)[0],
    "getPort": lambda url: _host_and_port(url)[1],
    "getQuery": lambda url: parse_qs(_parts(url).query, keep_blank_values=True),
    "getScheme": lambda url: _parts(url).scheme,
    # Addresses and networks
    "ip": lambda value: {"ip": str(_address(value) if isinstance(value, str) else _network(value).ip)},
    "isIP": _succeeds(_address),
    "ip_isCanonical": lambda text: str(_address(text)) == text,
    "family": lambda address: _address(address).version,
    "isLinkLocalUnicast": lambda address: _address(address).is_link_local,
    "isLoopback": lambda address: _address(address).is_loopback,
    "isUnspecified": lambda address: _address(address).is_unspecified,
    "cidr": lambda text: {"cidr": str(_network(text))},
    "isCIDR": _succeeds(_network),
    "containsCIDR": _contains_network,
    "containsIP": lambda network, address: _address(address) in _network(network).network,
    "masked": lambda network: {"cidr": str(_network(network).network)},
    "prefixLength": lambda network: _network(network).network.prefixlen,
}
