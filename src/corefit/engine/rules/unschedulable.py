"""A cordoned node takes only pods that tolerate that."""

from collections.abc import Iterator

from corefit.engine.checks import Check, Fixed, Rule
from corefit.objects.constraints import Taint, untolerated
from corefit.objects.pod import Pod

_CORDON = [Taint("node.kubernetes.io/unschedulable", "NoSchedule")]


class NodeUnschedulable(Rule):
    name = "NodeUnschedulable"

    def checks(self, pod: Pod) -> Iterator[Check]:
        cordoned = self.columns.derived(self.name, self._cordoned)
        if cordoned and untolerated(_CORDON, pod.spec.tolerations):
            yield cordoned

    def _cordoned(self) -> Fixed | None:
        cordoned = self.columns.of_nodes("cordon", lambda h: h.node.unschedulable or None).values
        return Fixed(cordoned > 0, "node(s) were unschedulable") if cordoned.any() else None
