"""`corefit.dev/require` can be kept only where the topology is known. The policy does the rest."""

from collections.abc import Iterator

from corefit.engine.checks import Check, Filter, Rule
from corefit.engine.columns import Columns, Mask, Rows
from corefit.engine.host import Host, Load
from corefit.objects.pod import REQUIRE, Pod


class Require(Rule):
    name = "Require"

    def checks(self, pod: Pod) -> Iterator[Check]:
        if pod.spec.require:
            yield _Known(self.columns, self.profile.require_exact)


class _Known(Filter):
    curable = False

    def __init__(self, columns: Columns, exactly: bool) -> None:
        self._exactly = exactly
        self._unknown = columns.of_hosts(("unknown", exactly), lambda h: _unknown(h, exactly))
        known = "exactly known" if exactly else "known"
        self.reason = f"node(s) had no {known} topology, which {REQUIRE} needs"

    def fails(self, rows: Rows) -> Mask:
        return self._unknown.values[rows] > 0

    def fails_on(self, host: Host, gone: Load) -> bool:
        return _unknown(host, self._exactly)


def _unknown(host: Host, exactly: bool) -> bool:
    return host.ledger is None or (exactly and bool(host.ledger.assumptions))
