"""How long the runtime waits for the plugin, on a node with 384 CPUs and 250 containers.

The stand-in runtime and the plugin share a process and talk over a real socket, so the CPU time
from call to reply is both ends' work. Each new container is pinned and unannounced: its CPUs are
chosen inside the call, and the reply moves every shared container.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median, quantiles

from bench.figure import Figure
from lab.managed_node import ManagedNode, container, pod

MACHINE = "package:2 numa:1 l3:12 core:8 pu:2"
SHARED, PINNED, ROUNDS = 200, 50, 300
SIZES = (1, 2, 2, 4, 4, 6, 8, 16)


class TimedNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__(MACHINE, reservedSystemCPUs="0,192")
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)

    async def _call(self, wire, method, **fields):
        began = time.process_time()
        reply = await super()._call(wire, method, **fields)
        self.milliseconds[method].append((time.process_time() - began) * 1000)
        return reply


async def churn() -> dict[str, list[float]]:
    rng = random.Random(1)
    async with TimedNode() as node:
        pinned = []
        for number in range(PINNED):
            made = pod(f"db-{number}", container("app", rng.choice(SIZES)))
            pinned.append((made, await node.launch(made)))
        for number in range(SHARED):
            await node.launch(pod(f"web-{number}", container("app", "500m", request="100m")))
        node.milliseconds.clear()

        for number in range(ROUNDS):
            made, id_ = pinned.pop(rng.randrange(PINNED))
            node.delete(made)
            await node.stop(id_)
            made = pod(f"new-{number}", container("app", rng.choice(SIZES)))
            node.updated.clear()
            pinned.append((made, await node.run(made)))
            assert (len(node.updated), len(node.containers)) == (SHARED, SHARED + PINNED)
            node.put(made)
        await node.kill_agent()
        await node.start_agent()
        return node.milliseconds


def run() -> Iterator[Figure]:
    times = asyncio.run(churn())
    p99 = {method: quantiles(each, n=100)[-1] for method, each in times.items() if len(each) > 1}
    yield Figure("CreateContainer, median", median(times["CreateContainer"]), "ms")
    yield Figure("CreateContainer, p99", p99["CreateContainer"], "ms", at_most=20)
    yield Figure("StartContainer, which reads every cgroup, p99", p99["StateChange"], "ms")
    yield Figure("StopContainer, p99", p99["StopContainer"], "ms")
    yield Figure("Synchronize, after a restart", max(times["Synchronize"]), "ms")
