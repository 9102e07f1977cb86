"""The least that any scheduler does: list, then one bind and one watch event for each pod.

Run with the number of binds to keep in flight. Its rate is the API server's ceiling.
"""

import asyncio
import sys
from itertools import cycle

import msgspec

from corefit.kube.client import connect
from corefit.kube.listing import Selection, list_all
from corefit.kube.resources import NODES, PODS
from corefit.kube.watch import Watch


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


async def main(concurrency):
    async with connect() as client, asyncio.TaskGroup() as tasks:
        nodes = [decode(item).metadata for item in await list_all(client, Selection(NODES))]
        pending = []
        async for batch in Watch(client, Selection(PODS)):
            pods = [decode(change.object) for change in batch.changes if change.object]
            pending += (pod.metadata for pod in pods if not pod.spec.node_name)
            if batch.listed:
                requests = map(binding, pending, cycle(nodes))
                tasks.create_task(create_all(client, requests, concurrency))
                pending = []


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
