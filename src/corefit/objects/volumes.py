"""The volumes of a pod that bear on where it may go."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from msgspec import field

from corefit.objects import quantity
from corefit.objects.meta import Fields, Metadata
from corefit.objects.quantity import Quantity
from corefit.objects.selectors import LabelSelector

AccessMode: TypeAlias = Literal[
    "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"
]
VolumeMode: TypeAlias = Literal["Filesystem", "Block"]

EBS = "ebs.csi.aws.com"
# The in-tree plugins whose disks count against the limit of the CSI driver that replaced them.
_MIGRATED = {
    "kubernetes.io/aws-ebs": EBS,
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


class Disk(NamedTuple):
    """Something that a node has to attach."""

    driver: str
    handle: str


def disk_of(provider: str, handle: str) -> Disk:
    return Disk(_MIGRATED.get(provider, provider), handle)


class _ById(Fields, frozen=True):
    id: str = field(name="volumeID")


class _GceDisk(Fields, frozen=True):
    pd_name: str
    read_only: bool = False


class _AzureDisk(Fields, frozen=True):
    uri: str = field(name="diskURI")


class InTree(Fields, frozen=True, kw_only=True):
    """The sources that a pod and a PersistentVolume spell alike."""

    aws_elastic_block_store: _ById | None = None
    gce_persistent_disk: _GceDisk | None = None
    azure_disk: _AzureDisk | None = None
    cinder: _ById | None = None
    portworx_volume: _ById | None = None

    @property
    def source(self) -> tuple[str, str] | None:
        """Its plugin, and the disk's name there."""
        if ebs := self.aws_elastic_block_store:  # `vol-1`, or `aws://zone/vol-1`
            return "kubernetes.io/aws-ebs", ebs.id.rpartition("/")[2]
        if self.gce_persistent_disk:
            return "kubernetes.io/gce-pd", self.gce_persistent_disk.pd_name
        if self.azure_disk:
            return "kubernetes.io/azure-disk", self.azure_disk.uri
        if self.cinder:
            return "kubernetes.io/cinder", self.cinder.id
        if self.portworx_volume:
            return "kubernetes.io/portworx-volume", self.portworx_volume.id
        return None

    @property
    def disk(self) -> Disk | None:
        return self.source and disk_of(*self.source)


class _Requests(Fields, frozen=True):
    requests: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        quantity.in_milli(self.requests, "requests")


class ClaimSpec(Fields, frozen=True):
    access_modes: tuple[AccessMode, ...] = ()
    resources: _Requests = field(default_factory=_Requests)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"
    volume_name: str = ""


class ClaimTemplate(Fields, frozen=True):
    metadata: Metadata = field(default_factory=Metadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ClaimName(Fields, frozen=True):
    claim_name: str


class _Ephemeral(Fields, frozen=True):
    volume_claim_template: ClaimTemplate


class _Iscsi(Fields, frozen=True):
    iqn: str
    read_only: bool = False


class _Rbd(Fields, frozen=True):
    monitors: tuple[str, ...]
    image: str
    pool: str = "rbd"
    read_only: bool = False


class _OnNode(Fields, frozen=True):
    medium: str = ""


class Volume(InTree, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimName | None = None
    ephemeral: _Ephemeral | None = None
    iscsi: _Iscsi | None = None
    rbd: _Rbd | None = None
    empty_dir: _OnNode | None = None
    host_path: _OnNode | None = None

    @property
    def matters(self) -> bool:
        return self != Volume(name=self.name, empty_dir=self.empty_dir, host_path=self.host_path)

    @property
    def is_local(self) -> bool:
        """Whether it has files that a pod made in this one's place would not find."""
        on_node = self.empty_dir or self.host_path
        return bool(self.ephemeral or (on_node and on_node.medium != "Memory"))

    def claim_key(self, pod_key: str) -> str | None:
        if named := self.persistent_volume_claim:
            return f"{pod_key.partition('/')[0]}/{named.claim_name}"
        return f"{pod_key}-{self.name}" if self.ephemeral else None

    def devices(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        """What two pods of a node may share only to read, and whether this one may write."""
        if self.aws_elastic_block_store:  # never shared
            yield ("ebs", self.aws_elastic_block_store.id), True
        if gce := self.gce_persistent_disk:
            yield ("gce", gce.pd_name), not gce.read_only
        if self.iscsi:
            yield ("iscsi", self.iscsi.iqn), not self.iscsi.read_only
        if rbd := self.rbd:
            for monitor in rbd.monitors:
                yield ("rbd", monitor, rbd.pool, rbd.image), not rbd.read_only
