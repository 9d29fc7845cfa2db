"""Writes a command's result."""

import sys
from collections.abc import Callable, Mapping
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


def write_folder(files: Mapping[str, str], folder: Path, heading: str) -> None:
    """Replaces the files that an earlier run wrote, and leaves the user's own beside them."""

    def is_own_output(old: bytes) -> bool:
        return heading.encode() in old[: 2 * len(heading)]

    for name in files:
        check_replaceable(folder / name, is_own_output)
    # Only where these files go, as the folders of a subchart or an overlay are not ours.
    for parent in {(folder / name).parent for name in files}:
        for file in parent.glob("*.yaml"):
            if file.relative_to(folder).as_posix() not in files and is_own_output(file.read_bytes()):
                file.unlink()
    for name, text in files.items():
        write(f"{heading}\n{text}", folder / name)
