"""Both workloads in kopf at its best: raw events and plain dicts, with no indexes, progress storage or Events.

Usage: with_kopf.py pods N | with_kopf.py widgets
"""

import asyncio
import sys

import kopf
from kubernetes_asyncio import client, config


def pods(expected):
    store, nodes = {}, {}

    @kopf.on.event("pods")
    async def reconcile(event, namespace, name, **_):
        pod = store[namespace, name] = event["object"]
        node, phase = pod["spec"].get("nodeName"), pod["status"].get("phase")
        if phase == "Running" and len(nodes) < int(expected):
            nodes[namespace, name] = node
            if len(nodes) == int(expected):
                print("synced", flush=True)


def widgets():
    children, apis = {}, []

    @kopf.on.startup()
    async def connect(**_):
        core = client.CoreV1Api(await config.new_client_from_config())
        listed = await core.list_config_map_for_all_namespaces(_preload_content=False)
        for item in (await listed.json())["items"]:
            children[item["metadata"]["namespace"], item["metadata"]["name"]] = item
        apis.append(core)
        print("starting workers", flush=True)

    @kopf.on.event("configmaps")
    async def remember(event, namespace, name, **_):
        children[namespace, name] = event["object"]

    @kopf.on.event("bench.reconcilekit.dev", "widgets")
    async def reconcile(body, namespace, name, spec, status, patch, **_):
        data = {"message": spec.get("message", ""), "size": str(spec.get("size", 0))}
        if (namespace, name) not in children:
            child = children[namespace, name] = {"metadata": {"name": name}, "data": data}
            kopf.append_owner_reference(child, body)
            await (
                await apis[0].create_namespaced_config_map(namespace, child, _preload_content=False)
            ).read()
        wanted = {"observedGeneration": body.metadata["generation"], "configMap": name}
        if dict(status) != wanted:
            patch.status.update(wanted)


if __name__ == "__main__":
    {"pods": pods, "widgets": widgets}[sys.argv[1]](*sys.argv[2:])
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    asyncio.run(kopf.operator(standalone=True, clusterwide=True, settings=settings))
