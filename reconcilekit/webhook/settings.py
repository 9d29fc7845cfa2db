"""Where and how the webhook server listens, and where its certificate comes from."""

import argparse
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import attrs

from reconcilekit.model import ObjectKey
from reconcilekit.runtime.serving.endpoints import Address, parse_address

_FLAGS = ("bind_address", "cert_dir", "client_ca", "service", "configuration", "cert_lifetime")
# A new certificate must have spread to every replica and API server within the last third of the old one's life.
_FEWEST_ROUNDS_IN_A_LIFE = 30
_LONGEST_LIFETIME = timedelta(days=3660)


@attrs.frozen(kw_only=True)
class Settings:
    bind_address: Address = ("", 9443)
    cert_dir: Path | None = None
    client_ca: Path | None = None
    reload_interval: timedelta = timedelta(seconds=10)
    service: ObjectKey | None = None
    configuration: str | None = None
    cert_lifetime: timedelta = timedelta(days=365)

    def changed(self, **given: Any) -> "Settings":
        """What is None stays as it is. Raises `ValueError`."""
        readers: dict[str, Callable[[Any], Any]] = {
            "bind_address": _address,
            "cert_dir": Path,
            "client_ca": Path,
            "service": _service,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        changed = attrs.evolve(
            self, **changes | {name: read(changes[name]) for name, read in readers.items() if name in changes}
        )
        if changed.reload_interval <= timedelta(0):
            raise ValueError(f"reload_interval must be positive, not {changed.reload_interval}")
        return changed

    def with_flags(self, flags: argparse.Namespace) -> "Settings":
        return self.changed(**{name: getattr(flags, f"webhook_{name}", None) for name in _FLAGS})

    def problem_of_an_own_certificate(self, *, has_admission: bool) -> str | None:
        shortest = _FEWEST_ROUNDS_IN_A_LIFE * self.reload_interval
        if has_admission and not self.configuration:
            return "--webhook-service needs --webhook-configuration, the name of the webhook configurations"
        if not shortest <= self.cert_lifetime <= _LONGEST_LIFETIME:
            return (
                f"--webhook-cert-lifetime must be from {shortest} to ten years, and is {self.cert_lifetime}"
            )
        return None


def _address(text: str) -> Address:
    if (address := parse_address(text)) is None:
        raise ValueError("webhooks need an address such as :9443; to serve none, register none")
    return address


def _service(text: str) -> ObjectKey:
    if not (found := re.fullmatch(r"([a-z0-9-]{1,63})/([a-z0-9-]{1,63})", text)):
        raise ValueError(f"{text!r} does not name the webhooks' Service; write NAMESPACE/NAME")
    return ObjectKey(namespace=found[1], name=found[2])
