"""Volumes, claims and what CSI drivers report, each cut down to what bears on placement."""

from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Raw, field

from corefit import documents
from corefit.objects import quantity
from corefit.objects.meta import Fields, Global, Namespaced
from corefit.objects.quantity import Quantity
from corefit.objects.selectors import LabelSelector, NodeSelector, Requirement, Selector, matches
from corefit.objects.volumes import AccessMode, ClaimSpec, ClaimTemplate, Disk, InTree, VolumeMode

# A volume can be reached from the nodes whose labels match any one of these.
Reach: TypeAlias = tuple[Selector, ...]
EVERYWHERE: Reach = ((),)

_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS = [f"storageclass.{b}kubernetes.io/is-default-class" for b in ("", "beta.")]
_LARGEST = (1 << 63) - 1


def _bytes(size: Quantity, place: str) -> int:
    return min(_LARGEST, -(-quantity.in_milli({"storage": size}, place)["storage"] // 1000))


class PersistentVolume(msgspec.Struct, frozen=True, gc=False):
    kind: ClassVar[str] = "PersistentVolume"
    key: str
    storage_class: str
    size: int
    reach: Reach
    disk: Disk | None = None
    plugin: str = ""  # the in-tree one that the disk was asked of, if any
    labels: dict[str, str] = {}
    access_modes: frozenset[AccessMode] = frozenset()
    mode: VolumeMode = "Filesystem"
    attributes_class: str = ""
    claim: str = ""  # the key of the claim that it is bound to, or kept for
    claim_uid: str = ""
    free: bool = False  # whether any claim may have it
    terminating: bool = False


class ClaimTerms(NamedTuple):
    """What a claim asks of a volume, its class and size aside."""

    mode: VolumeMode
    attributes_class: str
    access_modes: frozenset[AccessMode] = frozenset()
    selector: Selector = ()

    def met_by(self, volume: PersistentVolume) -> bool:
        return (
            (self.mode, self.attributes_class) == (volume.mode, volume.attributes_class)
            and self.access_modes <= volume.access_modes
            and matches(self.selector, volume.labels)
        )


class PersistentVolumeClaim(msgspec.Struct, frozen=True, gc=False):
    kind: ClassVar[str] = "PersistentVolumeClaim"
    key: str
    storage_class: str | None  # It is None until the claim is given the default class.
    size: int
    terms: ClaimTerms
    volume: str = ""
    bound: bool = False
    node: str = ""  # where its volume is being provisioned
    uid: str = ""  # none until the API server has seen it
    owner: str | None = None  # its controller's uid
    lost: bool = False
    terminating: bool = False
    # The simulated controller tells here what it assumed in binding it, or why it could not.
    remark: str = ""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    def is_awaited_by(self, volume: PersistentVolume) -> bool:
        """A volume that is kept for a claim need match neither its selector nor its access."""
        return (
            volume.claim == self.key
            and volume.claim_uid in ("", self.uid)
            and volume.size >= self.size
            and not volume.terminating
            and ClaimTerms(self.terms.mode, self.terms.attributes_class).met_by(volume)
        )


class StorageClass(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "StorageClass"
    key: str
    provisioner: str
    delayed: bool  # whether its claims wait for a pod before they are bound
    reach: Reach
    default: bool
    created: str

    @property
    def provisions(self) -> bool:
        return self.provisioner != "kubernetes.io/no-provisioner"


class StorageCapacity(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "CSIStorageCapacity"
    key: str
    storage_class: str
    size: int  # of the largest volume that can be made
    reach: Reach


class CsiDriver(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "CSIDriver"
    key: str
    reports_capacity: bool
    required: bool = False  # Its pods may go only to nodes where it is installed.


class CsiNode(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "CSINode"
    key: str
    limits: dict[str, int] = {}  # how many disks it can attach, by driver
    migrated: frozenset[str] = frozenset()  # the in-tree plugins that CSI drivers serve here
    drivers: frozenset[str] = frozenset()


class Attachment(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "VolumeAttachment"
    key: str
    node: str
    driver: str
    volume: str


class _StorageStatus(Fields, frozen=True):
    phase: str = ""


class _ClaimRef(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Csi(Fields, frozen=True):
    driver: str
    volume_handle: str


class _VolumeAffinity(Fields, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(InTree, frozen=True):
    access_modes: frozenset[AccessMode] = frozenset()
    capacity: dict[str, Quantity] = {}
    claim_ref: _ClaimRef | None = None
    csi: _Csi | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"


class VolumeFields(Global, frozen=True):
    spec: _VolumeSpec
    status: _StorageStatus = _StorageStatus()


def read_volume(document: bytes | Raw) -> PersistentVolume:
    given = documents.decode(document, VolumeFields)
    metadata, spec, ref = given.metadata, given.spec, given.spec.claim_ref
    reach, terminating = EVERYWHERE, bool(metadata.deletion_timestamp)
    if required := spec.node_affinity.required:
        # Kubernetes matches a volume against a node's labels alone, and skips `matchFields`.
        terms = required.node_selector_terms
        reach = tuple(t.match_expressions for t in terms if t.match_expressions or t.match_fields)
    return PersistentVolume(
        given.key,
        metadata.annotations.get(_OLD_CLASS, spec.storage_class_name),
        _bytes(spec.capacity.get("storage", 0), "spec.capacity"),
        reach,
        Disk(spec.csi.driver, spec.csi.volume_handle) if spec.csi else spec.disk,
        spec.source[0] if spec.source else "",
        metadata.labels,
        spec.access_modes,
        spec.volume_mode,
        spec.volume_attributes_class_name,
        f"{ref.namespace}/{ref.name}" if ref else "",
        ref.uid if ref else "",
        # A manifest has no phase, and its volume will be available once it is created.
        not (ref or terminating) and given.status.phase in ("Available", ""),
        terminating,
    )


class ClaimFields(Namespaced, frozen=True):
    spec: ClaimSpec
    status: _StorageStatus = _StorageStatus()


def claim_from(template: ClaimTemplate, key: str) -> PersistentVolumeClaim:
    spec = template.spec
    selector = spec.selector.requirements if spec.selector else ()
    modes = frozenset(spec.access_modes)
    return PersistentVolumeClaim(
        key,
        template.metadata.annotations.get(_OLD_CLASS, spec.storage_class_name),
        _bytes(spec.resources.requests.get("storage", 0), "spec.resources.requests"),
        ClaimTerms(spec.volume_mode, spec.volume_attributes_class_name, modes, selector),
        spec.volume_name,
    )


def read_claim(document: bytes | Raw) -> PersistentVolumeClaim:
    given = documents.decode(document, ClaimFields)
    metadata, notes = given.metadata, given.metadata.annotations
    return msgspec.structs.replace(
        claim_from(ClaimTemplate(metadata, given.spec), given.key),
        bound=bool(given.spec.volume_name) and "pv.kubernetes.io/bind-completed" in notes,
        node=notes.get("volume.kubernetes.io/selected-node", ""),
        uid=metadata.uid,
        owner=metadata.controller.uid if metadata.controller else None,
        lost=given.status.phase == "Lost",
        terminating=bool(metadata.deletion_timestamp),
    )


class _TopologyValues(Fields, frozen=True):
    key: str
    values: tuple[str, ...]


class _TopologyTerm(Fields, frozen=True):
    match_label_expressions: tuple[_TopologyValues, ...] = ()


class ClassFields(Global, frozen=True):
    provisioner: str
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()


def read_class(document: bytes | Raw) -> StorageClass:
    given = documents.decode(document, ClassFields)
    terms = [each.match_label_expressions for each in given.allowed_topologies]
    reach = tuple(tuple(Requirement(e.key, "In", e.values) for e in term) for term in terms if term)
    return StorageClass(
        given.key,
        given.provisioner,
        given.volume_binding_mode == "WaitForFirstConsumer",
        reach if terms else EVERYWHERE,
        "true" in map(given.metadata.annotations.get, _DEFAULT_CLASS),
        given.metadata.creation_timestamp or "",
    )


class CapacityFields(Namespaced, frozen=True):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def read_capacity(document: bytes | Raw) -> StorageCapacity:
    given = documents.decode(document, CapacityFields)
    size = given.capacity if given.maximum_volume_size is None else given.maximum_volume_size
    reach = (given.node_topology.requirements,) if given.node_topology else ()
    return StorageCapacity(
        given.key, given.storage_class_name, _bytes(size or 0, "capacity"), reach
    )


class _DriverSpec(Fields, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class DriverFields(Global, frozen=True):
    spec: _DriverSpec = _DriverSpec()


def read_driver(document: bytes | Raw) -> CsiDriver:
    given = documents.decode(document, DriverFields)
    return CsiDriver(
        given.key, given.spec.storage_capacity, given.spec.prevent_pod_scheduling_if_missing
    )


class _Allocatable(Fields, frozen=True):
    count: Annotated[int, Meta(ge=0, lt=1 << 31)] | None = None


class _NodeDriver(Fields, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Fields, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None  # The API server writes null if there is none.


class CsiNodeFields(Global, frozen=True):
    spec: _CsiNodeSpec = _CsiNodeSpec()


def read_csi_node(document: bytes | Raw) -> CsiNode:
    given = documents.decode(document, CsiNodeFields)
    counts = {each.name: each.allocatable.count for each in given.spec.drivers or ()}
    plugins = given.metadata.annotations.get("storage.alpha.kubernetes.io/migrated-plugins", "")
    limits = {driver: count for driver, count in counts.items() if count is not None}
    return CsiNode(
        given.key, limits, frozenset(filter(None, plugins.split(","))), frozenset(counts)
    )


class _AttachmentSource(Fields, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields, frozen=True):
    attacher: str
    node_name: str
    source: _AttachmentSource = field(default_factory=_AttachmentSource)


class AttachmentFields(Global, frozen=True):
    spec: _AttachmentSpec


def read_attachment(document: bytes | Raw) -> Attachment:
    given = documents.decode(document, AttachmentFields)
    spec = given.spec
    return Attachment(given.key, spec.node_name, spec.attacher, spec.source.persistent_volume_name)
