"""A CSIDriver with `preventPodSchedulingIfMissing` keeps its pods off nodes where it is not yet."""

from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.rule import Filter
from corefit.engine.rules.volumes.csi_nodes import CsiNodes
from corefit.engine.state.columns import Mask, Rows
from corefit.engine.state.node_info import NodeInfo, PodSet


class DriverInstalled(Filter):
    curable = False
    local = False  # CSINodes are kept out of the log that every shape reads.

    def __init__(self, nodes: CsiNodes, driver: str) -> None:
        self._nodes, self._driver = nodes, driver
        self.reason = f"{driver} CSI driver is not installed on the node"
        self.helped_by = [(DriverInstalled, driver)]

    def fails(self, rows: Rows) -> Mask:
        return self._nodes.column((DriverInstalled, self._driver), self._is_missing)[rows] > 0

    def fails_on(self, info: NodeInfo, gone: PodSet) -> bool:
        return self._is_missing(info)

    def explain(self, reason: Reason, info: NodeInfo) -> Reason:
        detail = "its CSINode does not list the driver, which sets preventPodSchedulingIfMissing"
        return reason._replace(objects=(f"CSIDriver {self._driver}",), detail=detail)

    def _is_missing(self, info: NodeInfo) -> bool:
        return not (info.node.made_up or self._driver in self._nodes.of(info.name).drivers)
