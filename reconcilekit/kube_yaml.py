"""YAML as kubectl reads it, within limits on size, depth and aliases.

PyYAML's own loaders follow other rules for scalars (`22:30`, `1e3`, `y`), recurse in C and expand aliases without
bound. So only its parser is used. No error quotes the text, which may hold secrets.
"""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

MOST_BYTES = 32 * 2**20
DEEPEST = 100
# kubectl, too, grows wary of aliases at this number.
_MOST_ALIASED_VALUES = 400_000
_CHARACTERS_PER_VALUE = 64
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}

WORDS: dict[str, Any] = {
    spelling: value
    for words, value in [("y yes on true", True), ("n no off false", False), ("~ null", None)]
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan}
WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class YamlError(ValueError):
    """Says where the text is wrong, or which limit it is past."""


class Bare(str):
    """An unquoted scalar as it was written, whose `value` is the number, boolean or null that it reads as."""

    value: Any


def bare(text: str, words: Mapping[str, Any] = WORDS) -> str:
    """A `Bare`, or `text` itself if it can only be text."""
    value = words[text] if text in words else parse_number(text)
    if value is None and text not in words:
        return text
    scalar = Bare(text)
    scalar.value = value
    return scalar


def parse_number(text: str) -> int | float | None:
    """A number in one of Go's spellings, or None."""
    if len(text) > 400 or text[:1] not in "+-.0123456789":
        return None
    text = text.replace("_", "")
    if spelling := _INTEGER.fullmatch(text):
        integer = int(text, 8 if spelling["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else None


def read_file(path: Path) -> bytes:
    """No more of a file than it takes to tell that it is too large."""
    content = bytearray()
    with path.open("rb") as file:
        while len(content) <= MOST_BYTES and (chunk := file.read(2**16)):
            content += chunk
    return bytes(content)


def check_size(content: bytes | bytearray, most_bytes: int = MOST_BYTES) -> None:
    if len(content) > most_bytes:
        raise YamlError(f"it is larger than {most_bytes / 2**20:g} MiB, the most that is read")


def load(content: str | bytes, /, **options: Any) -> Any:
    """The first document, or None. It takes the options of `load_all`."""
    return next(load_all(content, **options), None)


def load_all(
    content: str | bytes,
    /,
    *,
    most_bytes: int = MOST_BYTES,
    most_values: float = math.inf,
    as_written: bool = False,
) -> Iterator[Any]:
    """Each document as JSON's types. Raises `YamlError`.

    `most_values` counts aliases as if they were written out, and a long text as several values.
    With `as_written`, a number or boolean comes as a `Bare`, for a reader that knows where it wants text.
    """
    content = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    check_size(content, most_bytes)
    try:
        yield from _Builder(yaml.parse(content, yaml.CSafeLoader), most_values, as_written).documents()
        return
    except yaml.MarkedYAMLError as error:
        context = f" {error.context}" if error.context else ""
        refusal = _refusal(error.problem_mark, f"this is not valid YAML: {error.problem}{context}")
    except yaml.reader.ReaderError as error:
        refusal = YamlError(f"byte {error.position + 1}: {error.reason}; save the file as UTF-8 text")
    except UnicodeError:
        refusal = YamlError("this is not valid YAML: an escape stands for no character")
    # Raised out here so that the parser's error, which holds the text, is not chained to it.
    raise refusal


def _refusal(mark: Any, message: str) -> YamlError:
    return YamlError(f"line {mark.line + 1}, column {mark.column + 1}: {message}")


class _Builder:
    def __init__(self, events: Iterator[Any], most_values: float, as_written: bool) -> None:
        self._events, self._most_values, self._as_written = events, most_values, as_written
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._aliased_values = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event, depth)
        _check_depth(event, depth)
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            raise _refusal(event.start_mark, "YAML reads a leading '!' as a tag; put the value in quotes")
        before = self._values
        self._count(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _aliased(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event.start_mark, "no anchor is complete above this alias; quote a leading '*'")
        value, size = self._anchors[event.anchor]
        self._count(event, size)
        self._aliased_values += size
        if self._aliased_values > _MOST_ALIASED_VALUES:
            raise _refusal(event.start_mark, f"its aliases add over {_MOST_ALIASED_VALUES:,} values")
        return _copy(value, event, depth)

    def _scalar(self, event: Any) -> Any:
        tag, text = (event.tag or "").removeprefix(_STANDARD_TAG), event.value
        if tag == "binary":
            with suppress(ValueError):
                return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
            raise _refusal(event.start_mark, "this is not valid YAML: a !!binary value is not base64")
        if tag not in _TAGGED_TYPES and (tag or event.style):
            return text
        scalar = bare(text)
        value = scalar.value if isinstance(scalar, Bare) else text
        if tag and type(value) not in _TAGGED_TYPES[tag]:
            raise _refusal(event.start_mark, f"this is not valid YAML: the value is no !!{tag}")
        if self._as_written and value is not None:
            return scalar
        if not isinstance(value, float):
            return value
        if not math.isfinite(value):
            raise _refusal(event.start_mark, "JSON has no infinity and no NaN; put the value in quotes")
        # Go writes such a float without a fraction, so the server takes `1e+06` for an integer.
        return int(value) if value.is_integer() and abs(value) < 2**63 else value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if isinstance(key, list | dict):
                raise _refusal(
                    event.start_mark, "a key must be plain text; quote a value that starts with '{'"
                )
            if key is None:
                mapping[getattr(event, "value", "")] = value
            elif key != "<<" or getattr(event, "style", None):
                mapping[str(key).lower() if isinstance(key, bool) else str(key)] = value
            else:
                # Unlike in the YAML specification, a merge replaces the keys above it.
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _refusal(event.start_mark, "'<<' takes a mapping, or a list of mappings")
                    mapping |= source
        return mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > self._most_values:
            raise _refusal(event.start_mark, f"with its aliases, it has over {self._most_values:,} values")


def _check_depth(event: Any, depth: int) -> None:
    if depth > DEEPEST:
        raise _refusal(event.start_mark, f"it is nested more than {DEEPEST} deep")


def _copy(value: Any, alias: Any, depth: int) -> Any:
    """An edit of what an alias gave must not show in the anchor's place."""
    _check_depth(alias, depth)
    if isinstance(value, dict):
        return {key: _copy(item, alias, depth + 1) for key, item in value.items()}
    return [_copy(item, alias, depth + 1) for item in value] if isinstance(value, list) else value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Go's parser takes `y`, `n`, `1e3` and `08` for booleans and numbers. Claiming so here gets them quoted.
_Dumper.add_implicit_resolver(f"{_STANDARD_TAG}bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    f"{_STANDARD_TAG}float", re.compile(r"^[-+]?[._]*[0-9][-+._0-9a-fA-FoOxX]*$"), list("-+.0123456789")
)


def dump_all(documents: Iterable[Any], /) -> str:
    """Text that kubectl reads as these documents."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=110)
