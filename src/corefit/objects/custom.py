"""Objects of kinds that Kubernetes itself does not define, such as an operator's."""

from typing import Any, ClassVar

import msgspec
from msgspec import Raw

from corefit import documents
from corefit.objects.meta import Metadata

# These can hold a pod's template, or text that looks like one, and yet never run it.
_INERT_KINDS = (
    "ConfigMap",
    "Secret",
    "PodTemplate",
    "ControllerRevision",
    "Event",
    "Endpoints",
    "Config",
    "ServiceAccount",
)
# Other projects, such as Spark's operator, have groups under k8s.io too.
_OF_KUBERNETES = """
    admissionregistration apiextensions apiregistration apiserver authentication authorization
    certificates config coordination discovery events metrics networking node resource scheduling
    storage
"""
_INERT_GROUPS = (
    *(f".{each}.k8s.io" for each in _OF_KUBERNETES.split()),
    ".kyverno.io",
    ".gatekeeper.sh",
    ".kueue.x-k8s.io",
    ".scheduling.x-k8s.io",
    ".scheduling.volcano.sh",
)


class CustomObject(msgspec.Struct, frozen=True):
    """It is kept whole, since only its operator's description says which fields matter."""

    kind: ClassVar[str] = "CustomObject"
    group: str
    type: str  # the `kind` that it was written with
    metadata: Metadata  # without labels and annotations, which are in the body
    body: dict[str, Any]

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def name(self) -> str:
        return self.metadata.stem

    @property
    def key(self) -> str:
        return f"{self.type}.{self.group} {self.namespace}/{self.name}"


def is_inert(kind: str, group: str) -> bool:
    return f".{group}".endswith(_INERT_GROUPS) or (kind in _INERT_KINDS and "." not in group)


def read_custom(kind: str, group: str, document: bytes | Raw) -> CustomObject:
    body = documents.decode(document, dict[str, Any])
    # Most such objects have no bearing, so a slip in their labels must not stop a plan.
    given: dict[str, Any] = (body.get("metadata") or {}) | {"labels": {}, "annotations": {}}
    metadata = documents.decode(msgspec.json.encode(given), Metadata, field="metadata")
    return CustomObject(group, kind, metadata, body)
