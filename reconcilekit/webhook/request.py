"""What the API server says about a write, apart from the objects. Most handlers need none of it."""

from contextvars import ContextVar
from typing import Any, Literal

import msgspec


class UserInfo(msgspec.Struct, kw_only=True):
    """Who asked for a write."""

    username: str = ""
    uid: str = ""
    groups: list[str] = msgspec.field(default_factory=list)
    extra: dict[str, list[str]] = msgspec.field(default_factory=dict)


class AdmissionRequest(msgspec.Struct, kw_only=True, rename="camel"):
    """The write that is being judged. `name` is empty while the server has yet to generate it."""

    uid: str = ""
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    name: str = ""
    namespace: str = ""
    subresource: str = msgspec.field(default="", name="subResource")
    user: UserInfo = msgspec.field(default_factory=UserInfo, name="userInfo")
    dry_run: bool = False
    options: dict[str, Any] | None = None
    warnings: list[str] = msgspec.field(default_factory=list)
    """What is appended here is shown to the user, whether or not the write is allowed."""


CURRENT = ContextVar[AdmissionRequest]("admission")


def current_admission() -> AdmissionRequest:
    """The request that the calling defaulter or validator is answering."""
    if (request := CURRENT.get(None)) is None:
        raise RuntimeError("current_admission() works only inside a defaulter or a validator")
    return request
