"""A Helm chart of the same documents. They are written with marks, which then become template actions."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.kube_yaml import dump_all
from reconcilekit.model import Json

RELEASE_NAMESPACE = "namespace-of-the-helm-release"

_MARK = "helm-action"
_VALUES = """\
# Pass your own values with `helm --values FILE`, since this file is written anew each time.
{given}
imagePullSecrets: []
# RBAC was derived from the flags that `reconcilekit manifests` was given. These flags get no further rights.
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {{}}
podLabels: {{}}
nodeSelector: {{}}
tolerations: []
affinity: {{}}
priorityClassName: ""
serviceAccount:
  annotations: {{}}
crds:
  # CRDs are upgraded with the release, and stay when it is removed. Only one release can own them.
  enabled: true
monitoring:
  # A ServiceMonitor and a PrometheusRule for the Prometheus Operator, and a dashboard for Grafana's sidecar.
  enabled: {monitoring}
  labels: {{}}
"""
_IMAGE = (
    'printf "%s%s%s" .Values.image.repository'
    ' (ternary "" (print ":" .Values.image.tag) (empty .Values.image.tag))'
    ' (ternary "" (print "@" .Values.image.digest) (empty .Values.image.digest))'
)


def chart(
    where: Installation, documents: Sequence[Json], monitoring: Sequence[Json], *, is_monitored: bool
) -> dict[str, str]:
    """The text of each file, by its path in the chart. It edits the documents."""
    marks = _Marks()
    (deployment,) = (one for one in documents if one["kind"] == "Deployment")
    given = _parametrized(deployment, marks)
    description = {
        "apiVersion": "v2",
        "name": where.name,
        "description": f"The {where.name} operator",
        "version": _version_of(given["image"]["tag"]),
        "appVersion": given["image"]["tag"] or "latest",
    }
    files = {
        "Chart.yaml": _plain(description),
        "values.yaml": _VALUES.format(given=_plain(given).rstrip(), monitoring=str(is_monitored).lower()),
    }
    for name, group in by_file(documents):
        for one in group:
            if name == "crds":
                one["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
            elif one["kind"] == "ServiceAccount":
                one["metadata"]["annotations"] = marks.value(".Values.serviceAccount.annotations")
        files[f"templates/{name}.yaml"] = marks.template(group, only_if="crds" if name == "crds" else None)
    for one in monitoring:
        one["metadata"]["labels"] = marks.labels(one["metadata"]["labels"], ".Values.monitoring.labels")
    files["templates/monitoring.yaml"] = marks.template(monitoring, only_if="monitoring")
    return files


def by_file(documents: Sequence[Json]) -> Iterator[tuple[str, list[Json]]]:
    def file_of(document: Json) -> str:
        kind: str = document["kind"]
        if kind == "ServiceAccount" or "Role" in kind:
            return "rbac"
        if kind in ("Namespace", "Deployment", "Service"):
            return "services" if kind == "Service" else kind.lower()
        return "crds" if kind == "CustomResourceDefinition" else "webhooks"

    return ((name, list(group)) for name, group in groupby(sorted(documents, key=file_of), key=file_of))


def _parametrized(deployment: Json, marks: "_Marks") -> Json:
    """Marks what the values decide, and returns those values that the Deployment had."""
    spec = deployment["spec"]
    metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
    (container,) = pod["containers"]
    given = {
        "image": _split(container["image"]),
        "replicaCount": spec["replicas"],
        "resources": container["resources"],
    }
    spec["replicas"] = marks.value(".Values.replicaCount")
    metadata["labels"] = marks.labels(metadata["labels"], ".Values.podLabels")
    metadata["annotations"] = marks.value(".Values.podAnnotations")
    for name in ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName"):
        pod[name] = marks.value(f".Values.{name}")
    given["podSecurityContext"], pod["securityContext"] = (
        pod["securityContext"],
        marks.value(".Values.podSecurityContext"),
    )
    pod["volumes"].append(marks.items(".Values.extraVolumes"))
    container["image"] = marks.value(_IMAGE)
    container["imagePullPolicy"] = marks.value(".Values.image.pullPolicy")
    container["resources"] = marks.value(".Values.resources")
    for name, more in {
        "args": "extraArgs",
        "env": "env",
        "envFrom": "envFrom",
        "volumeMounts": "extraVolumeMounts",
    }.items():
        if container.get(name):
            container[name].append(marks.items(f".Values.{more}"))
        else:
            container[name] = marks.value(f".Values.{more}")
    return given


def _split(image: str) -> Json:
    name, _, digest = image.partition("@")
    # A colon before the last slash is that of a registry's port.
    tagged = re.fullmatch(r"(.+):([^:/]+)", name)
    repository, tag = tagged.groups() if tagged else (name, "")
    return {"repository": repository, "tag": tag, "digest": digest, "pullPolicy": ""}


def _version_of(tag: str) -> str:
    is_version = re.fullmatch(r"v?(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}", tag)
    return tag.removeprefix("v") if is_version else "0.1.0"


def _plain(document: Json) -> str:
    return dump_all([document]).removeprefix("---\n")


class _Marks:
    """Every value enters as JSON, which is valid YAML at any indentation and keeps text as text."""

    def __init__(self) -> None:
        self._expressions: list[str] = []

    def value(self, expression: str) -> str:
        self._expressions.append(expression)
        return f"{_MARK}-value-{len(self._expressions) - 1}"

    def items(self, expression: str) -> str:
        """As the last item of a list, this adds those of the expression."""
        return self.value(expression).replace("-value-", "-items-")

    def labels(self, ours: Json, expression: str) -> str:
        pairs = " ".join(f'"{key}" "{value}"' for key, value in ours.items())
        return self.value(f"merge (dict {pairs}) (default dict {expression})")

    def template(self, documents: Sequence[Json], *, only_if: str | None) -> str:
        def as_range(mark: re.Match[str]) -> str:
            indent, expression = mark[1], self._expressions[int(mark[2])]
            return (
                f"{indent}{{{{- range {expression} }}}}\n{indent}- {{{{ toJson . }}}}\n{indent}{{{{- end }}}}"
            )

        def as_value(mark: re.Match[str]) -> str:
            return f"{{{{ {self._expressions[int(mark[1])]} | toJson }}}}"

        # Descriptions, flags and alerts may hold braces, which Helm must leave as they are.
        text = re.sub(
            rf"\{{\{{+|\{{(?={RELEASE_NAMESPACE})", lambda run: f'{{{{ "{run[0]}" }}}}', dump_all(documents)
        )
        text = re.sub(rf"^( *)- {_MARK}-items-(\d+)$", as_range, text, flags=re.M)
        text = re.sub(rf"{_MARK}-value-(\d+)$", as_value, text, flags=re.M)
        # A namespace may be called 123 or no.
        text = re.sub(
            rf"(?<=[:-] ){RELEASE_NAMESPACE}$", "{{ .Release.Namespace | quote }}", text, flags=re.M
        )
        text = text.replace(RELEASE_NAMESPACE, "{{ .Release.Namespace }}")
        return f"{{{{- if .Values.{only_if}.enabled }}}}\n{text}{{{{- end }}}}\n" if only_if else text
