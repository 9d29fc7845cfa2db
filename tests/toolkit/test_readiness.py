"""The readiness of built-in kinds, and of other people's."""

import pytest

from reconcilekit import NotReady, ObjectMeta, Unstructured, readiness, require_ready
from reconcilekit.api.core.v1 import Namespace, Service
from tests.support.shops import Shop

GROUPS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "Job": "batch/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Other": "a.io/v1",
    **dict.fromkeys(
        ["Gateway", "GatewayClass", "HTTPRoute", "BackendTLSPolicy", "ReferenceGrant"],
        "gateway.networking.k8s.io/v1",
    ),
}


def listed(conditions):
    return [
        dict(zip(("type", "status", "reason", "observedGeneration"), each, strict=False))
        for each in conditions
    ]


def obj(kind, spec=None, *conditions, **status):
    return Unstructured.from_dict(
        {
            "apiVersion": GROUPS.get(kind, "v1"),
            "kind": kind,
            "metadata": {"name": "a", "namespace": "n", "generation": 2},
            "spec": spec or {},
            "status": {"observedGeneration": 2, "conditions": listed(conditions)} | status,
        }
    )


TWO = {"replicas": 2, "progressDeadlineSeconds": 600}
ALL = dict.fromkeys(
    [
        "replicas",
        "readyReplicas",
        "updatedReplicas",
        "availableReplicas",
        "currentReplicas",
        "fullyLabeledReplicas",
    ],
    2,
)
ROLLED = ("Progressing", "True", "NewReplicaSetAvailable"), ("Available", "True")
PODS = dict.fromkeys(
    [
        "desiredNumberScheduled",
        "currentNumberScheduled",
        "updatedNumberScheduled",
        "numberAvailable",
        "numberReady",
    ],
    2,
)
CRASHING = [{"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]


@pytest.mark.parametrize(
    ("given", "state", "message"),
    [
        (obj("Deployment", TWO, *ROLLED, **ALL), "ready", "is ready"),
        (
            obj("Deployment", TWO, *ROLLED, **ALL, observedGeneration=1),
            "waiting",
            "has a change that its controller has not seen yet",
        ),
        (
            obj("Deployment", TWO, *ROLLED, **ALL | {"updatedReplicas": 1}),
            "waiting",
            "has 1 of 2 replicas updated",
        ),
        (
            obj("Deployment", TWO, *ROLLED, **ALL | {"replicas": 3}),
            "waiting",
            "has 1 old replicas still to stop",
        ),
        (
            obj("Deployment", TWO, ("Progressing", "True", "ReplicaSetUpdated"), **ALL),
            "waiting",
            "is still rolling out",
        ),
        (
            obj("Deployment", TWO, ("Progressing", "False", "ProgressDeadlineExceeded")),
            "failed",
            "has exceeded its progress deadline",
        ),
        (obj("StatefulSet", TWO, **ALL | {"readyReplicas": 1}), "waiting", "has 1 of 2 replicas ready"),
        (
            obj("StatefulSet", TWO, **ALL, currentRevision="a", updateRevision="b"),
            "waiting",
            "is still rolling out",
        ),
        (
            obj(
                "StatefulSet",
                TWO | {"updateStrategy": {"rollingUpdate": {"partition": 1}}},
                **ALL | {"updatedReplicas": 1},
            ),
            "ready",
            "is ready",
        ),
        (obj("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}), "ready", "is ready"),
        (obj("DaemonSet", **PODS), "ready", "is ready"),
        (obj("DaemonSet", **PODS | {"numberAvailable": 0}), "waiting", "has 0 of 2 Pods available"),
        (obj("ReplicaSet", TWO, **ALL), "ready", "is ready"),
        (obj("Job", active=1, startTime="2030-01-01T00:00:00Z"), "waiting", "has not completed"),
        (obj("Job", None, ("Complete", "True")), "ready", "is ready"),
        (
            obj("Job", None, ("Failed", "True", "BackoffLimitExceeded")),
            "failed",
            "has failed: BackoffLimitExceeded",
        ),
        (obj("Pod", None, ("Ready", "True"), phase="Running"), "ready", "is ready"),
        (
            obj("Pod", phase="Running", containerStatuses=CRASHING),
            "failed",
            "has container web in CrashLoopBackOff",
        ),
        (obj("Pod", phase="Failed"), "failed", "has failed"),
        (obj("PersistentVolumeClaim", phase="Pending"), "waiting", "is not bound"),
        (
            obj("CustomResourceDefinition", None, ("Established", "False", "Installing")),
            "waiting",
            "is not established yet",
        ),
        (obj("ConfigMap"), "ready", "is ready"),
        (obj("Other", None, ("Ready", "False", "Issuing")), "waiting", "is not ready: Issuing"),
        (
            obj("Other", None, ("Ready", "True", "Fine", 1)),
            "waiting",
            "has a change that its controller has not seen yet",
        ),
        (
            obj("Other", None, ("Ready", "True"), ("Reconciling", "True")),
            "waiting",
            "is still being reconciled",
        ),
        (obj("Other", None, ("Stalled", "True", "BadSpec")), "failed", "is stalled: BadSpec"),
        (obj("Other", observedGeneration="6f5c9"), "ready", "is ready"),
    ],
)
def test_an_object_is_judged_by_its_kinds_rules(given, state, message):
    found = readiness(given)
    assert (found.ready, found.failed, found.message) == (
        state == "ready",
        state == "failed",
        f"{given.gvk.kind} n/a {message}",
    )


ACCEPTED, REFUSED = ("Accepted", "True"), ("Accepted", "False", "NoListener")


def route(*parents, **reports):
    status = [
        {"parentRef": {"kind": "Gateway", "namespace": "n", "name": name}, "conditions": listed(conditions)}
        for name, conditions in reports.items()
    ]
    return obj("HTTPRoute", {"parentRefs": [{"name": name} for name in parents]}, parents=status)


def policy(*conditions):
    report = {"ancestorRef": {"name": "g", "namespace": "edge"}, "conditions": listed(conditions)}
    return obj("BackendTLSPolicy", ancestors=[report])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (route(), "is not accepted yet"),
        (route("g", g=[ACCEPTED]), "is ready"),
        (route("g", g=[ACCEPTED], former=[REFUSED]), "is ready"),
        (route("g", "h", g=[ACCEPTED]), "is not accepted by Gateway n/h yet"),
        (route("g", g=[REFUSED]), "is not accepted by Gateway n/g: NoListener"),
        (route("g", g=[(*ACCEPTED, "Fine", 1)]), "has a change that its controller has not seen yet"),
        (
            route("g", g=[ACCEPTED, ("ResolvedRefs", "False", "BackendNotFound")]),
            "has a reference that is not resolved by Gateway n/g: BackendNotFound",
        ),
        (
            route("g", g=[ACCEPTED, ("PartiallyInvalid", "True")]),
            "has a rule that is not accepted by Gateway n/g",
        ),
        (obj("BackendTLSPolicy"), "is not accepted yet"),
        (policy(REFUSED), "is not accepted by Gateway edge/g: NoListener"),
        (policy(ACCEPTED), "is ready"),
        (obj("Gateway", None, ACCEPTED, ("Programmed", "Unknown", "Pending")), "is not programmed: Pending"),
        (obj("Gateway", None, ACCEPTED, ("Programmed", "True")), "is ready"),
        (obj("GatewayClass", None, ("Accepted", "Unknown", "Pending")), "is not accepted: Pending"),
        (obj("GatewayClass", None, ACCEPTED), "is ready"),
        (obj("ReferenceGrant"), "is ready"),
    ],
)
def test_the_gateway_api_is_judged_by_its_own_conditions(given, message):
    found = readiness(given)
    assert (found.ready, found.message) == (message == "is ready", f"{given.gvk.kind} n/a {message}")


def test_a_class_that_declares_conditions_needs_some_unless_it_is_built_in():
    assert [readiness(kind(metadata=ObjectMeta(name="a"))).ready for kind in (Shop, Namespace, Service)] == [
        False,
        True,
        True,
    ]


def test_require_ready_names_the_first_that_is_not():
    waiting, failed = obj("Job"), obj("Pod", phase="Failed")
    for objects, reason, name in [
        ((obj("Secret"), waiting, failed), "ChildNotReady", "Job"),
        ((failed, waiting), "ChildFailed", "Pod"),
    ]:
        with pytest.raises(NotReady, match=f"^{name} n/a") as raised:
            require_ready(*objects)
        assert raised.value.reason == reason
