"""Writes a command's result, and YAML that kubectl reads as it was meant."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from reconcilekit.cli.errors import CommandError


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Go's parser takes `y`, `n`, `1e3` and `08` for booleans and numbers. Claiming so here gets them quoted.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\.?[0-9][-+._0-9a-fA-FoOxX]*$"), list("-+.0123456789")
)


def as_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=110)


def check_replaceable(file: Path | None, is_own_output: Callable[[bytes], bool]) -> None:
    if file and file.is_file() and (old := file.read_bytes()).strip() and not is_own_output(old):
        raise CommandError(f"{file} was not made by this command; remove it, or name another file")


def write(text: str, file: Path | None) -> None:
    if file is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
