"""Turns selector terms into EC2 requests, and runs them."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.errors import ignoring
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import Record

Filter: TypeAlias = dict[str, Any]
Request: TypeAlias = dict[str, Any]


def any_of(name: str, values: Iterable[str | None]) -> list[Filter]:
    """The filter for these values, or none if there is no value."""
    given = [value for value in dict.fromkeys(values) if value]
    return [{"Name": name, "Values": given}] if given else []


def tag_filters(tags: Mapping[str, str]) -> list[Filter]:
    return [
        {"Name": "tag-key", "Values": [key]} if value == "*" else {"Name": f"tag:{key}", "Values": [value]}
        for key, value in tags.items()
    ]


def _has_tag_keys(record: Record, request: Request) -> bool:
    """Several filters of one name are not reliably all applied."""
    keys = [tag["Key"] for tag in record.get("Tags", ())]
    # To EC2, only * and ? are wildcards.
    patterns = (
        one["Values"][0].replace("[", "[[]") for one in request["Filters"] if one["Name"] == "tag-key"
    )
    return all(any(fnmatchcase(key, pattern) for key in keys) for pattern in patterns)


class Search:
    """One Describe operation, whose answer has a list in `field` of records that are identified by `id_field`."""

    def __init__(
        self,
        call: Callable[..., Awaitable[Record]],
        field: str,
        id_field: str,
        memos: Memos,
        *,
        not_found: Sequence[str] = (),
    ) -> None:
        self._call, self._field, self._id_field, self._not_found = call, field, id_field, not_found
        self._memo: Memo[list[Record]] = memos.lasting(timedelta(minutes=1))

    async def union(self, node_class: EC2NodeClass, requests: Sequence[Request]) -> list[Record]:
        """What any of the requests finds, each record once."""
        key = node_class.metadata.uid, node_class.metadata.generation, json.dumps(requests)
        return list(await self._memo.get(key, lambda: self._run(requests)))

    async def _run(self, requests: Sequence[Request]) -> list[Record]:
        found: dict[str, Record] = {}
        for request in requests:
            with ignoring(*self._not_found):
                records = await all_pages(self._call, self._field, **request)
                found |= {one[self._id_field]: one for one in records if _has_tag_keys(one, request)}
        return list(found.values())
