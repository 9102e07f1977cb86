"""Taints keep out, or put off, the pods that do not tolerate them."""

from collections.abc import Iterator

from corefit.engine.checks import MAX_SCORE, Check, Even, Fixed, Rule, ShareOfBest
from corefit.engine.columns import Columns, Ints
from corefit.objects.constraints import Toleration, untolerated
from corefit.objects.pod import Pod

BARRING = ("NoSchedule", "NoExecute")
UNTOLERATED = "node(s) had untolerated taint(s)"


class TaintToleration(Rule):
    name = "TaintToleration"
    weight = 3
    preference = True

    def checks(self, pod: Pod) -> Iterator[Check]:
        tolerations = pod.spec.tolerations
        yield from self.columns.derived((self.name, tolerations), lambda: self._for(tolerations))

    def _for(self, tolerations: tuple[Toleration, ...]) -> list[Check]:
        hard = count_untolerated(self.columns, tolerations, BARRING)
        soft = count_untolerated(self.columns, tolerations, ("PreferNoSchedule",))
        score = ShareOfBest(soft, reverse=True) if soft.any() else Even(MAX_SCORE)
        barred = Fixed(hard > 0, UNTOLERATED)
        return [barred, score] if hard.any() else [score]


def count_untolerated(
    columns: Columns, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> Ints:
    taints = columns.of_nodes("taints", lambda host: host.node.taints or None)
    return taints.map(lambda own: len(untolerated(own or (), tolerations, effects)))
