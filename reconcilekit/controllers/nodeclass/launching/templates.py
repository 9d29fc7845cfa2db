"""Launch templates, each named by its own data, so that making one twice does no harm."""

import hashlib
import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from reconcilekit import Clock, get_logger
from reconcilekit.controllers.nodeclass.aws.memo import Memo
from reconcilekit.controllers.nodeclass.aws.queries import tag_filters
from reconcilekit.controllers.nodeclass.errors import ignoring
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.tags import as_aws_tags
from reconcilekit.toolkit import expiring

log = get_logger(__name__)

NOT_FOUND = ("InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound")
_PREFIX = "karpenter.k8s.aws/"
_UNUSED_FOR = timedelta(hours=1)


class Templates:
    def __init__(self, ec2: Any, cluster_name: str, clock: Clock) -> None:
        self._ec2, self._clock = ec2, clock
        self._owner = {"eks:eks-cluster-name": cluster_name}
        self._in_use = Memo[None](expiring(_UNUSED_FOR))
        self._swept = expiring(_UNUSED_FOR)

    async def ensure(self, data: Mapping[str, Any], tags: Mapping[str, str]) -> str:
        name = _PREFIX + hashlib.sha256(json.dumps([data, tags], sort_keys=True).encode()).hexdigest()[:32]

        async def create() -> None:
            with ignoring("InvalidLaunchTemplateName.AlreadyExistsException"):
                await self._ec2.create_launch_template(
                    LaunchTemplateName=name,
                    LaunchTemplateData=data,
                    TagSpecifications=[{"ResourceType": "launch-template", "Tags": as_aws_tags(tags)}],
                )

        await self._in_use.get(name, create)
        self._in_use.answers[name] = None  # Its time counts from now.
        return name

    def forget(self, name: str) -> None:
        self._in_use.answers.pop(name, None)

    async def sweep(self) -> None:
        """Once in a while, delete those that have long been unused. No instance depends on its template."""
        if self._swept:
            return
        self._swept[None] = True
        try:
            templates = await all_pages(
                self._ec2.describe_launch_templates,
                "LaunchTemplates",
                Filters=tag_filters(self._owner),
                MaxResults=200,
            )
            for template in templates:
                name = template["LaunchTemplateName"]
                is_ours = name.startswith(_PREFIX) and as_aws_tags(self._owner)[0] in template.get("Tags", ())
                is_old = self._clock.now() - template["CreateTime"] > _UNUSED_FOR
                if is_ours and is_old and name not in self._in_use.answers:
                    with ignoring(*NOT_FOUND):
                        await self._ec2.delete_launch_template(LaunchTemplateName=name)
        except Exception as error:
            log.warning("could not delete the unused launch templates", error=str(error))
