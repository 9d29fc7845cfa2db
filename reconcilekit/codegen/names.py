"""Python names for whatever a schema calls things."""

import keyword
import re
from collections.abc import Container

# Acronyms stay whole, in the plural too: podCIDRs, openAPIV3Schema, httpProtocolIPv6.
_WORD = re.compile(r"IPv[46]|[A-Z]+(?=V[0-9])|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+")


def field_name(wire_name: str, taken: Container[str]) -> str:
    name = "_".join(_WORD.findall(wire_name)).lower()
    return _free(name if name[:1].isalpha() else f"field_{name}", taken)


def class_name(text: str, taken: Container[str]) -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", text))
    return _free(name if name[:1].isalpha() else f"Type{name}", taken)


def _free(name: str, taken: Container[str]) -> str:
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name
