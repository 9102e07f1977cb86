"""The volumes of a pod that bear on where it may go."""

from typing import Any

from corefit.objects.meta import Fields


class ClaimName(Fields, frozen=True):
    claim_name: str


class Volume(Fields, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimName | None = None
    ephemeral: dict[str, Any] | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    azure_file: dict[str, Any] | None = None
    cinder: dict[str, Any] | None = None
    iscsi: dict[str, Any] | None = None
    portworx_volume: dict[str, Any] | None = None
    rbd: dict[str, Any] | None = None
    vsphere_volume: dict[str, Any] | None = None
    image: dict[str, Any] | None = None

    @property
    def matters(self) -> bool:
        return self != Volume(self.name)
