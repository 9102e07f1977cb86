"""The cluster as the engine knows it.

Every change passes through one of the four `set_` methods. Each tells those who keep an index and,
within a transaction, notes how to undo itself. So an index needs no undoing of its own.
"""

from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np
from msgspec.structs import replace

from corefit.allocator.ledger import Ledger
from corefit.engine.state.bounded import Log
from corefit.engine.state.columns import Columns
from corefit.engine.state.node_info import ABSENT, NO_ORIGIN, NodeInfo, Origin
from corefit.engine.state.pod_counts import Domains, PodIndex
from corefit.engine.state.store import NODES, ROOM, TAKEN, Store
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod


class Cluster:
    def __init__(self) -> None:
        self.infos: list[NodeInfo] = []  # by row
        self.named: dict[str, NodeInfo] = {}
        self.located: dict[str, NodeInfo] = {}  # by the key of each pod on it
        self.log = Log()
        self.store = Store()
        self.columns = Columns(self.infos, self.log, self.store)
        self.pod_index = PodIndex(self.located)
        self.has_had_ledgers = False
        self.journal: list[Callable[[], object]] | None = None
        # These are told of each change. They may update an index, but not the cluster.
        self.on_pod: list[Callable[[Pod, NodeInfo, int], None]] = []  # +1 it came, -1 it went
        self.on_node: list[Callable[[NodeInfo, Node], None]] = []  # with the Node that it was
        self.on_object: list[Callable[[ApiObject | None, ApiObject | None], None]] = []  # old, new
        self._vacant: list[int] = []

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.columns.present))

    def info(self, name: str) -> NodeInfo:
        if name not in self.named:
            row = self._vacant.pop() if self._vacant else len(self.infos)
            self.named[name] = info = NodeInfo(row, name)
            self.infos[row : row + 1] = [info]
            self.log.append(row)
            self.columns.node_changed(row, ABSENT, ABSENT)
        return self.named[name]

    def set_node(self, name: str, node: Node) -> None:
        """`ABSENT` deletes it. Its pods stay counted until they are deleted too."""
        info = self.info(name)
        old, info.node = info.node, node
        if node != old:
            self.on_undo(self.set_node, name, old)
            self.columns.node_changed(info.row, old, node)
            if replace(node, images=()) != replace(old, images=()):
                info.disturbances += 1
                self.log.append(info.row)
                self.store.news.add(NODES)
            for tell in self.on_node:
                tell(info, old)
        self._vacate_if_unused(info)

    def set_object(self, kind: str, key: str, new: ApiObject | None) -> None:
        if (old := self.store.swap(kind, key, new)) != new:
            self.on_undo(self.set_object, kind, key, old)
            for tell in self.on_object:
                tell(old, new)

    def set_ledger(self, name: str, ledger: Ledger | None, origin: Origin | None = None) -> None:
        info = self.info(name)
        self.on_undo(self.set_ledger, name, info.ledger, info.origin)
        if ledger != info.ledger:
            self.log.append(info.row)
            self.store.news.add(ROOM)
            self.has_had_ledgers = True
        if (ledger and ledger.assumptions) != (info.ledger and info.ledger.assumptions):
            info.disturbances += 1  # Its topology is known more surely, or less.
        info.ledger, info.origin = ledger, origin or info.origin

    def set_pod(self, name: str, key: str, new: Pod | None, ledger: Ledger | None) -> None:
        """A pod comes to a node, changes there or, with None, leaves. The ledger is the result."""
        info = self.info(name)
        old = info.pods.get(key)
        if self.journal is not None:
            if old:  # The order of a node's pods is the order in which they are replayed.
                self.on_undo(self._reorder, name, list(info.pods))
            self.on_undo(self.set_pod, name, key, old, info.ledger)
        if ledger is not info.ledger and ledger and ledger.held.get(key):
            self.store.news.add(TAKEN)
        if old and not (new and new.spec is old.spec):
            self.store.news.add(ROOM)
        info.ledger = ledger
        if old and new and _counts_alike(old, new):
            info.pods[key] = new
            if new.started != old.started:  # Only the choice of victims looks at this.
                self.log.append(info.row)
            return
        if new:
            self.located[key] = info
        else:
            del self.located[key]
        self.log.append(info.row)
        order = list(info.pods) if old and new else None
        if old:
            self._count(old, info, -1)
        if new:
            self._count(new, info, +1)
        else:
            self._vacate_if_unused(info)
        if order:
            self._reorder(name, order)

    def on_undo(self, undo: Callable[..., object], *arguments: object) -> None:
        if self.journal is not None:
            self.journal.append(partial(undo, *arguments))

    def domains(self, key: str) -> Domains:
        def compute() -> Domains:
            label = self.columns.label(key)
            return Domains(label.values.copy(), len(label.codes))

        return self.columns.derived(("domains", key), compute)

    def each_alone(self) -> Domains:
        size = len(self.infos) + 1
        return self.columns.derived("each alone", lambda: Domains(np.arange(1, size), size))

    def _count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        info.count(pod, sign)
        self.store.news.update(self.pod_index.count(pod, info.row, sign))
        for tell in self.on_pod:
            tell(pod, info, sign)

    def _reorder(self, name: str, keys: list[str]) -> None:
        info = self.named[name]
        info.pods = {key: info.pods[key] for key in keys}

    def _vacate_if_unused(self, info: NodeInfo) -> None:
        if info.node is ABSENT and not info.pods:
            self.set_ledger(info.name, None, NO_ORIGIN)
            del self.named[info.name]
            self._vacant.append(info.row)


def _counts_alike(old: Pod, new: Pod) -> bool:
    return new.spec is old.spec and (new.labels, new.terminating) == (old.labels, old.terminating)


class Transaction:
    """On leaving a `with` block, all that the engine was told in it is undone, unless it is kept.

    Transactions nest: what an inner one keeps, the outer one may still drop.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._kept = cluster, False

    def keep(self) -> None:
        self._kept = True

    def __enter__(self) -> Self:
        cluster = self._cluster
        self._outer, cluster.journal = cluster.journal, []
        self._news, cluster.store.news = cluster.store.news, set()
        return self

    def __exit__(self, fault: type | None, *_: BaseException | TracebackType | None) -> None:
        cluster = self._cluster
        journal, cluster.journal = cluster.journal or [], None
        if fault or not self._kept:
            while journal:
                journal.pop()()
        else:
            self._news |= cluster.store.news  # Only now has anything really come or gone.
            if self._outer is not None:
                self._outer += journal
        cluster.journal, cluster.store.news = self._outer, self._news
