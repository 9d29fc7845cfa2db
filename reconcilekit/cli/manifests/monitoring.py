"""Alert rules and a Grafana dashboard. In a query, `{}` stands for the labels that select one installation."""

import hashlib
import json
from typing import NamedTuple

from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.model import Json

DASHBOARD_NOTE = "Made by `reconcilekit manifests`."


def _rate(series: str, by: str = "controller", only: str = "") -> str:
    return f"sum by ({by}) (rate({series}{{{only}}}[5m]))"


def _mean(histogram: str) -> str:
    return f"{_rate(f'{histogram}_sum')} / {_rate(f'{histogram}_count')}"


def _slowest(histogram: str, by: str = "controller") -> str:
    return f"histogram_quantile(0.99, {_rate(f'{histogram}_bucket', f'{by}, le')})"


_RECONCILES = "controller_runtime_reconcile_total"
_REQUESTS = "rest_client_requests_total"
_REVIEWS = "controller_runtime_webhook_requests_total"
_LONGEST = "max by (controller) (workqueue_longest_running_processor_seconds{})"
_FAILED, _DENIED, _BROKEN = 'code=~"5..|429|<error>"', 'code=~"401|403"', 'code=~"5.."'


class _Alert(NamedTuple):
    name: str
    query: str
    lasting: str
    summary: str
    severity: str = "warning"


_ALERTS = [
    _Alert(
        "OperatorHasNoLeader",
        "absent(leader_election_master_status{} == 1)",
        "5m",
        "No replica holds the Lease, or none can be scraped. Look at the Pods and their logs.",
        "critical",
    ),
    _Alert(
        "OperatorRestarts",
        "changes(process_start_time_seconds{}[1h]) > 3",
        "0m",
        "A replica keeps restarting. Its previous log says why.",
    ),
    _Alert(
        "OperatorReconcilesFail",
        f"{_rate('controller_runtime_reconcile_errors_total')} / {_rate(_RECONCILES)} > 0.1",
        "30m",
        "Over a tenth of the reconciles of {{ $labels.controller }} fail. The log names the objects.",
    ),
    _Alert(
        "OperatorHasABug",
        "sum by (controller) (increase(controller_runtime_reconcile_panics_total{}[30m])) > 0",
        "0m",
        "{{ $labels.controller }} raised an error that points to a bug. The log has its traceback.",
    ),
    _Alert(
        "OperatorReconcileIsStuck",
        f"{_LONGEST} > 600",
        "5m",
        "A reconcile of {{ $labels.controller }} has run for over ten minutes. The log has its stack.",
    ),
    _Alert(
        "OperatorFallsBehind",
        f"{_mean('workqueue_queue_duration_seconds')} > 60",
        "15m",
        "Keys of {{ $labels.controller }} wait over a minute for a worker. Give it more workers or shards.",
    ),
    _Alert(
        "OperatorWakesItself",
        f"{_rate('reconcilekit_self_wakes_total')} > 0",
        "15m",
        "{{ $labels.controller }} is woken by its own writes in a loop. The log names the changing fields.",
    ),
    _Alert(
        "OperatorBlocksItsEventLoop",
        f"{_rate('reconcilekit_event_loop_blocks_total')} > 0",
        "15m",
        "{{ $labels.controller }} keeps blocking the event loop. Move the blocking call into in_thread.",
    ),
    _Alert(
        "OperatorRequestsFail",
        f"{_rate(_REQUESTS, 'host', _FAILED)} / {_rate(_REQUESTS, 'host')} > 0.1",
        "15m",
        "Over a tenth of the requests to {{ $labels.host }} fail or are throttled.",
    ),
    _Alert(
        "OperatorIsDenied",
        f"{_rate(_REQUESTS, 'host', _DENIED)} > 0",
        "15m",
        "{{ $labels.host }} keeps refusing the operator. Check its credentials, its RBAC and quotas.",
    ),
    _Alert(
        "OperatorWebhookFails",
        f"{_rate(_REVIEWS, 'webhook', _BROKEN)} > 0",
        "10m",
        "The webhook {{ $labels.webhook }} answers with errors, which may block writes.",
        "critical",
    ),
]

# Title, query, legend and Grafana's name of the unit.
_PANELS = [
    ("Reconciles", _rate(_RECONCILES, "controller, result"), "{{controller}} {{result}}", "ops"),
    ("Errors", _rate("controller_runtime_reconcile_errors_total"), "{{controller}}", "ops"),
    (
        "Reconcile time, 99th percentile",
        _slowest("controller_runtime_reconcile_time_seconds"),
        "{{controller}}",
        "s",
    ),
    ("Keys that are ready", "sum by (controller) (workqueue_depth{})", "{{controller}}", "short"),
    ("Mean wait for a worker", _mean("workqueue_queue_duration_seconds"), "{{controller}}", "s"),
    ("Oldest running reconcile", _LONGEST, "{{controller}}", "s"),
    (
        "Busy workers",
        "max by (controller) (controller_runtime_active_workers{} / controller_runtime_max_concurrent_reconciles{})",
        "{{controller}}",
        "percentunit",
    ),
    (
        "Reconciles caused by their own writes",
        _rate("reconcilekit_self_wakes_total"),
        "{{controller}}",
        "ops",
    ),
    ("Blocks of the event loop", _rate("reconcilekit_event_loop_blocks_total"), "{{controller}}", "ops"),
    ("API requests", _rate(_REQUESTS, "method, code"), "{{method}} {{code}}", "reqps"),
    ("Webhook reviews", _rate(_REVIEWS, "webhook, code"), "{{webhook}} {{code}}", "reqps"),
    (
        "Review time, 99th percentile",
        _slowest("controller_runtime_webhook_latency_seconds", "webhook"),
        "{{webhook}}",
        "s",
    ),
    ("Leases held", "sum by (instance) (leader_election_master_status{})", "{{instance}}", "short"),
    ("CPU cores", _rate("process_cpu_seconds_total", "instance"), "{{instance}}", "short"),
    ("Memory", "process_resident_memory_bytes{}", "{{instance}}", "bytes"),
]


def alert_rules(where: Installation) -> Json:
    """The content of a Prometheus rule file."""
    own = {"job": where.metrics_name, "namespace": where.namespace}
    rules = [
        {
            "alert": alert.name,
            "expr": _selecting(alert.query, **own),
            "for": alert.lasting,
            "labels": {"severity": alert.severity, **own},
            "annotations": {"summary": alert.summary},
        }
        for alert in _ALERTS
    ]
    return {"groups": [{"name": where.name, "rules": rules}]}


def dashboard(where: Installation) -> str:
    """As Grafana imports it."""
    source = {"type": "prometheus", "uid": "${datasource}"}
    panels = [
        {
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": source,
            "gridPos": {"x": index % 3 * 8, "y": index // 3 * 8, "w": 8, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
            "targets": [
                {
                    "refId": "A",
                    "expr": _selecting(query, job="$job", namespace="$namespace"),
                    "legendFormat": legend,
                }
            ],
        }
        for index, (title, query, legend, unit) in enumerate(_PANELS)
    ]
    namespaces = 'label_values(leader_election_master_status{job="$job"}, namespace)'
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        {"name": "job", "type": "textbox", "query": where.metrics_name},
        {"name": "namespace", "type": "query", "datasource": source, "query": namespaces, "refresh": 2},
    ]
    board = {
        "uid": hashlib.sha256(f"reconcilekit/{where.name}".encode()).hexdigest()[:16],
        "title": f"Operator {where.name}",
        "description": DASHBOARD_NOTE,
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": variables},
        "panels": panels,
    }
    return json.dumps(board, indent=2) + "\n"


def monitoring_documents(where: Installation) -> list[Json]:
    """For the Prometheus Operator, whose `job` label is the Service's name, and for Grafana's sidecar."""
    scraping = {"selector": {"matchLabels": where.labels}, "endpoints": [{"port": "metrics"}]}
    board = where.document("v1", "ConfigMap", name=f"{where.name}-dashboard")
    board["metadata"]["labels"]["grafana_dashboard"] = "1"
    return [
        where.document("monitoring.coreos.com/v1", "ServiceMonitor") | {"spec": scraping},
        where.document("monitoring.coreos.com/v1", "PrometheusRule") | {"spec": alert_rules(where)},
        board | {"data": {f"{where.name}.json": dashboard(where)}},
    ]


def _selecting(query: str, **labels: str) -> str:
    own = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return query.replace("{", f"{{{own},").replace(",}", "}")
