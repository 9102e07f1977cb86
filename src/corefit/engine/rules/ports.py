"""Two pods cannot listen on the same port of a node."""

from collections.abc import Iterator

from corefit.engine.checks import Check, Filter, Rule
from corefit.engine.columns import Columns, Mask, Rows
from corefit.engine.host import NOBODY, Host, Load
from corefit.objects.pod import Pod
from corefit.objects.spec import ANY_ADDRESS, HostPort


class NodePorts(Rule):
    name = "NodePorts"

    def checks(self, pod: Pod) -> Iterator[Check]:
        if pod.spec.host_ports:
            yield _PortsFree(self.columns, pod.spec.host_ports)


class _PortsFree(Filter):
    reason = "node(s) didn't have free ports for the requested pod ports"

    def __init__(self, columns: Columns, wanted: tuple[HostPort, ...]) -> None:
        self._wanted = wanted
        self._taken = columns.of_hosts(wanted, lambda host: _taken(wanted, host, NOBODY))

    def fails(self, rows: Rows) -> Mask:
        return self._taken.values[rows] > 0

    def fails_on(self, host: Host, gone: Load) -> bool:
        return _taken(self._wanted, host, gone)


def _taken(wanted: tuple[HostPort, ...], host: Host, gone: Load) -> bool:
    return any(
        ours[:2] == theirs[:2]
        and (ours.address == theirs.address or ANY_ADDRESS in (ours.address, theirs.address))
        for pod in host.pods.values()
        for theirs in pod.spec.host_ports
        if pod.key not in gone.pods
        for ours in wanted
    )
