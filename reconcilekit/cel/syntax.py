"""Rewrites what the engine cannot parse, or gets wrong, as calls of our own functions."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""
      (?P<literal> //[^\n]*
        | [bB]?[rR] (?: '''.*?''' | \"\"\".*?\"\"\" | '[^']*' | "[^"]*" )
        | (?P<quote> ''' | \"\"\" | ' | " ) (?: \\. | [^\\] )*? (?P=quote) )
    | \.\? (?P<selection> \w+ (?: \s*\.\??\w+\b(?!\s*\() )* )
    | (?P<namespaced> (?<![\w.]) (?: sets | ip ) \. (?: contains | equivalent | intersects | isCanonical ) ) (?=\s*\()
    | (?P<replaced> size | matches ) (?=\s*\()
    | \w+ | \[\?? | \]
    """,
    re.VERBOSE | re.DOTALL,
)


def for_the_engine(source: str) -> str:
    closers: list[str] = []

    def rewrite(token: re.Match[str]) -> str:
        text = token[0]
        if token["selection"]:  # Whatever is selected from an optional value is optional too.
            return "".join(f".optional_at('{name}')" for name in re.findall(r"\w+", text))
        if token["namespaced"]:
            return text.replace(".", "_")
        if token["replaced"]:  # The engine counts a string's bytes, and its patterns are not Go's.
            return f"go_{text}"
        if text in ("[", "[?"):
            closers.append("]" if text == "[" else ")")
            return "[" if text == "[" else ".optional_at("
        return closers.pop() if text == "]" and closers else text

    return _TOKEN.sub(rewrite, source)


def selections(source: str) -> Iterator[list[str]]:
    """Each name that an expression mentions, with the fields that it selects from it in a row."""
    for chain in re.findall(r"(?<![\w.?])\w+(?:\.\??\w+\b(?!\s*\())*", _without_literals(source)):
        yield re.findall(r"\w+", chain)


def nested_loops(source: str) -> Iterator[tuple[list[str], list[str]]]:
    """What each loop ranges over, and what a loop inside it does, as `selections` gives them."""
    around: list[list[str] | None] = []
    for token in re.finditer(
        r"((?<![\w.)\]])[\w.]+)\.(?:all|exists|exists_one|map|filter)\(|[()]", _without_literals(source)
    ):
        if token[0] == ")":
            del around[-1:]
            continue
        inner = token[1].split(".") if token[1] else None
        yield from ((outer, inner) for outer in around if outer and inner)
        around.append(inner)


def _without_literals(source: str) -> str:
    return _TOKEN.sub(lambda token: "''" if token["literal"] else token[0], source)
