"""Leases. A node's agent renews one, so that an idle agent can be told from a dead one."""

from typing import ClassVar

from corefit.objects.meta import Fields, Namespaced

AGENT_LABEL = "app.kubernetes.io/name", "corefit-agent"


class _LeaseTerms(Fields, frozen=True):
    holder_identity: str = ""  # For an agent, this is its node.
    lease_duration_seconds: int = 0
    renew_time: str | None = None


class Lease(Namespaced, frozen=True):
    kind: ClassVar[str] = "Lease"
    spec: _LeaseTerms = _LeaseTerms()

    @property
    def is_an_agents(self) -> bool:
        return AGENT_LABEL in self.metadata.labels.items()
