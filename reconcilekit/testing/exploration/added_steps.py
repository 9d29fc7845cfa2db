"""What the kit does after a scenario, or in its place: it changes a spec, harms a child, or doubles every object."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import attrs
import msgspec

from reconcilekit.client import ApiError, Client
from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import ObjectKey, Unstructured
from reconcilekit.testing.cluster.workloads import FINISHED, ROLLED_OUT, report
from reconcilekit.testing.exploration.paths import Path, at, dotted, shown, with_value
from reconcilekit.testing.exploration.run import Run
from reconcilekit.testing.exploration.transports import noted
from reconcilekit.testing.exploration.user import Action, Pin, pinned
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.store import Stored

BEFORE, CHANGED, BACK, BACK_UNREADY = "before", "changed", "back", "back while unready"

_SUCCEEDING = {**FINISHED, **ROLLED_OUT}
_MOST_ROLLOUTS = 100


class _Stage:
    """A run, with a user who edits it and a cluster in which each version of a workload rolls out once."""

    def __init__(self, run: Run) -> None:
        self.run, self.server = run, run._servers[""]
        self._client = Client(self.server)
        self._played: set[bytes] = set()

    def now(self, like: Stored) -> Stored | None:
        return self.server.store.get(like.kind.resource, like.namespace, like.name)

    async def rest(self, moment: str | None = None) -> None:
        await self._roll_out()
        await self.wait()
        await self._roll_out()
        if moment:
            self.run._take_snapshot(moment)

    async def wait(self) -> None:
        """Long enough for an operator that polls."""
        await self.run.advance(self.run._plan.quiet_period)

    def strand_workloads(self) -> None:
        """Those that are not ready will never be, unless they are changed again."""
        for one in self._waiting():
            if not one.deleting and (one.kind.group == "apps" or one.kind.kind == "Pod"):
                self._played.add(_version(one))
                self.run._timeline.note(
                    "cluster", f"{one.kind.kind} {one.namespace}/{one.name} does not become ready"
                )

    async def set(self, like: Stored, path: Path, value: Any) -> bool:
        """Says whether the server took it."""
        if (stored := self.now(like)) is None:
            return False
        told = "" if like.kind.kind == "Secret" else f" to {shown(value)}"
        edited = Unstructured.from_dict(with_value(stored.obj, path, value))
        try:
            await self._client.update(edited, field_manager="kubectl-edit")
        except ApiError:
            return False
        self.note(f"the user sets {dotted(path)} of {like.kind.kind} {edited.key}{told}")
        return self.now(like) is not stored

    async def delete(self, stored: Stored) -> None:
        await self._client.delete(obj := Unstructured.from_dict(stored.obj))
        self.note(f"the user deletes {stored.kind.kind} {obj.key}")

    def note(self, text: str) -> None:
        self.run._timeline.note("ADDED", text)

    async def _roll_out(self) -> None:
        await self.run.settle()
        for _ in range(_MOST_ROLLOUTS):
            if not (waiting := self._waiting()):
                return
            for stored in waiting:
                self._played.add(_version(stored))
                if self.now(stored) is stored:
                    obj = Unstructured.from_dict(stored.obj)
                    if await report(self._client, obj, _SUCCEEDING, self.run.clock.now()):
                        outcome = "ends" if stored.deleting else "succeeds"
                        self.run._timeline.note("cluster", f"{stored.kind.kind} {obj.key} {outcome}")
            await self.run.settle()

    def _waiting(self) -> list[Stored]:
        return [
            stored
            for stored in self.server.store.everything()
            if f"{stored.kind.api_version}/{stored.kind.kind}" in _SUCCEEDING
            and _version(stored) not in self._played
        ]


def _version(stored: Stored) -> bytes:
    generation = stored.metadata.get("generation")
    return encode([stored.uid, generation or stored.obj["spec"], stored.deleting])


async def come_to_rest(run: Run) -> None:
    await _Stage(run).rest(CHANGED)


async def change_and_change_back(obj: Stored, path: Path, value: Any, run: Run) -> None:
    await (stage := _Stage(run)).rest(BEFORE)
    original = at((stage.now(obj) or obj).obj, path)
    if not await stage.set(obj, path, value):
        return
    await stage.wait()
    stage.strand_workloads()
    if await stage.set(obj, path, original):
        await stage.rest(BACK_UNREADY)
        if await stage.set(obj, path, value):
            await stage.rest(CHANGED)
            if await stage.set(obj, path, original):
                await stage.rest(BACK)


async def create(creation: Action, run: Run) -> None:
    await _repeat(run, creation, (), "")
    await come_to_rest(run)


async def create_wrongly_and_mend(creation: Action, obj: Stored, wrong: Pin, run: Run) -> None:
    await _repeat(run, creation, [wrong], "")
    await (stage := _Stage(run)).wait()
    stage.strand_workloads()
    if await stage.set(obj, wrong.path, at(obj.obj, wrong.path)):
        await stage.rest(BACK_UNREADY)


async def delete_child(child: Stored, run: Run) -> None:
    await (stage := _Stage(run)).rest(BEFORE)
    if stored := stage.now(child):
        try:
            await stage.delete(stored)
        except ApiError:
            return
        await stage.rest()
        # Something may hold it for good, as a Pod does its claim.
        if (left := stage.now(child)) is None or left.uid != stored.uid:
            run._take_snapshot(BACK)


async def edit_child(child: Stored, edits: Sequence[tuple[Path, Any]], run: Run) -> None:
    """Makes the first of the edits that the server takes."""
    await (stage := _Stage(run)).rest(BEFORE)
    for path, value in edits:
        if (
            (stored := stage.now(child))
            and at(stored.obj, path) is not None
            and await stage.set(child, path, value)
        ):
            return await stage.rest(BACK)
    return None


async def double(
    actions: Sequence[Action], done: int, pins: Sequence[Pin], run: Run, *, at_once: bool
) -> None:
    """Repeat the user's actions, of which so many are done, and take each in a second namespace too."""
    stage = _Stage(run)
    for name in dict.fromkeys(one.call.key.namespace for one in actions if _is_doubled(one)):
        body = encode({"metadata": {"name": f"{name}-copy"}})
        await stage.server.request(ApiRequest(method="POST", path="/api/v1/namespaces", body=body))
    for action in filter(_is_doubled, actions[:done]):
        await _repeat(run, action, pins, "-copy")
    for step, group in groupby(actions[done:], key=lambda action: action.step):
        for action in (of_the_step := list(group)):
            await _repeat(run, action, (), "")
        if not at_once:
            await stage.rest()
        stage.note("the user does the same in a second namespace")
        for action in filter(_is_doubled, of_the_step):
            await _repeat(run, action, pins, "-copy")
        await stage.rest(f"step {step}")


def _is_doubled(action: Action) -> bool:
    return bool(action.call.key.namespace) and not action.prefix


async def _repeat(run: Run, action: Action, pins: Sequence[Pin], suffix: str) -> None:
    server, request, key = run._servers[action.prefix], action.request, action.call.key
    namespace = key.namespace + suffix
    body = msgspec.json.decode(request.body or b"{}")
    if isinstance(body, dict):
        stored = server.store.get(action.call.resource, namespace, key.name)
        version = stored.metadata["resourceVersion"] if stored and request.method == "PUT" else None
        body.pop("preconditions", None)
        if metadata := body.get("metadata"):
            identity = {"uid": None, "resourceVersion": version, "namespace": namespace}
            body["metadata"] = {k: v for k, v in (metadata | identity).items() if v or k not in identity}
    path = request.path.replace(f"/namespaces/{key.namespace}/", f"/namespaces/{namespace}/", 1)
    sending = server.request(
        attrs.evolve(request, path=path, body=encode(body)), rewrite=pinned(pins, action.call)
    )
    call = attrs.evolve(action.call, key=ObjectKey(namespace=namespace, name=key.name))
    await noted(sending, call, server, run._timeline, "user", action.prefix)
