"""The least that Python can do for each workload: aiohttp and msgspec, with no retries, metrics, logs or types.

Usage: floor.py pods N | floor.py widgets
"""

import asyncio
import base64
import os
import ssl
import sys
import tempfile
from pathlib import Path

import aiohttp
import msgspec
import yaml

WIDGETS = "/apis/bench.reconcilekit.dev/v1"


class Meta(msgspec.Struct):
    name: str = ""
    namespace: str = ""
    version: str = msgspec.field(name="resourceVersion", default="")
    token: str = msgspec.field(name="continue", default="")


class Head(msgspec.Struct):
    metadata: Meta


class Page(msgspec.Struct):
    metadata: Meta
    items: list[msgspec.Raw]


class Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


def connect():
    document = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    with tempfile.NamedTemporaryFile(buffering=0) as pair:
        pair.write(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        tls.load_cert_chain(pair.name)
    connector = aiohttp.TCPConnector(ssl=tls)
    return aiohttp.ClientSession(cluster["server"], connector=connector, timeout=aiohttp.ClientTimeout())


class Operator:
    def __init__(self, http):
        self.http, self.queue, self.queued, self.running = http, asyncio.Queue(), set(), set()

    def take(self, store, raw):
        meta = msgspec.json.decode(raw, type=Head).metadata
        store[key := (meta.namespace, meta.name)] = bytes(raw)
        if key not in self.queued:
            self.queued.add(key)
            if key not in self.running:
                self.queue.put_nowait(key)

    async def load(self, path, store):
        query = {"limit": "500"}
        while True:
            async with self.http.get(path, params=query) as reply:
                page = msgspec.json.decode(await reply.read(), type=Page)
            for raw in page.items:
                self.take(store, raw)
            query["continue"] = page.metadata.token
            if not page.metadata.token:
                return page.metadata.version

    async def follow(self, path, store, version):
        async with self.http.get(path, params={"watch": "true", "resourceVersion": version}) as reply:
            async for line in reply.content:
                self.take(store, msgspec.json.decode(line, type=Event).object)

    async def work(self, reconcile):
        while True:
            key = await self.queue.get()
            self.queued.discard(key)
            self.running.add(key)
            await reconcile(key)
            self.running.discard(key)
            if key in self.queued:
                self.queue.put_nowait(key)

    async def run(self, stores, reconcile, workers):
        watches = [self.follow(path, store, await self.load(path, store)) for path, store in stores.items()]
        print("starting workers", flush=True)
        await asyncio.gather(*watches, *(self.work(reconcile) for _ in range(workers)))

    async def write(self, method, path, body):
        headers = {
            "content-type": "application/merge-patch+json" if method == "PATCH" else "application/json"
        }
        async with self.http.request(method, path, data=msgspec.json.encode(body), headers=headers) as reply:
            reply.raise_for_status()
            return await reply.read()


async def pods(operator, expected):
    store, nodes = {}, {}

    async def reconcile(key):
        pod = msgspec.json.decode(store[key])
        node, phase = pod["spec"].get("nodeName"), pod["status"].get("phase")
        if phase == "Running" and len(nodes) < int(expected):
            nodes[key] = node
            if len(nodes) == int(expected):
                print("synced", flush=True)

    await operator.run({"/api/v1/pods": store}, reconcile, 1)


async def widgets(operator):
    parents, children = {}, {}

    async def reconcile(key):
        if key not in parents:
            return
        (namespace, name), widget = key, msgspec.json.decode(parents[key])
        meta, spec = widget["metadata"], widget["spec"]
        data = {"message": spec.get("message", ""), "size": str(spec.get("size", 0))}
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        if key not in children:
            owner = {"apiVersion": widget["apiVersion"], "kind": "Widget", "name": name, "uid": meta["uid"]}
            metadata = {"name": name, "ownerReferences": [owner | {"controller": True}]}
            children[key] = await operator.write("POST", path, {"metadata": metadata, "data": data})
        elif msgspec.json.decode(children[key]).get("data") != data:
            children[key] = await operator.write("PATCH", f"{path}/{name}", {"data": data})
        status = {"observedGeneration": meta["generation"], "configMap": name}
        if widget.get("status") != status:
            path = f"{WIDGETS}/namespaces/{namespace}/widgets/{name}/status"
            parents[key] = await operator.write("PATCH", path, {"status": status})

    await operator.run({f"{WIDGETS}/widgets": parents, "/api/v1/configmaps": children}, reconcile, 16)


async def main(workload, *arguments):
    async with connect() as http:
        await {"pods": pods, "widgets": widgets}[workload](Operator(http), *arguments)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
