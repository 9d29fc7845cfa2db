"""The command line that every operator has."""

import argparse
import re
from datetime import timedelta
from typing import Any
from weakref import WeakSet

from reconcilekit.client import Config
from reconcilekit.model import parse_duration
from reconcilekit.runtime.leader.settings import LeaderElection

_extended: WeakSet[argparse.ArgumentParser] = WeakSet()


def duration_flag(text: str, /) -> timedelta:
    """An argparse `type` for a duration: as in Go (`90s`, `1h30m`), or a bare number of seconds."""
    try:
        return parse_duration(f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a duration; write one like 90s, 1h30m or 2.5"
        ) from None


def with_common_flags(parser: argparse.ArgumentParser | None) -> argparse.ArgumentParser:
    """The program's own parser, which gains the flags only once. A copy would lose its class and settings."""
    parser = parser or argparse.ArgumentParser()
    if parser not in _extended:
        _add_common_flags(parser)
        _extended.add(parser)
    return parser


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    def duration(group: Any, flag: str, meaning: str) -> None:
        group.add_argument(flag, type=duration_flag, metavar="DURATION", help=meaning)

    group = parser.add_argument_group("cluster")
    group.add_argument(
        "--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, the Pod's account, then ~/.kube/config"
    )
    group.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")
    group.add_argument(
        "--namespace", action="append", metavar="NAME", help="watch only this namespace; may be repeated"
    )
    group.add_argument(
        "--dry-run", action="store_true", help="store nothing, and log what each write would change"
    )
    duration(group, "--watch-idle-timeout", "reopen a watch that has been silent for this long")

    group = parser.add_argument_group("leader election")
    group.add_argument("--leader-elect", action="store_true", help="work only while holding a Lease")
    group.add_argument(
        "--leader-election-id", metavar="NAME", help="the Lease's name (default: the operator's)"
    )
    group.add_argument("--leader-election-namespace", metavar="NAME", help="default: the Pod's namespace")
    duration(
        group, "--leader-elect-lease-duration", "how long standbys wait for a silent leader (default: 15s)"
    )
    duration(group, "--leader-elect-renew-deadline", "how long a leader goes without renewal (default: 10s)")
    duration(group, "--leader-elect-retry-period", "the pause between tries (default: 2s)")

    group.add_argument(
        "--shards", type=int, metavar="N", help="spread keys over the replicas; implies --leader-elect"
    )
    group.add_argument(
        "--shard-caches", action="store_true", help="cache only the objects of this replica's shards"
    )

    group = parser.add_argument_group("webhooks, if the operator has any")
    group.add_argument("--webhook-bind-address", metavar="HOST:PORT", help="default: :9443")
    group.add_argument("--webhook-cert-dir", metavar="FOLDER", help="where tls.crt and tls.key are")
    group.add_argument(
        "--webhook-client-ca", metavar="FILE", help="admit only callers with a certificate from it"
    )
    group.add_argument(
        "--webhook-service", metavar="NAMESPACE/NAME", help="make and rotate a certificate for this Service"
    )
    group.add_argument(
        "--webhook-configuration", metavar="NAME", help="the webhook configurations that must trust it"
    )
    duration(group, "--webhook-cert-lifetime", "how long each such certificate is valid (default: 8760h)")

    group = parser.add_argument_group("observability")
    group.add_argument("--metrics-bind-address", metavar="HOST:PORT", help="serve /metrics, such as on :8080")
    group.add_argument("--health-probe-bind-address", metavar="HOST:PORT", help="serve /healthz and /readyz")
    group.add_argument("--debug-route", action="store_true", help="serve /debug/controllers beside /metrics")
    group.add_argument(
        "--traces", action="store_true", help="export a trace of each reconcile, as OTEL_* says"
    )
    group.add_argument(
        "--log-level", type=str.lower, choices=["debug", "info", "warning", "error"], default="info"
    )
    group.add_argument("--log-format", choices=["text", "json"], default="text")


def manager_arguments(
    flags: argparse.Namespace, *, default_lease: str | None
) -> tuple[Config, dict[str, Any]]:
    """What the flags say of a Manager, and nothing of what they leave open. Raises `ValueError`."""
    election = None
    if flags.leader_elect or flags.shards is not None:
        if not (lease := flags.leader_election_id or default_lease):
            raise ValueError("--leader-elect needs --leader-election-id, the name of the Lease")
        timings = _given(
            lease_duration=flags.leader_elect_lease_duration,
            renew_deadline=flags.leader_elect_renew_deadline,
            retry_period=flags.leader_elect_retry_period,
        )
        # The process ends with the Manager, so nothing can write after the release.
        election = LeaderElection(
            name=lease, namespace=flags.leader_election_namespace, release_on_stop=True, **timings
        )
    config = Config(
        **_given(
            kubeconfig=flags.kubeconfig, context=flags.context, watch_idle_timeout=flags.watch_idle_timeout
        )
    )
    return config, _given(
        namespaces=flags.namespace,
        leader_election=election,
        shards=flags.shards,
        shard_caches=flags.shard_caches or None,
        metrics_bind_address=flags.metrics_bind_address,
        health_probe_bind_address=flags.health_probe_bind_address,
        dry_run=flags.dry_run or None,
        debug_route=flags.debug_route or None,
        tracer_provider=_tracer_provider() if flags.traces else None,
    )


def _tracer_provider() -> object:
    try:
        from reconcilekit.runtime.program.trace_export import global_provider
    except ModuleNotFoundError as error:
        raise ValueError(f"--traces: {error}") from None
    return global_provider()


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
