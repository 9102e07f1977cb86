"""Columns that follow the CSINodes. They have a log of their own, which other pods never read."""

from collections.abc import Callable, Hashable

from corefit.engine.bounded import Log, Memo
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Column, Ints
from corefit.engine.host import Host
from corefit.objects.meta import ApiObject
from corefit.objects.storage import CsiNode

_NO_DRIVERS = CsiNode("")


class CsiNodes:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._log, self._columns = cluster, Log(), Memo(64)
        cluster.on_node.append(lambda host, old: self._log.append(host.row))
        cluster.on_object.append(self._object_changed)

    def of(self, node: str) -> CsiNode:
        return self._cluster.facts.peek(CsiNode, node) or _NO_DRIVERS

    def column(self, name: Hashable, read: Callable[[Host], int]) -> Ints:
        return self._columns.recall(
            name, lambda: Column(self._cluster.hosts, self._log, read)
        ).values

    def touch(self, node: str) -> None:
        if host := self._cluster.named.get(node):
            self._log.append(host.row)

    def _object_changed(self, old: ApiObject | None, new: ApiObject | None) -> None:
        if isinstance(changed := old or new, CsiNode):
            self.touch(changed.key)
