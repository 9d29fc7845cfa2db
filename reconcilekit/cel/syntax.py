"""Rewrites what the engine cannot parse, or gets wrong, as calls of our own functions."""

import re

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
