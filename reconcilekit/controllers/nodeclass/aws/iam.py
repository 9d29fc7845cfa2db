"""Instance profiles in IAM."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from reconcilekit import get_logger
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.errors import error_code, ignoring, summary
from reconcilekit.controllers.nodeclass.instance_profile import role_names
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.controllers.nodeclass.tags import as_aws_tags

log = get_logger(__name__)

_NOT_THERE = "NoSuchEntity"


class InstanceProfiles:
    """A profile leaves the cache before each write to it, since a write that raises may yet have happened."""

    def __init__(self, iam: Any, memos: Memos) -> None:
        self._iam = iam
        self._profiles: Memo[Record | None] = memos.lasting(timedelta(minutes=15))
        self._missing_roles = memos.lasting(timedelta(minutes=1)).answers

    async def get(self, name: str, /) -> Record | None:
        return await self._profiles.get(name, lambda: self._fetch(name))

    async def ensure(self, name: str, role: str, tags: Mapping[str, str], path: str, /) -> None:
        if missing := self._missing_roles.get(role):
            raise missing.with_traceback(None)
        existing = await self.get(name)
        if existing and role in role_names(existing):
            return
        self._profiles.answers.pop(name, None)
        if existing:
            profile = existing
            await self._remove_roles(profile)
        else:
            reply = await self._iam.create_instance_profile(
                InstanceProfileName=name, Path=path, Tags=as_aws_tags(tags)
            )
            profile = reply["InstanceProfile"]
        try:
            await self._iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=role)
        except Exception as error:
            if error_code(error) == _NOT_THERE:
                self._missing_roles[role] = error
            if not existing:
                await self._take_back(name)
            raise
        self._profiles.answers[name] = {**profile, "Roles": [{"RoleName": role}]}
        log.info("an instance profile got its role", instance_profile=name, role=role)

    async def list(self, path: str, /) -> Sequence[Record]:
        profiles: list[Record] = []
        request = {"PathPrefix": path}
        while True:
            page = await self._iam.list_instance_profiles(**request)
            profiles += (one for one in page["InstanceProfiles"] if one["Path"].startswith(path))
            if not page.get("IsTruncated"):
                return profiles
            request["Marker"] = page["Marker"]

    async def delete(self, name: str, /) -> None:
        self._profiles.answers.pop(name, None)
        if profile := await self._fetch(name):
            await self._remove_roles(profile)
            with ignoring(_NOT_THERE):
                await self._iam.delete_instance_profile(InstanceProfileName=name)
            log.info("deleted an instance profile", instance_profile=name)

    async def _fetch(self, name: str) -> Record | None:
        with ignoring(_NOT_THERE):
            profile: Record = (await self._iam.get_instance_profile(InstanceProfileName=name))[
                "InstanceProfile"
            ]
            return profile
        return None

    async def _remove_roles(self, profile: Record) -> None:
        for role in role_names(profile):
            with ignoring(_NOT_THERE):
                await self._iam.remove_role_from_instance_profile(
                    InstanceProfileName=profile["InstanceProfileName"], RoleName=role
                )

    async def _take_back(self, name: str) -> None:
        try:
            await self._iam.delete_instance_profile(InstanceProfileName=name)
        except Exception as error:
            # It is not lost: the next attempt finds it by its name, and the class's deletion by its path.
            log.warning(
                "could not delete an unfinished instance profile", instance_profile=name, error=summary(error)
            )
