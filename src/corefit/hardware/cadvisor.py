"""A machine from cAdvisor's machine info, which is what the kubelet itself goes by."""

from collections import defaultdict

import msgspec

from corefit import documents
from corefit.hardware import cpuset
from corefit.hardware.build import build
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine, NumaNode


class _CadvisorCache(msgspec.Struct):
    level: int
    id: int | None = None


class _CadvisorCore(msgspec.Struct):
    thread_ids: list[int] | None
    socket_id: int | None = None
    uncore_caches: list[_CadvisorCache] | None = None


class _CadvisorPages(msgspec.Struct):
    page_size: int  # cAdvisor gives this in KiB.
    num_pages: int


class _CadvisorNode(msgspec.Struct):
    node_id: int
    cores: list[_CadvisorCore] | None = None
    caches: list[_CadvisorCache] | None = None
    memory: int | None = None
    hugepages: list[_CadvisorPages] | None = None
    distances: list[int] | None = None


class _MachineInfo(msgspec.Struct):
    topology: list[_CadvisorNode]


def parse(document: msgspec.Raw) -> Machine:
    """Only `topology` is read: the counts beside it are wrong on some machines."""
    nodes = documents.decode(document, _MachineInfo).topology
    cores: list[CpuSet] = []
    sockets: dict[int, CpuSet] = defaultdict(int)
    caches: dict[tuple[str, int, int | None], CpuSet] = defaultdict(int)
    for node in nodes:
        for core in node.cores or ():
            cores.append(cpus := _cpus([core]))
            # Before cAdvisor knew of sockets, each of its nodes was one.
            socket = node.node_id if core.socket_id is None else core.socket_id
            sockets[socket] |= cpus
            # An L3 is listed under the node if it covers just that, and else under its cores.
            for cache in filter(_is_l3, node.caches or ()):
                caches["node", node.node_id, cache.id] |= cpus
            for cache in filter(_is_l3, core.uncore_caches or ()):
                caches["socket", socket, cache.id] |= cpus
    l3 = [(id_, cpus) for (_, _, id_), cpus in caches.items()]
    return build(cores, l3, sockets.items(), [_numa(node, len(nodes)) for node in nodes])


def _is_l3(cache: _CadvisorCache) -> bool:
    return cache.level == 3


def _cpus(cores: list[_CadvisorCore]) -> CpuSet:
    return cpuset.of(cpu for core in cores for cpu in core.thread_ids or ())


def _numa(node: _CadvisorNode, count: int) -> NumaNode:
    distances = node.distances or []
    return NumaNode(
        id=node.node_id,
        cpus=_cpus(node.cores or []),
        memory=node.memory,
        hugepages=tuple((each.page_size << 10, each.num_pages) for each in node.hugepages or ()),
        # A longer row has columns for offline nodes, and does not say which.
        distances=tuple(distances) if len(distances) == count else (),
    )
