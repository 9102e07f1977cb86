"""The cluster as the engine knows it. Every change to it passes through here."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from corefit.allocator.ledger import Ledger
from corefit.engine.bounded import Log
from corefit.engine.census import Census, Domains
from corefit.engine.columns import Columns
from corefit.engine.facts import NODES, ROOM, TAKEN, Facts
from corefit.engine.host import ABSENT, Host
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod


class Cluster:
    def __init__(self) -> None:
        self.hosts: list[Host] = []  # by row
        self.named: dict[str, Host] = {}
        self.located: dict[str, Host] = {}  # where each pod is, by its key
        self.log = Log()
        self.columns = Columns(self.hosts, self.log)
        self.facts = Facts()
        self.census = Census(self.located)
        # Rules that keep an index of their own ask to be told.
        self.on_pod: list[Callable[[Pod, Host, int], None]] = []  # +1 it came, -1 it went
        self.on_node: list[Callable[[Host, Node], None]] = []  # with the Node that it was
        self.on_object: list[Callable[[ApiObject | None, ApiObject | None], None]] = []  # old, new
        self._vacant: list[int] = []

    def host(self, name: str) -> Host:
        if name not in self.named:
            row = self._vacant.pop() if self._vacant else len(self.hosts)
            self.named[name] = host = Host(row, name)
            self.hosts[row : row + 1] = [host]
            self._node_changed(host, helpful=False)
        return self.named[name]

    def set_node(self, name: str, node: Node) -> None:
        """`ABSENT` deletes it. Its pods stay counted until they are deleted too."""
        host = self.host(name)
        old, host.node = host.node, node
        if node != old:
            helpful = old is ABSENT or replace(node, images=()) != replace(old, images=())
            self._node_changed(host, helpful)
            for tell in self.on_node:
                tell(host, old)
        self._vacate_if_unused(host)

    def set_object(self, kind: str, key: str, new: ApiObject | None) -> None:
        if (old := self.facts.store(kind, key, new)) != new:
            for tell in self.on_object:
                tell(old, new)

    def set_ledger(self, host: Host, ledger: Ledger | None) -> None:
        host.ledger = ledger
        self.log.append(host.row)

    def add_pod(self, pod: Pod, host: Host) -> None:
        self.located[pod.key] = host
        if host.ledger and host.ledger.held.get(pod.key):
            self.facts.news.add(TAKEN)
        self._count(pod, host, +1)

    def replace_pod(self, pod: Pod) -> None:
        """A new version of a pod that stays where it is, and keeps its CPUs."""
        host = self.located[pod.key]
        old = host.pods[pod.key]
        if (pod.spec, pod.labels, pod.terminating) == (old.spec, old.labels, old.terminating):
            host.pods[pod.key] = pod
            if pod.started != old.started:  # which only the choice of victims looks at
                self.log.append(host.row)
            return
        self._count(old, host, -1)
        self._count(pod, host, +1)
        if pod.spec.requests != old.spec.requests:
            self.facts.news.add(ROOM)

    def remove_pod(self, key: str) -> None:
        if host := self.located.pop(key, None):
            self._count(host.pods[key], host, -1)
            host.ledger = host.ledger and host.ledger.release(key)
            self.facts.news.add(ROOM)
            self._vacate_if_unused(host)

    def domains(self, key: str) -> Domains:
        def compute() -> Domains:
            label = self.columns.label(key)
            return Domains(label.values.copy(), len(label.codes))

        return self.columns.derived(("domains", key), compute)

    def each_alone(self) -> Domains:
        size = len(self.hosts) + 1
        return self.columns.derived("each alone", lambda: Domains(np.arange(1, size), size))

    def _count(self, pod: Pod, host: Host, sign: int) -> None:
        host.count(pod, sign)
        self.log.append(host.row)
        self.facts.news.update(self.census.count(pod, host.row, sign))
        for tell in self.on_pod:
            tell(pod, host, sign)

    def _node_changed(self, host: Host, helpful: bool) -> None:
        self.log.append(host.row)
        self.columns.node_changed(host.row)
        self.facts.change(NODES, helpful=helpful)

    def _vacate_if_unused(self, host: Host) -> None:
        if host.node is ABSENT and not host.pods:
            del self.named[host.name]
            self._vacant.append(host.row)
            self.set_ledger(host, None)
