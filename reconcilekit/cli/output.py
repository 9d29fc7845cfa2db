"""Writes a command's result."""

import sys
from collections.abc import Callable
from pathlib import Path

from reconcilekit.cli.errors import CommandError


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
