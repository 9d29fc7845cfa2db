"""Notes on each claim when its Pods last changed, from which `consolidateAfter` counts."""

from contextlib import suppress
from datetime import timedelta

from reconcilekit import (
    Controller,
    CreateEvent,
    Manager,
    NotFoundError,
    ObjectKey,
    Predicate,
    Request,
    UpdateEvent,
)
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.nodes.parts.base import Part, see_all_namespaces
from reconcilekit.toolkit.drain import daemon_set_of, is_finished

_AT_MOST_EVERY = timedelta(seconds=10)


def _stage(pod: Pod) -> tuple[bool, bool, bool]:
    return bool(pod.spec.node_name), is_finished(pod), pod.metadata.deletion_timestamp is not None


def _has_moved_on(event: UpdateEvent[Pod]) -> bool:
    return _stage(event.old) != _stage(event.obj)


def _node_of(pod: Pod) -> ObjectKey | None:
    return ObjectKey(name=pod.spec.node_name) if pod.spec.node_name and not daemon_set_of(pod) else None


class PodEvents(Part):
    """Stamps `status.lastPodEventTime` when a Pod that is no DaemonSet's binds, finishes or starts to terminate."""

    name = "nodeclaim.podevents"
    _events_api = None

    def _register(self, manager: Manager) -> Controller:
        self._index_by_provider_id(manager)
        see_all_namespaces(manager, Pod)
        manager.permit(NodeClaim, "patch", subresource="status")
        news = Predicate[Pod](
            create=self._is_new,
            update=_has_moved_on,
            # One that is deleted without grace is never seen terminating.
            delete=lambda event: not is_finished(event.obj),
        )
        builder = manager.controller(name=self.name).watches(Pod, _node_of, predicates=[news])
        return builder.complete(self, workers=self.workers)

    @staticmethod
    def _is_new(event: CreateEvent[Pod]) -> bool:
        """The Pods that are there at the start are no news."""
        return not event.initial

    async def reconcile(self, request: Request, /) -> None:
        """Stamp the claim of one Node."""
        node, now = await self.client.find(Node, request.key), self.clock.now()
        for claim in await self._claims_of(node) if node else ():
            last = claim.status.last_pod_event_time
            if last is None or now - last >= _AT_MOST_EVERY:
                claim.status.last_pod_event_time = now.replace(microsecond=0)
                with suppress(NotFoundError):
                    await self.client.patch_status(claim)
