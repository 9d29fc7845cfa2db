"""The server's common refusals of built-in objects that take more than one field to tell."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from reconcilekit.client.errors import StatusCause
from reconcilekit.model import Json, LabelSelector, Quantity, Selector
from reconcilekit.testing.memory import names
from reconcilekit.testing.memory.builtin.field_rules import field_problems
from reconcilekit.testing.memory.builtin.preparation import labels_of_a_job
from reconcilekit.testing.memory.builtin.schemas import parts_of
from reconcilekit.testing.memory.kinds import ServedKind, value_at
from reconcilekit.testing.memory.refusals import bad_value, duplicate, forbidden, missing, unsupported

Causes = Iterator[StatusCause]

_MAX_DATA_BYTES = 1 << 20
_LONGEST_CRON_JOB_NAME = 52
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# In the order in which the server looks for them.
_VOLUME_SOURCES = (
    *("emptyDir", "hostPath", "secret", "nfs", "persistentVolumeClaim", "downwardAPI", "configMap"),
    *("projected", "csi", "ephemeral", "image"),
)
_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_CRON_FIELDS = (
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
)


def problems(kind: ServedKind, obj: Json) -> Causes:
    body = {name: value for name, value in obj.items() if name != "status"}
    for type_name, part, path in parts_of(body, kind.schema):
        yield from field_problems(type_name, part, path)
        if check := _CHECKS.get(type_name):
            yield from check(part, path)


def _template(template: Json, path: str) -> Causes:
    yield from names.label_problems(template["metadata"].get("labels", {}), f"{path}.labels")
    for key in template["metadata"].get("annotations", ()):
        yield from names.QUALIFIED.problems(key.lower(), f"{path}.annotations")


def _mounts(spec: Json, path: str, claims: tuple[str, ...] = ()) -> Causes:
    volumes = {*claims, *(volume["name"] for volume in spec.get("volumes", ()))}
    for group in ("containers", "initContainers"):
        for number, container in enumerate(spec.get(group, ())):
            seen = set()
            for index, mount in enumerate(container.get("volumeMounts", ())):
                here = f"{path}.{group}[{number}].volumeMounts[{index}]"
                if mount["name"] not in volumes:
                    message = f'Not found: "{mount["name"]}"'
                    yield StatusCause(reason="FieldValueNotFound", field=f"{here}.name", message=message)
                if mount["mountPath"] in seen:
                    yield bad_value(f"{here}.mountPath", "must be unique")
                seen.add(mount["mountPath"])


def _volume(volume: Json, path: str) -> Causes:
    sources = [name for name in _VOLUME_SOURCES if name in volume]
    yield from (
        forbidden(f"{path}.{name}", "may not specify more than 1 volume type") for name in sources[1:]
    )


def _stateful_strategy(strategy: Json, path: str) -> Causes:
    if strategy["type"] == "OnDelete" and "rollingUpdate" in strategy:
        yield bad_value(f"{path}.rollingUpdate", "only allowed for updateStrategy 'RollingUpdate'")


def _container(container: Json, path: str) -> Causes:
    limits = container["resources"].get("limits", {})
    for name, request in container["resources"].get("requests", {}).items():
        if name in limits and Quantity(request) > Quantity(limits[name]):
            yield bad_value(
                f"{path}.resources.requests", f"must not be above the {name} limit of {limits[name]}"
            )
    for index, variable in enumerate(container.get("env", ())):
        if "value" in variable and "valueFrom" in variable:
            yield bad_value(
                f"{path}.env[{index}].valueFrom", "may not be specified when `value` is not empty"
            )
    for name in _PROBES:
        if name in container and not container[name].keys() & {"exec", "grpc", "httpGet", "tcpSocket"}:
            yield missing(f"{path}.{name}", "must specify a handler type")


def _selects_its_pods(spec: Json, path: str) -> Causes:
    if spec.get("selector") == {}:
        yield bad_value(f"{path}.selector", "an empty selector is invalid")
    try:
        selector = Selector.of(LabelSelector.from_dict(spec.get("selector", {})))
    except ValueError as error:
        yield bad_value(f"{path}.selector", str(error))
        return
    if "selector" not in spec or not selector.matches(spec["template"]["metadata"].get("labels", {})):
        yield bad_value(f"{path}.template.metadata.labels", "`selector` does not match template `labels`")


def _workload(spec: Json, path: str) -> Causes:
    pod = spec["template"]["spec"]
    claims = tuple(claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ()))
    yield from _selects_its_pods(spec, path)
    yield from _mounts(pod, f"{path}.template.spec", claims)
    if pod["restartPolicy"] != "Always":
        yield unsupported(f"{path}.template.spec.restartPolicy", ["Always"])
    if value_at(spec, "strategy.type") == "Recreate" and "rollingUpdate" in spec["strategy"]:
        yield forbidden(f"{path}.strategy.rollingUpdate", "may not be specified when the type is Recreate")


def _replicated(spec: Json, path: str) -> Causes:
    yield from () if "selector" in spec else [missing(f"{path}.selector")]
    yield from _workload(spec, path)


def _job(job: Json, path: str) -> Causes:
    spec, metadata = job["spec"], job["metadata"]
    yield from () if "selector" in spec else [missing("spec.selector")]
    yield from _selects_its_pods(spec, "spec")
    if spec["manualSelector"] or "selector" not in spec:
        return
    generated, labels = labels_of_a_job(metadata), spec["template"]["metadata"].get("labels", {})
    for key, value in generated.items():
        if labels.get(key) != value:
            here = f"spec.template.metadata.labels[{key}]"
            yield bad_value(here, f"must be '{value}'") if key in labels else missing(here)
    with suppress(ValueError):
        if not Selector.of(LabelSelector.from_dict(spec["selector"])).matches(generated):
            yield bad_value(
                "spec.selector", "`selector` not auto-generated; leave it out, or set manualSelector"
            )


def _job_spec(spec: Json, path: str) -> Causes:
    pod = spec["template"]["spec"]
    yield from _mounts(pod, f"{path}.template.spec")
    if pod["restartPolicy"] == "Always":
        yield missing(f"{path}.template.spec.restartPolicy", 'valid values: "OnFailure", "Never"')


def _cron_job(cron_job: Json, path: str) -> Causes:
    if len(cron_job["metadata"].get("name", "")) > _LONGEST_CRON_JOB_NAME:
        yield bad_value("metadata.name", f"must be no more than {_LONGEST_CRON_JOB_NAME} characters")
    if (schedule := cron_job["spec"]["schedule"]) and not _is_schedule(schedule):
        yield bad_value(
            "spec.schedule", f'"{schedule}": must be five fields of cron, or a word such as @daily'
        )


def _is_schedule(text: str) -> bool:
    def fits(term: str, low: int, high: int, words: str) -> bool:
        found = re.fullmatch(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/0*[1-9][0-9]*)?", term, re.ASCII)
        known = {word: low + index for index, word in enumerate(words.split())}
        ends = (
            [int(end) if end.isdigit() else known.get(end, -1) for end in filter(None, found.groups())]
            if found
            else [-1]
        )
        return sorted([low, *ends, high]) == [low, *ends, high]

    if text.startswith("@"):
        return bool(
            re.fullmatch(r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every (\d\S*[a-z]))", text)
        )
    fields = text.lower().split()
    return len(fields) == len(_CRON_FIELDS) and all(
        fits(term, *bounds)
        for field, bounds in zip(fields, _CRON_FIELDS, strict=True)
        for term in field.split(",")
    )


def _service_spec(spec: Json, path: str) -> Causes:
    ports, is_headless = spec.get("ports", []), spec.get("clusterIP") == "None"
    if spec["type"] == "ExternalName":
        yield from () if "externalName" in spec else [missing("spec.externalName")]
        yield from [forbidden("spec.clusterIPs", "not for ExternalName")] if "clusterIP" in spec else ()
    elif not ports and not is_headless:
        yield missing("spec.ports")
    if is_headless and spec["type"] in ("NodePort", "LoadBalancer"):
        yield bad_value("spec.clusterIPs[0]", f"may not be set to 'None' for {spec['type']} services")
    keys = [(port["port"], port["protocol"]) for port in ports]
    for index, port in enumerate(ports):
        if len(ports) > 1 and "name" not in port:
            yield missing(f"spec.ports[{index}].name")
        if keys[index] in keys[:index]:
            yield duplicate(f"spec.ports[{index}]", keys[index])
        if "nodePort" in port and spec["type"] == "ClusterIP":
            yield forbidden(f"spec.ports[{index}].nodePort", "may not be used when `type` is 'ClusterIP'")


def _claim_spec(spec: Json, path: str) -> Causes:
    if (size := value_at(spec, "resources.requests.storage")) is None:
        yield missing(f"{path}.resources[storage]")
    elif Quantity(size).value <= 0:
        yield bad_value(f"{path}.resources[storage]", "must be greater than zero")


def _policy_rule(rule: Json, path: str) -> Causes:
    if "nonResourceURLs" not in rule:
        yield from (missing(f"{path}.{name}") for name in ("apiGroups", "resources") if name not in rule)


def _cluster_role_binding(binding: Json, path: str) -> Causes:
    if binding["roleRef"]["kind"] == "Role":
        yield unsupported("roleRef.kind", ["ClusterRole"])
    for index, subject in enumerate(binding.get("subjects", ())):
        if subject["kind"] == "ServiceAccount" and "namespace" not in subject:
            yield missing(f"subjects[{index}].namespace")


def _data(obj: Json, path: str) -> Causes:
    size = 0
    for name in ("data", "binaryData"):
        is_base64 = name == "binaryData" or obj["kind"] == "Secret"
        for key, value in obj.get(name, {}).items():
            size += len(value.rstrip("=")) * 3 // 4 if is_base64 else len(value.encode())
            yield from names.DATA_KEY.problems(key, f"{name}[{key}]")
            if name == "data" and key in obj.get("binaryData", ()):
                yield bad_value(f"data[{key}]", "the same key is in binaryData")
    if size > _MAX_DATA_BYTES:
        yield StatusCause(reason="FieldValueTooLong", field="[]", message="Too long: the data exceeds 1 MiB")
    needed = _SECRET_KEYS.get(obj.get("type", ""), ())
    yield from (missing(f"data[{key}]") for key in needed if key not in obj.get("data", ()))


_CHECKS: dict[str, Callable[[Json, str], Causes]] = {
    **dict.fromkeys(["DeploymentSpec", "ReplicaSetSpec", "StatefulSetSpec"], _replicated),
    "ClusterRoleBinding": _cluster_role_binding,
    "ConfigMap": _data,
    "Container": _container,
    "CronJob": _cron_job,
    "DaemonSetSpec": _workload,
    "Job": _job,
    "JobSpec": _job_spec,
    "PersistentVolumeClaimSpec": _claim_spec,
    "Pod": lambda pod, path: _mounts(pod["spec"], "spec"),
    "PodTemplateSpec": _template,
    "PolicyRule": _policy_rule,
    "Secret": _data,
    "ServiceSpec": _service_spec,
    "StatefulSetUpdateStrategy": _stateful_strategy,
    "Volume": _volume,
}
