"""Keeps credentials out of messages, and out of tracebacks that show local variables."""

import os
import re
import traceback
from pathlib import Path

_FILE_NAME = re.compile(r"[\w ./@+-]{0,11}|[\w ./@+-]{0,100}(\.(ca|cer|cert|crt|jwt|key|pem|txt)|\btoken)")
_LONGEST_KUBECONFIG_NAME = 500


class Confidential:
    """Shows nothing of itself. `repr=False` is not enough, since rich prints attrs fields regardless."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __rich_repr__(self) -> tuple[()]:
        return ()


def forget_locals(error: BaseException) -> None:
    """Empty the frames that an error has left, where aiohttp keeps a request's headers. Their lines stay."""
    traceback.clear_frames(error.__traceback__)


def shown_path(path: Path) -> str:
    """People paste a token or a key where its file's name belongs, so an odd name that is not there is hidden."""
    there = next((each for each in (path, *path.parents) if os.path.exists(each)), Path())  # noqa: PTH110
    if _FILE_NAME.fullmatch(str(path).removeprefix(str(there)).lstrip(os.sep)):
        return str(path)
    return f"{there / '...'} (the name is hidden, as it may be the content itself)"


def shown_kubeconfig_name(name: str) -> str:
    """CI systems often put the file's content, plain or in base64, where its name belongs."""
    is_name = name.isprintable() and len(name) <= _LONGEST_KUBECONFIG_NAME and "{" not in name
    return name if is_name else "... (hidden, as it looks like a file's content and not its name)"
