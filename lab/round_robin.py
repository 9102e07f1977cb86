"""The least that any scheduler does: list, then one bind and one watch event for each pod.

Run with the number of binds to keep in flight. Its rate is the API server's ceiling. With `claims`
after the number, each pod's namesake claim is first given its finalizer and a device.
"""

import asyncio
import sys
from itertools import cycle

import msgspec

from corefit.kube.client import connect
from corefit.kube.listing import Selection, list_all
from corefit.kube.resources import NODES, PODS, RESOURCE_CLAIMS
from corefit.kube.watch import Watch
from corefit.objects.resource_claims import FINALIZER


class Metadata(msgspec.Struct):
    name: str
    uid: str
    namespace: str = ""


class Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class Item(msgspec.Struct):
    metadata: Metadata
    spec: Spec


decode = msgspec.json.Decoder(Item).decode


async def create_all(client, requests, concurrency):
    """POST each (path, body) that the iterator gives."""

    async def worker():
        for path, body in requests:
            await client.create(path, body)

    await asyncio.gather(*(worker() for _ in range(concurrency)))


def binding(pod, node):
    path = PODS.path(pod.namespace, pod.name, "binding")
    return path, {"metadata": pod, "target": {"name": node.name}}


async def bind_with_claims(client, pods, nodes, concurrency):
    turns = enumerate(pods)

    async def worker():
        for turn, pod in turns:
            node, path = nodes[turn % len(nodes)], RESOURCE_CLAIMS.path(pod.namespace, pod.name)
            claim = msgspec.json.decode(
                await client.patch(path, {"metadata": {"finalizers": [FINALIZER]}})
            )
            result = {"request": "a", "driver": "gpu.example.com", "pool": node.name}
            result["device"] = f"gpu-{turn // len(nodes)}"
            named = {"key": "metadata.name", "operator": "In", "values": [node.name]}
            reach = {"nodeSelectorTerms": [{"matchFields": [named]}]}
            status = {
                "allocation": {"devices": {"results": [result]}, "nodeSelector": reach},
                "reservedFor": [{"resource": "pods", "name": pod.name, "uid": pod.uid}],
            }
            metadata = {"name": pod.name, "resourceVersion": claim["metadata"]["resourceVersion"]}
            await client.replace(f"{path}/status", {"metadata": metadata, "status": status})
            await client.create(*binding(pod, node))

    await asyncio.gather(*(worker() for _ in range(concurrency)))


async def main(concurrency, claims):
    async with connect() as client, asyncio.TaskGroup() as tasks:
        nodes = [decode(item).metadata for item in await list_all(client, Selection(NODES))]
        pending = []
        async for batch in Watch(client, Selection(PODS)):
            pods = [decode(change.object) for change in batch.changes if change.object]
            pending += (pod.metadata for pod in pods if not pod.spec.node_name)
            if batch.listed and claims:
                tasks.create_task(bind_with_claims(client, pending, nodes, concurrency))
            elif batch.listed:
                requests = map(binding, pending, cycle(nodes))
                tasks.create_task(create_all(client, requests, concurrency))
            pending = [] if batch.listed else pending


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), "claims" in sys.argv))
