"""A NodeResourceTopology as it is on the wire, in any of its API versions."""

from corefit.objects.meta import Fields
from corefit.objects.quantity import Quantity

API_VERSION = "topology.node.k8s.io/v1alpha2"
KIND = "NodeResourceTopology"

# The object's attributes.
POLICY, SCOPE = "topologyManagerPolicy", "topologyManagerScope"
MAX_NUMA_NODES = "topologyManagerMaxNUMANodes"
FINGERPRINT, FINGERPRINT_METHOD = "nodeTopologyPodsFingerprint", "nodeTopologyPodsFingerprintMethod"

# Types of zone. Schedulers read only the first; the rest are nri-plugins' words.
NODE = "Node"
ROOT, SOCKET, DIE, NUMA, L3 = "virtual node", "socket", "die", "numa node", "L3 cache"

# A zone's attributes.
MEMORY_SET = "memory set"
SHARED, RESERVED, ISOLATED = "shared cpuset", "reserved cpuset", "isolated cpuset"


class AttributeInfo(Fields, frozen=True):
    name: str
    value: str | int  # People leave the quotes off numbers.


class CostInfo(Fields, frozen=True):
    name: str
    value: int


class ResourceInfo(Fields, frozen=True):
    name: str
    capacity: Quantity
    allocatable: Quantity
    available: Quantity


class Zone(Fields, frozen=True):
    name: str
    type: str
    parent: str = ""
    costs: tuple[CostInfo, ...] = ()
    attributes: tuple[AttributeInfo, ...] = ()
    resources: tuple[ResourceInfo, ...] = ()


class ReportMetadata(Fields, frozen=True):
    annotations: dict[str, str] = {}


class Head(Fields, frozen=True):
    """All that need be decoded of an object that we wrote."""

    attributes: tuple[AttributeInfo, ...] = ()


class Whole(Head, frozen=True):
    metadata: ReportMetadata = ReportMetadata()
    topology_policies: tuple[str, ...] = ()
    zones: tuple[Zone, ...] = ()


def by_name(attributes: tuple[AttributeInfo, ...]) -> dict[str, str]:
    return {each.name: str(each.value) for each in attributes}
