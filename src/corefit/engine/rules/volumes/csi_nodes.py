"""Columns that follow the CSINodes. They have a log of their own, which other pods never read."""

from collections.abc import Callable, Hashable

from corefit.engine.state.bounded import Log, Memo
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import Column, Ints
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.meta import ApiObject
from corefit.objects.storage import CsiNode

_NO_DRIVERS = CsiNode("")


class CsiNodes:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._log, self._columns = cluster, Log(), Memo(64)
        cluster.on_node.append(lambda info, old: self._log.append(info.row))
        cluster.on_object.append(self._object_changed)

    def of(self, node: str) -> CsiNode:
        return self._cluster.store.peek(CsiNode, node) or _NO_DRIVERS

    def column(self, name: Hashable, read: Callable[[NodeInfo], int]) -> Ints:
        return self._columns.recall(
            name, lambda: Column(self._cluster.infos, self._log, read)
        ).values

    def touch(self, node: str) -> None:
        if info := self._cluster.named.get(node):
            self._log.append(info.row)

    def _object_changed(self, old: ApiObject | None, new: ApiObject | None) -> None:
        if isinstance(changed := old or new, CsiNode):
            self.touch(changed.key)
