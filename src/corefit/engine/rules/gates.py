"""A pod waits until its scheduling gates are removed."""

from collections.abc import Iterator

from corefit.engine.checks import Check, Rule, Veto
from corefit.objects.pod import Pod


class SchedulingGates(Rule):
    name = "SchedulingGates"

    def checks(self, pod: Pod) -> Iterator[Check]:
        if gates := pod.spec.scheduling_gates:
            yield Veto(f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]")
