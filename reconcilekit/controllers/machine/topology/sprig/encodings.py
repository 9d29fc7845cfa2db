"""JSON, base 64, digests and URLs."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

from reconcilekit.controllers.gotemplate.budget import check_length, spend
from reconcilekit.controllers.gotemplate.functions import to_text


def _to_json(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted", enc_hook=str).decode()


def _to_pretty_json(value: Any) -> str:
    parts, length = [], 0
    for part in json.JSONEncoder(indent=2, sort_keys=True, ensure_ascii=False, default=str).iterencode(value):
        spend(1)
        check_length(length := length + len(part))
        parts.append(part)
    return "".join(parts)


def _from_json(text: str) -> Any:
    spend(len(text) // 8)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise ValueError("this is no JSON") from None


def _from_json_or_nothing(text: Any) -> Any:
    spend(len(to_text(text)) // 8)
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(to_text(text))
    return None


def _url_parse(text: str) -> dict[str, str]:
    url = urlsplit(text)
    user, _, host = url.netloc.rpartition("@")
    is_opaque = bool(url.scheme) and not url.netloc and not url.path.startswith("/")
    return {
        "scheme": url.scheme,
        "userinfo": user,
        "host": host,
        "hostname": host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0],
        "path": "" if is_opaque else unquote(url.path),
        "opaque": url.path if is_opaque else "",
        "query": url.query,
        "fragment": unquote(url.fragment),
    }


def _url_join(parts: dict[str, str]) -> str:
    def part(name: str, before: str = "", after: str = "") -> str:
        text = parts.get(name) or ""
        return text and before + (quote(text, "/$&+,:;=@") if name in ("path", "fragment") else text) + after

    authority, path = part("userinfo", after="@") + part("host"), part("path")
    if authority or (path and part("scheme")):
        path = f"//{authority}{'/' if authority and path and path[0] != '/' else ''}{path}"
    return part("scheme", after=":") + (part("opaque") or path) + part("query", "?") + part("fragment", "#")


def _of_bytes(convert: Callable[[bytes], bytes]) -> Callable[[Any], str]:
    return lambda value: convert(to_text(value).encode()).decode()


def _digest(name: str) -> Callable[[Any], str]:
    return lambda value: hashlib.new(name, to_text(value).encode()).hexdigest()


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **dict.fromkeys(("toJson", "toRawJson"), _to_json),
    "toPrettyJson": _to_pretty_json,
    "fromJson": _from_json_or_nothing,
    "mustFromJson": _from_json,
    "b64enc": _of_bytes(base64.b64encode),
    "b64dec": _of_bytes(lambda data: base64.b64decode(data.translate(None, b"\r\n"), validate=True)),
    "b32enc": _of_bytes(base64.b32encode),
    "b32dec": _of_bytes(base64.b32decode),
    **{f"{name}sum": _digest(name) for name in ("sha1", "sha256", "sha512")},
    "adler32sum": lambda value: str(zlib.adler32(to_text(value).encode())),
    "urlParse": _url_parse,
    "urlJoin": _url_join,
}
