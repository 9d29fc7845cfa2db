"""The forms that Kubernetes allows for names, label keys and label values."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reconcilekit.client.errors import StatusCause
from reconcilekit.testing.memory.refusals import bad_value

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


class Form(NamedTuple):
    pattern: str
    description: str

    def fits(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None

    def problems(self, text: str, path: str) -> Iterator[StatusCause]:
        if not self.fits(text):
            yield bad_value(path, f'"{text}": must be {self.description}')


SUBDOMAIN = Form(rf"(?=.{{1,253}}$){_SUBDOMAIN}", "a lowercase RFC 1123 subdomain")
LABEL = Form(rf"(?=.{{1,63}}$){_LABEL}", "a lowercase RFC 1123 label of at most 63 characters")
LETTER_FIRST_LABEL = Form(rf"(?=[a-z].{{0,62}}$){_LABEL}", "a DNS-1035 label of at most 63 characters")
PORT_NAME = Form(rf"(?=.{{1,15}}$)(?=.*[a-z])(?!.*--){_LABEL}", "a port name of at most 15 characters")
PATH_SEGMENT = Form(r"(?!\.\.?$)[^/%]+", "free of '/' and '%'")
QUALIFIED = Form(rf"((?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_WORD}", "a qualified name of at most 63 characters")
LABEL_VALUE = Form(rf"({_WORD})?", "a label value of at most 63 characters")
DATA_KEY = Form(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}", "made of letters, digits, '-', '_' and '.'")


def label_problems(labels: Mapping[str, str], path: str) -> Iterator[StatusCause]:
    for key, value in labels.items():
        yield from QUALIFIED.problems(key, path)
        yield from LABEL_VALUE.problems(value, path)
