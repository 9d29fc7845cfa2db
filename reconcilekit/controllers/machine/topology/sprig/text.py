"""Text, regular expressions and paths. What is missing counts as empty text."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from reconcilekit.controllers.gotemplate.budget import TemplateError, check_length, spend
from reconcilekit.controllers.gotemplate.functions import to_text
from reconcilekit.go_patterns import go_pattern

_WORD = re.compile(r"[0-9]++[a-z][a-z0-9]*|(?:[A-Z]?[a-z]+|[A-Z]+(?![a-z]))(?:[0-9]++(?![a-z]))?|[0-9]+")
_GROUP = re.compile(r"\$(?:(\$)|\{(\w+)\}|(\w+))", re.ASCII)
# A search costs at most the length of the text times the size of the pattern.
_SEARCH_COST_PER_STEP = 500


def _of_text(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*arguments[:-1], to_text(arguments[-1]))


def _strings(value: Any) -> list[str]:
    return [to_text(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def _join(glue: str, items: Any) -> str:
    texts = _strings(items)
    check_length(len(glue) * len(texts))
    return glue.join(texts)


def _replace(old: str, new: str, text: str) -> str:
    check_length(text.count(old) * len(new))
    return text.replace(old, new)


def _repeat(count: int, text: str) -> str:
    check_length(count * len(text))
    return text * count


def _indent(width: int, text: str) -> str:
    margin = _repeat(width, " ")
    return margin + _replace("\n", "\n" + margin, text)


def _split(separator: str, text: str, most: int = -1) -> list[str]:
    spend(text.count(separator))
    return (text.split(separator, most - 1) if separator else list(text)) if most else []


def _numbered(parts: list[str]) -> dict[str, str]:
    return {f"_{index}": part for index, part in enumerate(parts)}


def _abbreviated(offset: int, width: int, text: str) -> str:
    if width < (7 if offset > 0 else 4) or len(text) <= width:
        return text
    offset = min(offset, len(text) - (width - 3))
    if offset <= 4:
        return text[: width - 3] + "..."
    return "..." + _abbreviated(0, width - 3, text[offset:])


def _wrap(width: int, newline: str, text: str, *, splits_words: bool = True) -> str:
    lines, start, width = [], 0, max(width, 1)
    while len(text) - start > width:
        spend(1)
        if text[start] == " ":
            start += 1
            continue
        end = text.rfind(" ", start, start + width + 1)
        if end < 0:
            end = start + width if splits_words else text.find(" ", start + width)
        if end < 0:
            break
        lines.append(text[start:end])
        start = end + (text[end] == " ")
    return _join(newline or "\n", [*lines, text[start:]])


def _edit(pattern: str | re.Pattern[str], change: Callable[[re.Match[str]], str], text: str) -> str:
    spend(len(text) // 2)
    return re.sub(pattern, change, text)


def _words_joined_by(glue: str, text: str) -> str:
    def parted(word: re.Match[str]) -> str:
        return glue * (word.start() > 0 and text[word.start() - 1].isalnum()) + word[0]

    return re.sub(r"[-_\s]", glue, _edit(_WORD, parted, text)).lower()


def _camel_case(text: str) -> str:
    return _edit(
        r"(?:^|(?<=[^-_\s])[-_\s])([^-_\s]+)",
        lambda word: word[1].capitalize() if word[1].isupper() else word[1][0].upper() + word[1][1:],
        text,
    )


def _matches(pattern: str, text: str) -> Iterator[Any]:
    spend(20 + len(pattern))
    try:
        compiled = go_pattern(pattern)
    except ValueError:
        raise TemplateError("its pattern is no regular expression in Go's syntax") from None
    spend(compiled.programsize * (10 + len(text)) // _SEARCH_COST_PER_STEP)
    last_end = -1
    for match in compiled.finditer(text):
        spend(10 + compiled.groups + len(text) // 1000)
        # Go passes over an empty match that touches the one before.
        if match.end() != last_end:
            yield match
        last_end = match.end()


def _substituted(pattern: str, text: str, replacement: Callable[[Any], str]) -> str:
    parts, position, length = [], 0, 0
    for match in _matches(pattern, text):
        parts += [text[position : match.start()], replacement(match)]
        position, length = match.end(), length + len(parts[-1])
        check_length(length)
    return "".join([*parts, text[position:]])


def _expanded(replacement: str, match: Any) -> str:
    def group(reference: re.Match[str]) -> str:
        name = reference[2] or reference[3]
        if name is None:
            return "$"
        index = int(name) if name.isdecimal() else match.re.groupindex.get(name, -1)
        text = (match.group(index) or "") if 0 <= index <= match.re.groups else ""
        spend(2 + len(text) // 32)
        return text

    return _GROUP.sub(group, replacement)


def _regex_split(pattern: str, text: Any, most: int) -> list[str]:
    text, parts, position, last_start = to_text(text), list[str](), 0, 0
    for match in _matches(pattern, text):
        if len(parts) == most - 1:
            break
        parts += [text[position : match.start()]] if match.end() else []
        position, last_start = match.end(), match.start()
    return (parts + ([text[position:]] if last_start != len(text) or not text else [])) if most else []


def _clean(path: str) -> str:
    spend(path.count("/") // 8)
    return re.sub("^//", "/", posixpath.normpath(path))


_PATHS: Mapping[str, Callable[[str], Any]] = {
    "base": lambda path: posixpath.basename(path.rstrip("/")) or ("/" if path else "."),
    "dir": lambda path: _clean(posixpath.dirname(path)),
    "clean": _clean,
    "ext": lambda path: (
        "".join(name.rpartition(".")[1:]) if "." in (name := posixpath.basename(path)) else ""
    ),
    "isAbs": posixpath.isabs,
}
_ON_TEXT: Mapping[str, Callable[..., Any]] = {
    **_PATHS,
    **{f"os{name[0].upper()}{name[1:]}": function for name, function in _PATHS.items()},
    "toString": str,
    "upper": str.upper,
    "lower": str.lower,
    "swapcase": str.swapcase,
    "title": lambda text: _edit(r"(?<!\w)\w", lambda letter: letter[0].upper(), text),
    "untitle": lambda text: _edit(r"(?<!\S)\S", lambda letter: letter[0].lower(), text),
    "initials": lambda text: _edit(r"(\S)\S*|\s+", lambda word: word[1] or "", text),
    "nospace": lambda text: _edit(r"\s+", lambda _: "", text),
    "snakecase": lambda text: _words_joined_by("_", text),
    "kebabcase": lambda text: _words_joined_by("-", text),
    "camelcase": _camel_case,
    "trim": str.strip,
    **dict.fromkeys(("trimAll", "trimall"), lambda letters, text: text.strip(letters[:1000])),
    "trimPrefix": lambda prefix, text: text.removeprefix(prefix),
    "trimSuffix": lambda suffix, text: text.removesuffix(suffix),
    "contains": lambda part, text: part in text,
    "hasPrefix": lambda prefix, text: text.startswith(prefix),
    "hasSuffix": lambda suffix, text: text.endswith(suffix),
    "trunc": lambda length, text: text[length:] if length < 0 else text[:length],
    "substr": lambda start, end, text: text[max(start, 0) : None if end < 0 else end],
    "abbrev": lambda width, text: _abbreviated(0, width, text),
    "abbrevboth": _abbreviated,
    "replace": _replace,
    "repeat": _repeat,
    "indent": _indent,
    "nindent": lambda width, text: "\n" + _indent(width, text),
    "wrap": lambda width, text: _wrap(width, "\n", text, splits_words=False),
    "wrapWith": _wrap,
    "splitList": _split,
    "split": lambda separator, text: _numbered(_split(separator, text)),
    "splitn": lambda separator, most, text: _numbered(_split(separator, text, most)),
    "regexMatch": lambda pattern, text: any(True for _ in _matches(pattern, text)),
    "regexFind": lambda pattern, text: next((match.group() for match in _matches(pattern, text)), ""),
    "regexQuoteMeta": lambda text: _edit(r"[\\.+*?()|\[\]{}^$]", lambda sign: "\\" + sign[0], text),
}

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: _of_text(function) for name, function in _ON_TEXT.items()},
    "hello": lambda: "Hello!",
    "join": _join,
    "cat": lambda *values: " ".join(_strings(list(values))),
    "quote": lambda *values: " ".join(msgspec.json.encode(text).decode() for text in _strings(list(values))),
    "squote": lambda *values: " ".join(f"'{text}'" for text in _strings(list(values))),
    "plural": lambda one, many, count: one if count == 1 else many,
    "toStrings": _strings,
    "sortAlpha": lambda items: sorted(_strings(items)),
    "regexFindAll": lambda pattern, text, most: [
        match.group() for match in islice(_matches(pattern, to_text(text)), None if most < 0 else most)
    ],
    "regexReplaceAll": lambda pattern, text, new: _substituted(
        pattern, to_text(text), lambda match: _expanded(new, match)
    ),
    "regexReplaceAllLiteral": lambda pattern, text, new: _substituted(pattern, to_text(text), lambda _: new),
    "regexSplit": _regex_split,
}
