"""The providers of an operator that runs with `--dry-run`: they look things up in AWS, and change nothing there."""

import functools
from collections.abc import Callable
from typing import Any, cast

import attrs

from reconcilekit import get_logger
from reconcilekit.controllers.nodeclass.providers import Providers

log = get_logger(__name__)


def read_only(providers: Providers) -> Providers:
    @functools.lru_cache(maxsize=10_000)  # So that each is said once.
    def say(change: str) -> None:
        log.info(f"dry run: would {change}")

    profiles = _Without(
        providers.instance_profile,
        ensure=lambda name, role, *_: say(f"give the role {role} the instance profile {name}"),
        delete=lambda name: say(f"delete the instance profile {name}"),
    )
    templates = _Without(
        providers.launch_template,
        delete_all=lambda node_class: say(f"delete the launch templates of {node_class.key}"),
    )
    return attrs.evolve(providers, instance_profile=cast(Any, profiles), launch_template=cast(Any, templates))


class _Without:
    def __init__(self, provider: object, **instead: Callable[..., None]) -> None:
        self._provider, self._instead = provider, instead

    def __getattr__(self, name: str) -> Any:
        async def call(*arguments: object) -> None:
            self._instead[name](*arguments)

        return call if name in self._instead else getattr(self._provider, name)
