"""Bodies for the kinds that operators make: mostly valid, often sparse, and sometimes wrong in an everyday way."""

from hypothesis import strategies as st

from reconcilekit.model.merge_patch import apply_merge_patch


def edited(base, valid, wrong=()):
    """`base` after a few merge patches, of which one is sometimes wrong."""

    def build(edits, mistake):
        body = base
        for edit in (*edits, mistake):
            body = apply_merge_patch(body, edit)
        return body

    mistakes = st.sampled_from([{}] * 3 * max(len(wrong), 1) + list(wrong))
    return st.builds(build, st.lists(st.sampled_from(valid), max_size=3), mistakes)


def at(path, *edits):
    for name in reversed(path.split(".")):
        edits = [{name: edit} for edit in edits]
    return list(edits)


def containers(*changes):
    return [{"containers": [{"name": "a", "image": "a:1", **change}]} for change in changes]


MOUNT = {"volumeMounts": [{"name": "files", "mountPath": "/files", "readOnly": False}]}
POD = containers({})[0]
POD_EDITS = [
    *containers(
        {"image": "a"},
        {"image": "host:5000/a:latest", "args": [], "tty": False},
        {"ports": [{"containerPort": 80}, {"name": "dns", "containerPort": 53, "protocol": "UDP"}]},
        {
            "env": [
                {"name": "A", "value": ""},
                {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            ]
        },
        {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b", "optional": False}}}]},
        {"resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}}},
        {"resources": {"requests": {"cpu": 0.5, "memory": "1.5Gi", "ephemeral-storage": "12e6"}}},
        {"readinessProbe": {"httpGet": {"port": "http"}, "initialDelaySeconds": 0, "periodSeconds": 5}},
        {"securityContext": {"runAsUser": 0, "privileged": False}},
    ),
    containers(MOUNT)[0] | {"volumes": [{"name": "files", "configMap": {"name": "a"}}]},
    containers(MOUNT)[0] | {"volumes": [{"name": "files"}, {"name": "b", "secret": {"secretName": "b"}}]},
    {"containers": [{"name": "b", "image": "b:1"}, {"name": "a", "image": "a:2"}]},
    {"initContainers": [{"name": "first", "image": "a@sha256:" + "0" * 64}]},
    {"nodeSelector": {"a": "b"}, "hostNetwork": False},
    {"serviceAccountName": "a", "automountServiceAccountToken": False},
    {"tolerations": [{"operator": "Exists"}], "imagePullSecrets": [{"name": "a"}]},
    {"terminationGracePeriodSeconds": 0, "nodeSelector": {}},
]
POD_MISTAKES = [
    *containers(
        {"name": "Bad_Name"},
        {"image": ""},
        {"imagePullPolicy": "Sometimes"},
        {"ports": [{"containerPort": 70000}]},
        {"ports": [{"containerPort": 80, "name": "much-too-long-a-name"}]},
        {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}},
        {"resources": {"requests": {"cpu": "lots"}}},
        {"env": [{"name": "A", "value": 1}]},
        {"livenessProbe": {"periodSeconds": 1}},
        {"volumeMounts": [{"name": "absent", "mountPath": "/a"}]},
        {"stray": 1},
    ),
    {"containers": POD["containers"] * 2},
    {"containers": None},
    {"nodeSelector": {"a": "a b"}},
]

SET = {
    "spec": {
        "selector": {"matchLabels": {"a": "b"}},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": POD},
    }
}
SET_EDITS = [
    *at("spec.template.spec", *POD_EDITS),
    *at("spec", {"minReadySeconds": 0}, {"revisionHistoryLimit": 0}),
    *at("spec.template.metadata", {"annotations": {"a": "b"}}, {"labels": {"c": "d"}}),
    {"spec": {"selector": {"matchLabels": {"c": "d"}}, "template": {"metadata": {"labels": {"c": "d"}}}}},
]
SET_MISTAKES = [
    *at("spec.template.spec", *POD_MISTAKES, {"restartPolicy": "Never"}),
    *at("spec", {"selector": {"matchLabels": {"e": "f"}}}, {"selector": None}, {"minReadySeconds": -1}),
    *at("spec.template.metadata.labels", {"e": "a b"}),
]
REPLICAS = [*at("spec.replicas", 0, 2), *at("status.replicas", 0, 1)]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
JOB = {"spec": {"template": {"spec": POD | {"restartPolicy": "Never"}}}}
JOB_EDITS = [
    *at("spec.template.spec", *POD_EDITS[:8], {"nodeSelector": {"a": "b"}}),
    *at("spec", {"parallelism": 2}, {"completions": 3}, {"backoffLimit": 0}, {"suspend": True}),
    *at("spec.template.metadata.labels", {"a": "b"}),
]
JOB_MISTAKES = [
    *at("spec.template.spec", *POD_MISTAKES[:3], {"restartPolicy": None}),
    *at("spec.backoffLimit", -1),
]
RULE = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}

SMALLEST = {
    "Deployment": SET,
    "StatefulSet": SET,
    "DaemonSet": SET,
    "Job": JOB,
    "CronJob": {"spec": {"schedule": "0 3 * * *", "jobTemplate": JOB}},
    "Pod": {"spec": POD},
    "Service": {"spec": {"ports": [{"port": 80}]}},
    "Secret": {},
    "PersistentVolumeClaim": {"spec": CLAIM},
    "Role": {},
    "RoleBinding": {"roleRef": {"kind": "Role", "name": "a"}},
}
EDITS_AND_MISTAKES = {
    "Deployment": (
        [*SET_EDITS, *REPLICAS, *at("spec", {"strategy": {"type": "Recreate"}}, {"paused": False})],
        [*SET_MISTAKES, *at("spec.replicas", -1)],
    ),
    "StatefulSet": (
        [
            *SET_EDITS,
            *REPLICAS,
            *at("spec", {"serviceName": "a"}, {"podManagementPolicy": "Parallel"}),
            *at("spec.updateStrategy.type", "OnDelete", "RollingUpdate"),
            *at("spec.volumeClaimTemplates", [{"metadata": {"name": "data"}, "spec": CLAIM}]),
        ],
        [*SET_MISTAKES, *at("spec.volumeClaimTemplates", [{"metadata": {"name": "data"}}])],
    ),
    "DaemonSet": ([*SET_EDITS, *at("spec.updateStrategy.type", "OnDelete")], SET_MISTAKES),
    "Job": (JOB_EDITS, JOB_MISTAKES),
    "CronJob": (
        [*at("spec.jobTemplate", *JOB_EDITS), *at("spec.schedule", "@daily", "*/5 1-3,7 ? JAN mon-fri")],
        [
            *at("spec.jobTemplate", *JOB_MISTAKES),
            *at("spec.schedule", "daily", "0 24 * * *", "0 0 0 * * *", None),
        ],
    ),
    "Pod": (at("spec", *POD_EDITS, {"restartPolicy": "Never"}), at("spec", *POD_MISTAKES)),
    "Service": (
        at(
            "spec",
            {"type": "NodePort"},
            {"type": "LoadBalancer"},
            {"type": "ClusterIP", "publishNotReadyAddresses": False},
            {"type": "ExternalName", "externalName": "example.com"},
            {"clusterIP": "None"},
            {"selector": {"a": "b"}},
            {"sessionAffinity": "ClientIP"},
            {
                "ports": [
                    {"name": "a", "port": 80, "targetPort": "http"},
                    {"name": "b", "port": 53, "protocol": "UDP"},
                ]
            },
        ),
        at("spec.ports", None, [{"port": 80}, {"port": 81}], [{"port": 0}], [{"port": 80, "name": "A"}]),
    ),
    "Secret": (
        [
            {"data": {"a": "YQ=="}},
            {"stringData": {"a": "b", "c": ""}},
            {"type": "example.com/a"},
            {"data": {}},
        ],
        [
            {"immutable": True},
            {"type": "kubernetes.io/tls"},
            {"data": {"a": "?"}},
            {"stringData": {"a b": ""}},
        ],
    ),
    # No larger size, because in memory a claim may grow without being bound.
    "PersistentVolumeClaim": (
        at("spec", {"resources": {"requests": {"storage": "1024Mi"}}}, {"accessModes": ["ReadWriteMany"]})
        + at("spec.storageClassName", "", "fast"),
        at("spec", {"accessModes": None}, {"accessModes": ["Sometimes"]}, {"resources": None}),
    ),
    "Role": (
        at("rules", None, [RULE], [RULE, RULE | {"resourceNames": ["a"]}]),
        at("rules", [RULE | {"verbs": []}], [RULE | {"apiGroups": []}]),
    ),
    "RoleBinding": (
        [
            *at("subjects", [{"kind": "User", "name": "a"}], [{"kind": "ServiceAccount", "name": "a"}]),
            *at("roleRef.name", "b"),
        ],
        [*at("subjects", [{"kind": "Robot", "name": "a"}]), *at("roleRef.kind", "Part")],
    ),
}
BODIES = {kind: edited(SMALLEST[kind], *edits) for kind, edits in EDITS_AND_MISTAKES.items()}
API_VERSIONS = {
    **dict.fromkeys(SMALLEST, "v1"),
    **dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet"], "apps/v1"),
    **dict.fromkeys(["Job", "CronJob"], "batch/v1"),
    **dict.fromkeys(["Role", "RoleBinding"], "rbac.authorization.k8s.io/v1"),
}
