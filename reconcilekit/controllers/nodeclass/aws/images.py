"""Finds the images that a class selects, and picks the best for each kind of node."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from reconcilekit import Clock
from reconcilekit.controllers.disruption.api import NodeSelectorRequirement
from reconcilekit.controllers.disruption.labels import ARCH
from reconcilekit.controllers.nodeclass.api import EC2NodeClass, ResolvedAMI
from reconcilekit.controllers.nodeclass.aws.aliases import ImageRequirement, Variant, parameters_of
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.aws.queries import Filter, Request, Search, any_of, tag_filters
from reconcilekit.controllers.nodeclass.errors import UnresolvableError, ignoring
from reconcilekit.controllers.nodeclass.protocols import Record

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def _request(filters: list[Filter], owners: Sequence[str] = ()) -> Request:
    request = {
        "Filters": filters + any_of("state", ["available"]),
        "IncludeDeprecated": True,
        "MaxResults": 1000,
    }
    return request | ({"Owners": list(owners)} if owners else {})


def _is_deprecated(image: Record, now: datetime) -> bool:
    return bool(image.get("DeprecationTime")) and datetime.fromisoformat(image["DeprecationTime"]) <= now


def _created(image: Record) -> int:
    return int(datetime.fromisoformat(image["CreationDate"]).timestamp()) if image.get("CreationDate") else 0


def _best(candidates: Iterable[tuple[Record, Variant]], now: datetime) -> list[ResolvedAMI]:
    rivals: dict[Variant, list[Record]] = {}
    for image, variant in sorted(candidates, key=lambda candidate: candidate[0]["ImageId"]):
        if arch := _ARCHITECTURES.get(image.get("Architecture", "")):
            requirements = sorted(
                [*variant, ImageRequirement(ARCH, "In", (arch,))],
                key=lambda requirement: (len(requirement.key), requirement.key),
            )
            rivals.setdefault(tuple(requirements), []).append(image)
    # Of equals, `max` gives the first, which has the least ID.
    winners = {
        variant: max(
            images, key=lambda one: (not _is_deprecated(one, now), _created(one), one.get("Name", ""))
        )
        for variant, images in rivals.items()
    }
    return [
        ResolvedAMI(
            id=image["ImageId"],
            name=image.get("Name"),
            deprecated=_is_deprecated(image, now) or None,
            requirements=[_selector(requirement) for requirement in variant],
        )
        for variant, image in sorted(
            winners.items(), key=lambda won: (-_created(won[1]), won[1]["ImageId"], won[0])
        )
    ]


def _selector(requirement: ImageRequirement) -> NodeSelectorRequirement:
    selector = NodeSelectorRequirement(key=requirement.key, operator=requirement.operator)
    if requirement.values:
        selector.values = list(requirement.values)
    return selector


class Images:
    def __init__(
        self, ec2: Any, ssm: Any, kubernetes_version: Callable[[], Awaitable[str]], clock: Clock, memos: Memos
    ) -> None:
        self._ssm, self._kubernetes_version, self._clock = ssm, kubernetes_version, clock
        self._search = Search(ec2.describe_images, "Images", "ImageId", memos)
        self._version: Memo[str] = memos.lasting(timedelta(minutes=5))
        self._term_parameters: Memo[str | None] = memos.lasting(timedelta(minutes=5))
        self._alias_parameters: Memo[str | None] = memos.lasting(timedelta(hours=24))

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[ResolvedAMI]:
        alias = node_class.spec.alias
        candidates = await (self._of_alias(node_class, alias) if alias else self._of_terms(node_class))
        return _best(candidates, self._clock.now())

    async def _of_terms(self, node_class: EC2NodeClass) -> Sequence[tuple[Record, Variant]]:
        ids, requests = [], []
        for term in node_class.spec.ami_selector_terms:
            if term.id:
                ids.append(term.id)
            elif term.ssm_parameter:
                value = await self._parameter(term.ssm_parameter, self._term_parameters)
                if value and value.startswith("ami-"):
                    ids.append(value)
            elif filters := any_of("name", [term.name]) + tag_filters(term.tags):
                # Anybody can publish an image under any name, but only we can tag one for this account.
                owners = [term.owner] if term.owner else ["self", "amazon"] if term.name else []
                requests.append(_request(filters, owners))
        if ids:
            requests.append(_request(any_of("image-id", ids)))
        return [(image, ()) for image in await self._search.union(node_class, requests)]

    async def _of_alias(self, node_class: EC2NodeClass, alias: str) -> Sequence[tuple[Record, Variant]]:
        variants = parameters_of(alias, await self._version.get(None, self._kubernetes_version))
        ids = {name: await self._parameter(name, self._alias_parameters) for name in variants}
        found = await self._described(node_class, ids)
        # A remembered image may have been withdrawn since, and a gap in the status would drift its nodes.
        if lost := [name for name, image_id in ids.items() if image_id and name not in found]:
            self._forget(lost)
            ids |= {name: await self._parameter(name, self._alias_parameters) for name in lost}
            found = await self._described(node_class, ids)
        # A variant that is not out yet must not stay missing for a day.
        self._forget(name for name, image_id in ids.items() if not image_id)
        if not any(ids.values()):
            raise UnresolvableError(f"AWS publishes no image for the alias {alias}; check its version")
        if alias.endswith("@latest"):
            self._forget(name for name, image in found.items() if _is_deprecated(image, self._clock.now()))
        return [(image, variant) for name, image in found.items() for variant in variants[name]]

    async def _described(self, node_class: EC2NodeClass, ids: dict[str, str | None]) -> dict[str, Record]:
        filters = any_of("image-id", ids.values())
        images = await self._search.union(node_class, [_request(filters)]) if filters else ()
        return {name: image for name in ids for image in images if image["ImageId"] == ids[name]}

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._alias_parameters.answers.pop(name, None)

    async def _parameter(self, name: str, memo: Memo[str | None]) -> str | None:
        return await memo.get(name, functools.partial(self._read_parameter, name))

    async def _read_parameter(self, name: str) -> str | None:
        with ignoring("ParameterNotFound"):
            return str((await self._ssm.get_parameter(Name=name))["Parameter"]["Value"])
        return None
