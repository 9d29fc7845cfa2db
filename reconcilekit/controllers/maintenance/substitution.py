"""`${NAME}` in option values, with the escapes, fallbacks and retyping that existing files rely on."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import attrs
import msgspec

from reconcilekit.kube_yaml import WORDS, bare

_TOKEN = re.compile(r"\$[${}]|:[+?]?|[^$:}]+|.", re.DOTALL)
_ITEM = re.compile(r"""\s*+("(?:[^"\\]|\\.)*+"|'[^']*+'|(?![\[{"'])[^,]*+)\s*+(,|\Z)""", re.DOTALL)
_WORDS = {word: value for word, value in WORDS.items() if isinstance(value, bool) or word == "null"}
_WORDS |= {"t": True, "T": True, "f": False, "F": False}
LARGEST_FILE = 4 * 2**20
_DEEPEST = 50
_COST_OF_A_PIECE = 100

_Pieces: TypeAlias = "list[str | _Reference]"


@attrs.frozen
class _Reference:
    name: _Pieces
    operator: str
    operand: _Pieces


@attrs.frozen
class Expansion:
    """What a value with references came to."""

    text: str = attrs.field(repr=False)

    def typed(self) -> Any:
        """None, a scalar or a list of them. Raises `ValueError` if the text is none of these."""
        bracketed = self.text.startswith("[") and self.text.endswith("]")
        text, items, position = self.text[1:-1] if bracketed else self.text, [], 0
        while item := _ITEM.match(text, position):
            items.append(_primitive(item[1].strip()))
            if not item[2]:
                return items if bracketed or len(items) > 1 else items[0]
            position = item.end()
        raise ValueError("the substituted value has unbalanced quotes or brackets, or is a mapping")


def scalar_text(value: str | bool | float) -> str:
    """A scalar as Go writes it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value:+}".title()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return str(value)


def _named_collection(document: Mapping[str, Any], text: str) -> Any:
    """The list or mapping that a lone reference names, if it is one."""
    value = document.get(text[2:-1]) if text.startswith("${") and text.endswith("}") else None
    return value if isinstance(value, list | Mapping) else None


def check_expansion(document: Mapping[str, Any], most_values: int) -> None:
    """A reference to a list is an alias by another name, so it counts against the same limit. Raises `ValueError`."""
    sizes: dict[int, int] = {}

    def size(value: Any, depth: int) -> int:
        if isinstance(value, str):
            value = _named_collection(document, value) or value
        if not isinstance(value, list | Mapping):
            return 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if id(value) not in sizes:
            # What holds itself is refused by the option that reads it.
            sizes[id(value)] = 1
            if depth > 3 * _DEEPEST:
                raise ValueError(f"with its references, it is nested more than {3 * _DEEPEST} deep")
            items = [*value, *value.values()] if isinstance(value, Mapping) else value
            sizes[id(value)] += sum(size(item, depth + 1) for item in items)
        return sizes[id(value)]

    if size(document, 0) > most_values:
        raise ValueError(f"with its references, it has over {most_values:,} values")


class Variables:
    """The file's top-level keys, and behind them the environment."""

    def __init__(self, document: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._document, self._env = document, env
        # For the whole file, since references that refer to references can grow exponentially.
        self._allowance = 4 * LARGEST_FILE

    def substitute(self, text: str) -> Any:
        """An `Expansion`, plain text if there is no reference, or the list that a lone reference names."""
        if "$" not in text:
            return text
        if (shared := _named_collection(self._document, text)) is not None:
            return shared
        pieces, _ = _parse(iter(_TOKEN.findall(text)), (), 0)
        expanded = self._expand(pieces, 0)
        return expanded if all(isinstance(piece, str) for piece in pieces) else Expansion(expanded.strip())

    def _expand(self, pieces: _Pieces, depth: int) -> str:
        if depth > _DEEPEST:
            raise ValueError(f"its references form a circle, or are nested more than {_DEEPEST} deep")
        texts = []
        for piece in pieces:
            texts.append(piece if isinstance(piece, str) else self._resolve(piece, depth + 1))
            self._spend(texts[-1])
        return "".join(texts)

    def _spend(self, text: str) -> None:
        self._allowance -= _COST_OF_A_PIECE + len(text)
        if self._allowance < 0:
            raise ValueError("the file's references expand to too much text")

    def _resolve(self, reference: _Reference, depth: int) -> str:
        value = self._look_up(self._expand(reference.name, depth), depth)
        if reference.operator == ":+":
            return self._expand(reference.operand, depth) if value else ""
        if value or reference.operator == ":":
            return value or self._expand(reference.operand, depth)
        name, complaint = _as_written(reference.name), _as_written(reference.operand)
        remedy = complaint or f"set it in the environment, or give a fallback as in ${{{name}:text}}"
        raise ValueError(f"${{{name}}} is unset or empty: {remedy}")

    def _look_up(self, name: str, depth: int) -> str:
        value = self._document.get(name)
        if value is None:
            return self._env.get(name, "")
        if isinstance(value, str):
            self._spend(value)
            return self._expand(_parse(iter(_TOKEN.findall(value)), (), 0)[0], depth)
        if not isinstance(value, int | float):
            raise ValueError("a reference to a list or a mapping cannot be part of a text")
        return scalar_text(value)


def _parse(tokens: Iterator[str], ends: tuple[str, ...], depth: int) -> tuple[_Pieces, str]:
    """The pieces up to one of `ends`, and which one that was."""
    if depth > _DEEPEST:
        raise ValueError(f"its references are nested more than {_DEEPEST} deep")
    pieces: _Pieces = []
    for token in tokens:
        if token in ends:
            return pieces, token
        if token != "${":
            pieces.append(token[1] if token in ("$$", "$}") else token)
            continue
        name, end = _parse(tokens, ("}", ":", ":+", ":?"), depth + 1)
        operand = [] if end == "}" else _parse(tokens, ("}",), depth + 1)[0]
        pieces.append(_Reference(name, end.strip("}"), operand))
    if ends:
        raise ValueError("a '${' is not closed; write '$$' for a plain dollar sign")
    return pieces, ""


def _as_written(pieces: _Pieces) -> str:
    return "".join(piece if isinstance(piece, str) else "${...}" for piece in pieces)[:200]


def _primitive(text: str) -> Any:
    if text.startswith("'"):
        return text[1:-1]
    if text.startswith('"'):
        try:
            return msgspec.json.decode(text, type=str)
        except ValueError:
            raise ValueError("the substituted value has a bad escape between its quotes") from None
    return bare(text, _WORDS) if text else None
