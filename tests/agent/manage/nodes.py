"""A small managed node for a test: 16 CPUs in two NUMA nodes, each with two caches of four."""

import asyncio
import inspect
import json

from corefit.hardware import cpuset
from lab.managed_node import ManagedNode, container, pod

MACHINE = "package:2 numa:1 l3:2 core:4 pu:1"
IN_A_CACHE = {"corefit.dev/require": "l3"}


def on_a_node(machine=MACHINE, **settings):
    """Runs a coroutine test, whose first argument is the node. CPUs 0 and 1 are reserved."""

    def decorate(test):
        async def with_node(**fixtures):
            async with ManagedNode(machine, reservedSystemCPUs="0-1", **settings) as node:
                await test(node, **fixtures)

        def run(**fixtures):
            asyncio.run(with_node(**fixtures))

        run.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values()][1:])
        return run

    return decorate


def app(name, cpus=None, **fields):
    return pod(name, container("app", cpus), **fields)


def proposed(made, cpus, by_scheduler=True):
    made["metadata"]["annotations"] |= {"corefit.dev/cpus": json.dumps({"app": cpus})}
    if by_scheduler:
        made["spec"]["schedulerName"] = "corefit"
        made["status"]["conditions"] = [{"type": "PodScheduled", "status": "True"}]
    return made


def cpus(node, *ids):
    """As the cgroup files have them."""
    return [cpuset.show(node.cpus(id_)) for id_ in ids]


def held(node):
    holders = node.ledger.holders.items()
    return {key.removeprefix("default/"): cpuset.show(mask) for key, mask in holders}


def set_size(made, cpus):
    made["spec"]["containers"][0]["resources"]["limits"]["cpu"] = str(cpus)
    return made
