"""Reads every page of an EC2 answer. botocore's paginators would tie `EC2API` to real clients."""

from collections.abc import Awaitable, Callable
from typing import Any

from reconcilekit.controllers.nodeclass.protocols import Record


async def all_pages(call: Callable[..., Awaitable[Record]], field: str, /, **request: Any) -> list[Record]:
    records: list[Record] = []
    while True:
        page = await call(**request)
        records += page.get(field, ())
        if not page.get("NextToken"):
            return records
        request["NextToken"] = page["NextToken"]
