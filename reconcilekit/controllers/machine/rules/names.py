"""Names for new objects, and names as label values."""

import base64
import re
from collections.abc import Mapping
from random import Random
from typing import Any

from reconcilekit import Resource
from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.gotemplate.template import Template
from reconcilekit.controllers.machine.api import keys

LONGEST_NAME = 63
# Without vowels, no suffix spells a word.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX = 5
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def fnv1a(data: bytes) -> int:
    value = 0x811C9DC5
    for byte in data:
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


def is_label_value(text: str) -> bool:
    return bool(_LABEL_VALUE.fullmatch(text))


def label_value(name: str) -> str:
    """The name itself, or its hash if it cannot be a label's value."""
    if is_label_value(name):
        return name
    return f"hash_{base64.urlsafe_b64encode(fnv1a(name.encode()).to_bytes(4)).decode().rstrip('=')}_z"


def inherited_labels(owner: Resource) -> dict[str, str]:
    """What keeps a new object with the operator that made it."""
    return {key: value for key, value in owner.metadata.labels.items() if key == keys.WATCH_FILTER}


def random_suffix(random: Random) -> str:
    return "".join(random.choices(_ALPHABET, k=_SUFFIX))


def with_suffix(prefix: str, suffix: str) -> str:
    return prefix[: LONGEST_NAME - _SUFFIX] + suffix


def name_from(template: str, values: Mapping[str, Any], random: Random) -> str:
    """A name from a naming template, which also gets `.random`. Raises `TemplateError`."""
    name = Template(template).render({**values, "random": random_suffix(random)})
    if len(name) > LONGEST_NAME:
        name = with_suffix(name, random_suffix(random))
    if not _OBJECT_NAME.fullmatch(name):
        raise TemplateError("it gives no valid name; use lower-case letters, digits, '-' and '.'")
    return name
