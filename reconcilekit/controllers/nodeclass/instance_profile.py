"""The instance profiles of a class: which one its nodes get, and which ones go when it is deleted."""

import re
from collections.abc import Container

from reconcilekit import Clock, Result
from reconcilekit.controllers.disruption import ConditionSet
from reconcilekit.controllers.disruption.hashing import structure_hash
from reconcilekit.controllers.disruption.labels import REGION
from reconcilekit.controllers.nodeclass.api import INSTANCE_PROFILE_READY, EC2NodeClass
from reconcilekit.controllers.nodeclass.errors import UnresolvableError
from reconcilekit.controllers.nodeclass.protocols import InstanceProfileProvider, Record
from reconcilekit.controllers.nodeclass.step import Step
from reconcilekit.controllers.nodeclass.tags import tags_for

_VALID_NAME = re.compile(r"[\w+=,.@-]{1,128}", re.ASCII)


def role_names(profile: Record) -> list[str]:
    return [role["RoleName"] for role in profile.get("Roles", ())]


class InstanceProfile(Step):
    """Keeps `status.instanceProfile` and `InstanceProfileReady`, and makes a profile for `spec.role`."""

    condition = INSTANCE_PROFILE_READY

    def __init__(
        self, provider: InstanceProfileProvider, *, cluster_name: str, region: str, clock: Clock | None = None
    ) -> None:
        if not cluster_name or not region:
            raise ValueError(
                "cluster_name and region cannot be empty: they say whose instance profiles are whose"
            )
        super().__init__(clock=clock)
        self.provider = provider
        self._cluster_name, self._region = cluster_name, region

    async def finalize(self, node_class: EC2NodeClass, /, *, in_use: Container[str] = ()) -> None:
        """Delete the profiles that were made for this class, except those that other classes have `in_use`."""
        path = self._path(node_class)
        # A listing that ignored the prefix must not cost the account its profiles.
        names = [
            one["InstanceProfileName"]
            for one in await self.provider.list(path)
            if one["Path"].startswith(path)
        ]
        legacy = self._name(node_class.metadata.name)
        # Named in the spec, it is one that the user has taken over.
        if _VALID_NAME.fullmatch(legacy) and legacy != node_class.spec.instance_profile:
            names.append(legacy)
        for name in names:
            if name not in in_use:
                await self.provider.delete(name)

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        spec = node_class.spec
        if spec.instance_profile:
            node_class.status.instance_profile = spec.instance_profile
        elif spec.role:
            node_class.status.instance_profile = await self._holding(spec.role.rpartition("/")[2], node_class)
        else:
            raise UnresolvableError(f"EC2NodeClass {node_class.key} needs spec.role or spec.instanceProfile")
        conditions.set_true(self.condition)
        return Result()

    async def _holding(self, role: str, node_class: EC2NodeClass) -> str:
        current = node_class.status.instance_profile
        if current and (profile := await self.provider.get(current)) and role in role_names(profile):
            return current
        # Derived, so that a retry finds the profile again; from the role too, since running nodes use the old one.
        name = self._name(node_class.metadata.name + node_class.metadata.uid + role)
        tags = tags_for(node_class, self._cluster_name) | {REGION: self._region}
        await self.provider.ensure(name, role, tags, self._path(node_class))
        return name

    def _name(self, identity: str) -> str:
        return f"{self._cluster_name}_{structure_hash(self._region + identity)}"

    def _path(self, node_class: EC2NodeClass) -> str:
        return f"/karpenter/{self._region}/{self._cluster_name}/{node_class.metadata.uid}/"
