"""YAML as go-yaml v2 reads it, built from libyaml's events so that size and depth are bounded on the way."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

LARGEST_FILE = 4 * 2**20
_MOST_VALUES = 100_000
_CHARACTERS_PER_VALUE = 64
_DEEPEST = 100
_STANDARD_TAG = "tag:yaml.org,2002:"

WORDS: dict[str, Any] = {
    spelling: value
    for words, value in [("y yes on true", True), ("n no off false", False), ("~ null", None)]
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan}
WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class Bare(str):
    """An unquoted scalar that reads as a number, a boolean or null. An option for text takes it as it was written."""

    value: Any


def bare(text: str, words: Mapping[str, Any] = WORDS) -> str:
    """`text` itself, if it can only be text."""
    scalar = Bare(text)
    scalar.value = words[text] if text in words else parse_number(text)
    return scalar if text in words or scalar.value is not None else text


def parse_number(text: str) -> int | float | None:
    """A number in one of Go's spellings, or None."""
    if len(text) > 400 or text.startswith("_"):
        return None
    text = text.replace("_", "")
    if spelling := _INTEGER.fullmatch(text):
        integer = int(text, 8 if spelling["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else None


def read_document(content: bytes) -> Any:
    """The first document as plain data. Raises `ValueError`, which quotes nothing from it."""
    if len(content) > LARGEST_FILE:
        raise ValueError("is larger than 4 MiB, the most that is read")
    events = yaml.parse(content, Loader=yaml.CSafeLoader)
    try:
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        return first and _Builder(events).value(first, 0)
    except yaml.MarkedYAMLError as error:
        context = f" {error.context}" if error.context else ""
        raise _refusal(error.problem_mark, f"this is not valid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"byte {error.position + 1}: {error.reason}; save the file as UTF-8 text") from None


def _refusal(mark: Any, message: str) -> ValueError:
    return ValueError(f"line {mark.line + 1}, column {mark.column + 1}: {message}")


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        """As if every alias had been written out."""

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(
                    event.start_mark, "no anchor is complete above this alias; quote a leading '*'"
                )
            value, size = self._anchors[event.anchor]
            self._grow(event, size)
            return value
        if depth > _DEEPEST:
            raise _refusal(event.start_mark, f"the file is nested more than {_DEEPEST} deep")
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            raise _refusal(event.start_mark, "YAML reads a leading '!' as a tag; put the value in quotes")
        before = self._size
        self._grow(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key, value = self.value(event, depth), self.value(next(self._events), depth)
            if isinstance(key, list | dict):
                raise _refusal(
                    event.start_mark, "a key must be plain text; quote a value that starts with '{'"
                )
            if key != "<<" or getattr(event, "style", None):
                mapping[str(getattr(event, "value", key))] = value
                continue
            # Unlike in the YAML specification, a merge replaces the keys above it.
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refusal(event.start_mark, "'<<' takes a mapping, or a list of mappings")
                mapping |= source
        return mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, event: Any, size: int) -> None:
        self._size += size
        if self._size > _MOST_VALUES:
            raise _refusal(event.start_mark, f"with its aliases, the file has over {_MOST_VALUES:,} values")


def _scalar(event: yaml.ScalarEvent) -> Any:
    is_text = event.tag == f"{_STANDARD_TAG}str" if event.tag else bool(event.style)
    if is_text:
        return event.value
    return None if WORDS.get(event.value, True) is None else bare(event.value)
