"""The plugin types that a file can name."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import Checker, Notifier, Schedule, Trigger
from reconcilekit.controllers.maintenance.plugins import (
    cluster,
    eviction,
    hypervisor,
    kubernikus,
    leases,
    mail,
    node,
    prometheus,
    slack,
    timing,
)

T = TypeVar("T")


class Registry:
    """Factories by type name. A factory takes an instance's `Options`, does no I/O, and returns the plugin.

    Adding a name again replaces the type. `Registry()` is empty.
    """

    def __init__(self) -> None:
        self._factories: dict[str, dict[str, Callable[[Options], Any]]] = {
            kind: {} for kind in ("check", "trigger", "notify", "schedule")
        }
        self._built_in: set[tuple[str, str]] = set()

    @classmethod
    def default(cls, *, slack_api_url: str = slack.API_URL, kubernikus_url: str = kubernikus.URL) -> Self:
        """A new registry with the built-in types. `kubernikus_url` may hold `{region}` and `{cluster}`."""
        registry = cls()
        registry.add_check("affinity", _decoding(cluster.Affinity))
        registry.add_check("anyLabel", _decoding(cluster.AnyLabel))
        registry.add_check("checkHypervisor", _decoding(hypervisor.CheckHypervisor, exact=True))
        registry.add_check("clusterSemver", _decoding(cluster.ClusterSemver))
        registry.add_check("condition", node.HasCondition.from_options)
        registry.add_check("hasAnnotation", _decoding(node.HasAnnotation))
        registry.add_check("hasLabel", _decoding(node.HasLabel))
        registry.add_check("hypervisorCondition", hypervisor.HypervisorCondition.from_options)
        registry.add_check(
            "kubernikusCount", partial(kubernikus.KubernikusCount.from_options, url=kubernikus_url)
        )
        registry.add_check("maxMaintenance", _decoding(cluster.MaxMaintenance))
        registry.add_check("nodeCount", _decoding(cluster.NodeCount))
        registry.add_check("prometheusInstant", prometheus.PrometheusInstant.from_options)
        registry.add_check("stagger", _decoding(leases.Stagger))
        registry.add_check("timeWindow", timing.TimeWindow.from_options)
        registry.add_check("wait", _decoding(timing.Wait))
        registry.add_check("waitExclude", _decoding(timing.WaitExclude))
        registry.add_trigger("alterAnnotation", _decoding(node.AlterAnnotation))
        registry.add_trigger("alterFinalizer", _decoding(node.AlterFinalizer))
        registry.add_trigger("alterHypervisor", _decoding(hypervisor.AlterHypervisor, exact=True))
        registry.add_trigger("alterLabel", _decoding(node.AlterLabel))
        registry.add_trigger("eviction", _decoding(eviction.Eviction))
        registry.add_notifier("mail", _decoding(mail.Mail))
        registry.add_notifier("slack", _decoding(slack.SlackWebhook))
        registry.add_notifier("slackThread", partial(slack.SlackThread.from_options, api_url=slack_api_url))
        registry.add_schedule("oneshot", _decoding(timing.Oneshot))
        registry.add_schedule("periodic", _decoding(timing.Periodic))
        registry.add_schedule("scheduled", _decoding(timing.Scheduled))
        registry._built_in = {(kind, name) for kind, names in registry._factories.items() for name in names}
        return registry

    def add_check(self, type_name: str, factory: Callable[[Options], Checker], /) -> None:
        """Add a type for `instances.check`."""
        self._factories["check"][type_name] = factory

    def add_trigger(self, type_name: str, factory: Callable[[Options], Trigger], /) -> None:
        """Add a type for `instances.trigger`."""
        self._factories["trigger"][type_name] = factory

    def add_notifier(self, type_name: str, factory: Callable[[Options], Notifier], /) -> None:
        """Add a type for `instances.notify`."""
        self._factories["notify"][type_name] = factory

    def add_schedule(self, type_name: str, factory: Callable[[Options], Schedule], /) -> None:
        """Add a type for a notifier's `schedule`. Files may write its name in any case."""
        self._factories["schedule"][type_name.lower()] = factory


def _decoding(struct: type[T], *, exact: bool = False) -> Callable[[Options], T]:
    return lambda options: options.decode(struct, exact=exact)
