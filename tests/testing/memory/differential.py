"""Plays the same requests on the in-memory and the real API server, and compares all that comes back."""

import asyncio
import json
import sys
from collections import Counter
from contextlib import AsyncExitStack

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from reconcilekit import FieldError, GroupVersionKind
from reconcilekit.client.transport import ApiRequest
from reconcilekit.clock import SystemClock
from reconcilekit.testing import TestCluster
from reconcilekit.testing.cluster.backends import MemoryBackend
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.webhook import WebhookServer
from tests.testing.memory import built_in_bodies

GROUP = "differential.example.com"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SPEC_SCHEMA = {
    "type": "object",
    "properties": {
        "replicas": {**NUMBER, "default": 1, "minimum": 0, "maximum": 5},
        "colour": {**TEXT, "enum": ["red", "blue"]},
        "note": {**TEXT, "nullable": True, "maxLength": 3, "pattern": "^[a-z]*$"},
        "tags": {"type": "array", "items": TEXT, "x-kubernetes-list-type": "set", "maxItems": 3},
        "steps": {"type": "array", "items": NUMBER},
        "ports": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
            "items": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": TEXT, "port": NUMBER, "protocol": {**TEXT, "default": "TCP"}},
            },
        },
        "settings": {"type": "object", "additionalProperties": TEXT},
        "pair": {"type": "object", "x-kubernetes-map-type": "atomic", "properties": {"a": TEXT, "b": TEXT}},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    },
}
STATUS_SCHEMA = {"type": "object", "properties": {"replicas": NUMBER, "phase": TEXT}}
SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


def crd(kind, subresources, spec=SPEC_SCHEMA):
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "properties": {"spec": spec, "status": STATUS_SCHEMA}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    version |= {"subresources": subresources, "selectableFields": [{"jsonPath": ".spec.colour"}]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


RULES = [
    {"rule": "!has(self.tags) || size(self.tags) <= self.replicas + 1", "fieldPath": ".tags"},
    {
        "rule": "!has(oldSelf.colour) || has(self.colour) && self.colour == oldSelf.colour",
        "reason": "FieldValueForbidden",
    },
    {"rule": "!has(self.pair) || self.pair.?a.orValue('') != 'c'"},
]
CRDS = [
    crd("Gadget", {"status": {}, "scale": SCALE}),
    crd("Note", {}),
    crd("Law", {"status": {}}, SPEC_SCHEMA | {"x-kubernetes-validations": RULES}),
    crd("Hook", {"status": {}}),
]
CUSTOM = [each["spec"]["names"]["kind"] for each in CRDS]
API_VERSIONS = dict.fromkeys(CUSTOM, f"{GROUP}/v1") | built_in_bodies.API_VERSIONS
API_VERSIONS |= {"ConfigMap": "v1", "Lease": "coordination.k8s.io/v1"}


def webhooks(manager):
    def paint(obj, old):
        if "spec" in obj.to_dict() and "colour" not in obj["spec"]:
            obj["spec"]["colour"] = "red"
            obj.metadata.labels["a"] = "a"

    def never_fewer(obj, old):
        now, before = (each.to_dict().get("spec", {}).get("replicas", 0) for each in (obj, old or obj))
        if now < before:
            raise ValueError("there may not be fewer")

    def keep_annotated(obj):
        return [FieldError("metadata.annotations", "it has b")] if "b" in obj.metadata.annotations else None

    kind, server = GroupVersionKind(GROUP, "v1", "Hook"), WebhookServer.of(manager)
    server.default(kind, paint)
    server.validate(kind, never_fewer, on_delete=keep_annotated)


def mostly(usual, *rare):
    return st.sampled_from([*usual * 8, *rare])


def some_of(**fields):
    return st.fixed_dictionaries({}, optional=fields)


letters = st.sampled_from("abc")
text_maps = st.dictionaries(letters, letters, max_size=2)
ports = st.fixed_dictionaries({"name": letters}, optional={"port": st.integers(1, 2)})
specs = some_of(
    replicas=mostly([0, 1, 2], 9, "two"),
    colour=mostly(["red", "blue"], "green"),
    note=mostly(["a", "b"], "toolong", "A"),
    tags=st.lists(letters, max_size=3, unique=True),
    steps=st.lists(st.integers(0, 1), max_size=2),
    ports=st.lists(ports, max_size=3, unique_by=lambda port: port["name"]),
    settings=text_maps,
    pair=some_of(a=letters, b=letters),
    extra=st.dictionaries(letters, st.one_of(letters, text_maps), max_size=2),
)
custom_bodies = some_of(
    spec=st.builds(lambda spec, stray: spec | stray, specs, mostly([{}], {"stray": 1})),
    status=some_of(replicas=st.integers(0, 2), phase=letters),
)
BODIES = {
    **dict.fromkeys(CUSTOM, custom_bodies),
    **built_in_bodies.BODIES,
    "ConfigMap": st.builds(
        lambda body, odd: body | odd,
        some_of(data=text_maps),
        mostly([{}, {}], {"immutable": True}, {"data": {"a b": ""}}, {"data": {"a": 1}}, {"stray": 1}),
    ),
    "Lease": some_of(
        spec=some_of(
            holderIdentity=st.sampled_from(["", "a", "b"]),
            leaseDurationSeconds=mostly([1, 15], 0),
            leaseTransitions=mostly([0, 1], -1),
            renewTime=mostly(["2030-01-01T00:00:00.000000Z", "2030-01-01T00:00:01.500000Z"]),
        )
    ),
}
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "1", "controller": True}
metadatas = some_of(
    labels=st.dictionaries(mostly(["a", "b"], "-"), mostly(["a", "b"], "a b"), max_size=2),
    annotations=text_maps,
    finalizers=st.lists(st.sampled_from(["example.com/a", "example.com/b"]), max_size=2, unique=True),
    ownerReferences=mostly([[], [OWNER], [{**OWNER, "uid": "2"}]], [OWNER, {**OWNER, "uid": "2"}]),
)
names = mostly(["a", "a", "a", "b"], "Bad_Name")
managers = st.sampled_from(["one", "two"])
dry_runs = mostly([{}], {"dryRun": "All"})
# Stand-ins for values that differ between the servers. Each server gets its own.
versions = mostly(["$current"], "$stale", "$stale", None, None)
uids = mostly([None, "$uid"], "00000000-0000-0000-0000-000000000000")
selectors = st.sampled_from(
    [
        {},
        {"labelSelector": "a=a"},
        {"labelSelector": "a notin (b),!b"},
        {"fieldSelector": "metadata.name!=a"},
        {"fieldSelector": "spec.colour=red"},
    ]
)
REMOVALS = [{"metadata": {name: None}} for name in ("finalizers", "finalizers", "labels", "ownerReferences")]
REMOVALS += [{"spec": None}, {"data": None}, {"status": None}, {"spec": {"replicas": None, "ports": None}}]
JSON_PATCH_STEPS = [
    {"op": "add", "path": "/metadata/labels", "value": {"a": "a"}},
    {"op": "add", "path": "/metadata/finalizers", "value": ["example.com/c"]},
    {"op": "remove", "path": "/metadata/finalizers/0"},
    {"op": "remove", "path": "/metadata/annotations"},
    {"op": "test", "path": "/metadata/labels/a", "value": "a"},
    {"op": "replace", "path": "/metadata/resourceVersion", "value": "$stale"},
    {"op": "replace", "path": "/metadata/name", "value": "c"},
    {"op": "add", "path": "/spec/note", "value": None},
    {"op": "add", "path": "/spec/tags", "value": ["a", "a"]},
    {"op": "add", "path": "/spec/ports", "value": [{"port": 1}]},
    {"op": "add", "path": "/data/a", "value": "c"},
]
SCALABLE = ("Gadget", "Deployment", "StatefulSet")
WITH_STATUS = (*SCALABLE, "Law", "Hook")
WATCHED = [{}, {"labelSelector": "a=a"}]


class Side:
    """One server, and the names by which its own UIDs, versions and generated names are compared."""

    def __init__(self, transport):
        self.transport = transport
        self.aliases = {}
        self.seen = {}

    async def send(self, method, path, query, headers, body, name):
        history = self.seen.get(name, [{"resourceVersion": "1", "uid": "none"}])
        text = json.dumps(body).replace("$current", history[-1]["resourceVersion"])
        text = text.replace("$stale", history[0]["resourceVersion"]).replace("$uid", history[-1]["uid"])
        payload = None if body is None else text.encode()
        request = ApiRequest(method=method, path=path, query=query, headers=headers, body=payload)
        response = await self.transport.request(request)
        reply = json.loads(response.body)
        if "resourceVersion" in reply["metadata"] and "uid" in reply["metadata"] and "dryRun" not in query:
            self.seen.setdefault(name, []).append(reply["metadata"])
        return response, reply

    def comparable(self, obj):
        if obj["kind"] == "Status":
            causes = (obj.get("details") or {}).get("causes", ())
            found = {(cause.get("reason"), cause.get("field")) for cause in causes}
            # The real server adds a note without a field when it skips later checks.
            found = sorted(cause for cause in found if cause[1] not in (None, "", "<nil>"))
            return {"status": obj["status"], "reason": obj.get("reason") or None, "causes": found}
        if "items" in obj:
            items = [self.comparable({**item, "kind": "", "apiVersion": ""}) for item in obj["items"]]
            return {"kind": obj["kind"], "items": items}
        metadata = dict(obj["metadata"])
        for field in ("uid", "resourceVersion"):
            if field in metadata:
                metadata[field] = self.aliases.setdefault((field, metadata[field]), len(self.aliases))
        for field in ("creationTimestamp", "deletionTimestamp"):
            metadata[field] = field in metadata
        if "generateName" in metadata:
            metadata, obj = json.loads(json.dumps([metadata, obj]).replace(metadata["name"], "generated"))
        if obj["kind"] == "PartialObjectMetadata":
            # A known difference: the real server leaves a DaemonSet's own annotation out of such a reply.
            notes = metadata.get("annotations", {})
            metadata["annotations"] = {key: notes[key] for key in notes if "daemonset" not in key}
        if obj.get("spec", {}).get("type") == "ExternalName":
            # Another: such a Service keeps a field that only its deletion and its managedFields show.
            obj = obj | {"spec": obj["spec"] | {"internalTrafficPolicy": None}}
        entries = [{**entry, "time": None} for entry in metadata.get("managedFields", ())]
        metadata["managedFields"] = sorted(entries, key=lambda entry: json.dumps(entry, sort_keys=True))
        return without_chance({**obj, "metadata": metadata})


def without_chance(value, name=""):
    """Without what a server allocates, and without the nulls that Go writes for some empty fields."""
    if isinstance(value, dict):
        kept = {key: each for key, each in value.items() if each is not None or key == "note"}
        kept.pop("f:internalTrafficPolicy", None)
        return {key: without_chance(each, key) for key, each in kept.items()}
    if isinstance(value, list):
        return [without_chance(each, name) for each in value]
    is_allocated = name.endswith(("odePort", "controller-uid")) or str(value).startswith("10.0.")
    return "allocated" if is_allocated else value


def unlike(real, memory, path=""):
    """A line for each place in which two answers differ."""
    if isinstance(real, list | tuple) and isinstance(memory, list | tuple):
        real, memory = dict(enumerate(real)), dict(enumerate(memory))
    if isinstance(real, dict) and isinstance(memory, dict):
        return "".join(unlike(real.get(key), memory.get(key), f"{path}.{key}") for key in real | memory)
    return "" if real == memory else f"{path}: {real!r} in the real server, {memory!r} in memory\n"


def machine_for(kind, run, real_transport, new_namespace, played: Counter):
    """A state machine on `run`, which runs a coroutine. `played` counts requests by method and status."""

    class BothServers(RuleBasedStateMachine):
        last_request = None

        @initialize()
        def begin(self):
            self.kind, self.namespace = kind, new_namespace()
            self.smallest = built_in_bodies.SMALLEST.get(kind, {})
            prefix = "/api" if API_VERSIONS[kind] == "v1" else "/apis"
            self.path = f"{prefix}/{API_VERSIONS[kind]}/namespaces/{self.namespace}/{kind.lower()}s"
            self.streams = AsyncExitStack()
            memory = MemoryBackend(SystemClock(), garbage_collection=False)
            memory.install(CRDS)
            run(self.serve_webhooks(memory))
            body = json.dumps({"metadata": {"name": self.namespace}}).encode()
            run(memory.request(ApiRequest(method="POST", path="/api/v1/namespaces", body=body)))
            self.sides = [Side(real_transport), Side(memory)]
            self.watches = [[run(self.watch(side, query)) for side in self.sides] for query in WATCHED]

        async def serve_webhooks(self, memory):
            cluster = TestCluster(memory, SystemClock())
            self.streams.push_async_callback(cluster.stop)
            await cluster.start(webhooks)

        async def watch(self, side, query):
            # From a write of its own, since the real server's cache may lag behind a list's version.
            body = self.whole(f"start-{len(query)}", {}, self.smallest)
            _, start = await side.send(
                "POST", self.path, {}, {"content-type": "application/json"}, body, "start"
            )
            query = {**query, "watch": "true", "resourceVersion": start["metadata"]["resourceVersion"]}
            request = ApiRequest(method="GET", path=self.path, query=query)
            return (await self.streams.enter_async_context(side.transport.stream(request))).chunks

        def whole(self, name, metadata, body, **identity):
            metadata = {"name": name, **metadata, **{k: v for k, v in identity.items() if v}}
            return {"apiVersion": API_VERSIONS[self.kind], "kind": self.kind, "metadata": metadata, **body}

        def play(self, method, name, body=None, query=None, *, tail="", content_type="json", accept=None):
            path = self.path if method == "POST" or not name else f"{self.path}/{name}{tail}"
            headers = {"content-type": f"application/{content_type}", "accept": accept or "application/json"}
            outcomes, replies, self.last_request = [], [], method
            for side in reversed(self.sides):
                try:
                    response, reply = run(side.send(method, path, query or {}, headers, body, name))
                except NotModelledError:
                    played[method, "not modelled"] += 1
                    return
                warnings = sorted(
                    w for w in response.warnings if "unknown field" in w and response.status < 300
                )
                outcomes.append({"code": response.status, "warnings": warnings, **side.comparable(reply)})
                replies.append(reply)
            memory, real = outcomes
            if real != memory:  # hypothesis hides a failure that it cannot repeat.
                print(method, path, body, unlike(real, memory))
            assert real == memory, (
                f"{method} {path} {query} {content_type} {body}\n{unlike(real, memory)}\n"
                f"{[reply.get('message') for reply in replies]}"
            )
            played[method, real["code"]] += 1
            if real["code"] == 404 and name == "a":  # Most of what can differ needs an object.
                self.play("POST", name, self.whole(name, {}, self.smallest))

        def draw_body(self, data):
            return data.draw(metadatas), data.draw(BODIES[self.kind])

        def draw_tail(self, data):
            return data.draw(st.sampled_from(["", "", "/status"])) if self.kind in WITH_STATUS else ""

        @rule(data=st.data(), name=names, manager=managers, query=dry_runs, strict=mostly([False], True))
        def create(self, data, name, manager, query, strict):
            query = {**query, "fieldManager": manager, "fieldValidation": "Strict" if strict else "Warn"}
            self.play("POST", name, self.whole(name, *self.draw_body(data)), query)

        @rule(prefix=mostly(["made-"], "", "Bad_"), version=mostly([None], "5"))
        def create_with_a_generated_name(self, prefix, version):
            if self.kind == "Service" and not prefix:
                return  # The real server looks for an address for it until the request times out.
            body = self.whole("", {"generateName": prefix}, self.smallest, resourceVersion=version)
            # A dry run, since two random names would be listed in different orders.
            self.play("POST", "made", body, {} if version else {"dryRun": "All"})

        @rule(data=st.data(), name=names, manager=managers, query=dry_runs, version=versions, uid=uids)
        def update(self, data, name, manager, query, version, uid):
            body = self.whole(name, *self.draw_body(data), resourceVersion=version, uid=uid)
            self.play("PUT", name, body, {**query, "fieldManager": manager}, tail=self.draw_tail(data))

        @rule(data=st.data(), name=names, manager=managers, query=dry_runs, version=versions, uid=uids)
        def merge_patch(self, data, name, manager, query, version, uid):
            body = self.whole(name, *self.draw_body(data), resourceVersion=version, uid=uid)
            query, tail = {**query, "fieldManager": manager}, self.draw_tail(data)
            self.play("PATCH", name, body, query, tail=tail, content_type="merge-patch+json")

        @rule(name=names, patch=st.sampled_from(REMOVALS), how=mostly(["merge"], "strategic-merge"))
        def remove_fields(self, name, patch, how):
            self.play("PATCH", name, patch, content_type=f"{how}-patch+json")

        @rule(name=names, steps=st.lists(st.sampled_from(JSON_PATCH_STEPS), min_size=1, max_size=2))
        def json_patch(self, name, steps):
            self.play("PATCH", name, steps, content_type="json-patch+json")

        @rule(data=st.data(), name=names, manager=managers, query=dry_runs, force=st.booleans())
        def apply(self, data, name, manager, query, force):
            identity = {
                "resourceVersion": data.draw(mostly([None], "$stale")),
                "uid": data.draw(mostly([None], "$uid")),
            }
            metadata, rest = self.draw_body(data)
            # A known difference: the real server stores an applied `labels: {}` in a custom resource.
            body = self.whole(
                name, {key: value for key, value in metadata.items() if value}, rest, **identity
            )
            query = {**query, "fieldManager": manager, "force": str(force).lower()}
            self.play("PATCH", name, body, query, tail=self.draw_tail(data), content_type="apply-patch+yaml")

        @rule(
            name=names,
            replicas=mostly([0, 2, 3], -1),
            version=versions,
            method=st.sampled_from(["GET", "PUT", "PATCH"]),
        )
        def scale(self, name, replicas, version, method):
            if self.kind in SCALABLE:
                body = self.whole(name, {}, {"spec": {"replicas": replicas}}, resourceVersion=version)
                body = None if method == "GET" else {**body, "apiVersion": "autoscaling/v1", "kind": "Scale"}
                content_type = "merge-patch+json" if method == "PATCH" else "json"
                self.play(method, name, body, tail="/scale", content_type=content_type)

        @rule(
            name=names,
            policy=mostly([None, "Background"], "Foreground", "Orphan"),
            version=mostly([None], "$current", "$stale"),
            uid=uids,
            dry_run=mostly([None], ["All"]),
        )
        def delete(self, name, policy, version, uid, dry_run):
            preconditions = {"uid": uid, "resourceVersion": version}
            self.play(
                "DELETE",
                name,
                {"propagationPolicy": policy, "preconditions": preconditions, "dryRun": dry_run},
            )

        @rule(selector=st.sampled_from(["a=a", "b"]))
        def delete_collection(self, selector):
            if self.last_request != "DELETE":
                self.play("DELETE", "", query={"labelSelector": selector})

        @rule(name=names, metadata_only=st.booleans())
        def get(self, name, metadata_only):
            accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1" if metadata_only else None
            self.play("GET", name, accept=accept)

        @rule(selector=selectors, limit=st.sampled_from(["0", "1", "2"]))
        def list_in_pages(self, selector, limit):
            if self.kind in built_in_bodies.SMALLEST and "colour" in str(selector):
                return
            real, memory = (run(self.pages(side, {**selector, "limit": limit})) for side in self.sides)
            assert real == memory, unlike(real, memory)
            played["LIST", real[0][0]] += 1

        async def pages(self, side, query):
            pages = []
            while True:
                response, reply = await side.send("GET", self.path, query, {}, None, "")
                # With a selector the real server may end on an empty page.
                if reply.get("items") != [] or not pages:
                    pages.append((response.status, side.comparable(reply)))
                if not reply["metadata"].get("continue"):
                    return pages
                query = {**query, "continue": reply["metadata"]["continue"]}

        async def events_until_the_end(self, side, chunks):
            events, pending = [], b""
            async with asyncio.timeout(60):
                async for chunk in chunks:
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        events.append((event["type"], side.comparable(event["object"])))
                        if event["object"]["metadata"].get("name") == "end":
                            return events
            raise AssertionError(f"the watch ended early, after {events}")

        def teardown(self):
            if not hasattr(self, "watches"):
                return
            try:
                if sys.exception() is None:
                    self.play("POST", "end", self.whole("end", {"labels": {"a": "a"}}, self.smallest))
                    for pair in self.watches:
                        real, memory = (
                            run(self.events_until_the_end(*each))
                            for each in zip(self.sides, pair, strict=True)
                        )
                        assert real == memory, unlike(real, memory)
                        played["EVENT", 200] += len(real)
            finally:
                run(self.streams.aclose())

    return BothServers
