"""Serves the info cache. Only the leader fills its cache, so a standby asks the leader."""

from aiohttp.web import Request, Response, json_response
from yarl import URL

from reconcilekit import ApiError, Manager, ObjectKey, TransportError, public_message
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.info import NodeInfoCache
from reconcilekit.controllers.maintenance.plugin import PluginError

_PATH = "/api/v1/info"
# After a restart the Lease still names this very Pod, which would otherwise ask itself without end.
_RELAYED = "X-Maintenance-Relayed"


def add_info_route(manager: Manager, cache: NodeInfoCache) -> None:
    async def answer(request: Request) -> Response:
        lease = manager.leader_lease
        try:
            if lease is None or manager.elected.is_set():
                return Response(body=cache.json(), content_type="application/json")
            if _RELAYED in request.headers:
                raise PluginError("the replica that the Lease names does not lead")
            return Response(body=await _ask_leader(manager, lease), content_type="application/json")
        except (ApiError, PluginError, TransportError) as error:
            return json_response({"error": public_message(error)})

    manager.add_route(_PATH, answer)


async def _ask_leader(manager: Manager, key: ObjectKey) -> bytes:
    holder = (await manager.api_reader.get(Lease, key)).spec.holder_identity
    name = (holder or "").partition("_")[0]
    if not name:
        raise PluginError(f"nobody holds the Lease {key}")
    pod = await manager.api_reader.get(Pod, name, namespace=key.namespace)
    if not pod.status.pod_ip or not manager.metrics_address:
        raise PluginError(f"the leader, Pod {pod.key}, has no address")
    url = URL.build(scheme="http", host=pod.status.pod_ip, port=manager.metrics_address[1], path=_PATH)
    reply = await web.call("the leader", "GET", str(url), seconds=1, proxy=False, headers={_RELAYED: "true"})
    return reply.successful().body
