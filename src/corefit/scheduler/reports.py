"""Each node's ledger: its last report, with the pods that the report lacks replayed onto it."""

import logging
import zlib
from collections.abc import Container
from dataclasses import replace

from corefit.allocator.ledger import Ledger
from corefit.engine.core import Engine
from corefit.engine.host import ABSENT, Host
from corefit.errors import InputError
from corefit.nrt.read import ledger_of

FIRST_REPORT_WAIT = 30
AWAITED = "node(s) were new, and had not yet reported their topology"
_UNVOUCHED = "no agent is renewing the node's Lease, so its report may be out of date"

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, engine: Engine) -> None:
        self.awaited: dict[str, float] = {}  # new nodes, and until when pinned pods wait for them
        self._engine = engine
        self._documents: dict[str, bytes] = {}  # compressed: most of each is its fields' names
        self._alive_until: dict[str, float] = {}
        self._outdated: set[str] = set()

    def put(self, node: str, document: bytes | None) -> None:
        if document is None:
            self._documents.pop(node, None)
        else:
            self._documents[node] = zlib.compress(document, 1)
            self.awaited.pop(node, None)
        self._outdated.add(node)

    def read_again(self, node: str) -> None:
        if node in self._documents:
            self._outdated.add(node)

    def expect(self, node: str, now: float) -> None:
        if node not in self._documents:
            self.awaited[node] = now + FIRST_REPORT_WAIT

    def vouch(self, node: str, until: float) -> None:
        """The node's agent has been seen to renew its Lease."""
        if node not in self._alive_until:
            self.read_again(node)
        self._alive_until[node] = until

    def expire(self, now: float) -> bool:
        """Says whether a node is no longer waited for."""
        for node in [node for node, until in self._alive_until.items() if until <= now]:
            del self._alive_until[node]
            self.read_again(node)
        waited = len(self.awaited)
        self.awaited = {node: until for node, until in self.awaited.items() if until > now}
        return len(self.awaited) < waited

    def refresh(self, nominees: Container[str]) -> list[str]:
        """Bring the engine's ledgers up to date. Returns the nodes whose settings changed."""
        changed = []
        while self._outdated:
            host = self._engine.cluster.named.get(self._outdated.pop())
            if host and host.node is not ABSENT:
                old = _settings(host.ledger)
                try:
                    self._engine.set_ledger(host.name, self._read(host, nominees), reported=True)
                except Exception as error:  # one node's report must not stop every replica
                    trace = not isinstance(error, InputError)
                    log.warning("%s's report is ignored: %s", host.name, error, exc_info=trace)
                    self._engine.set_ledger(host.name, None)
                if _settings(host.ledger) != old:
                    changed.append(host.name)
        return changed

    def _read(self, host: Host, nominees: Container[str]) -> Ledger | None:
        if host.name not in self._documents:
            return None
        pods = [pod for key, pod in host.pods.items() if key not in nominees]
        document = zlib.decompress(self._documents[host.name])
        ledger = ledger_of(document, pods, host.node.kubelet_version)
        if ledger and host.name not in self._alive_until:
            return replace(ledger, assumptions=(*ledger.assumptions, _UNVOUCHED))
        return ledger


def _settings(ledger: Ledger | None) -> object:
    return ledger and (ledger.policy.machine, ledger.policy.settings)
