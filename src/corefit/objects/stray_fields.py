"""Fields that Kubernetes 1.37 does not have, in those parts of containers and volumes that place.

Within a probe, a variable or a ConfigMap's items nothing can bear on placement, so we do not look.
"""

from collections.abc import Iterator
from types import GenericAlias
from typing import Any, TypeAlias

import msgspec

# The fields of a mapping, or of each mapping in a list, and the layout of those that we look into.
_Layout: TypeAlias = dict[str, "_Layout | None"]


def _layout(names: str, **nested: _Layout) -> _Layout:
    return {**dict.fromkeys(names.split()), **nested}


_RESOURCES = _layout("limits requests claims")
_CONTAINER = _layout(
    """
    args command env envFrom image imagePullPolicy lifecycle livenessProbe name readinessProbe
    resizePolicy restartPolicy securityContext startupProbe stdin stdinOnce terminationMessagePath
    terminationMessagePolicy tty volumeDevices workingDir
    """,
    ports=_layout("containerPort hostIP hostPort name protocol"),
    resources=_RESOURCES,
    restartPolicyRules=_layout("action exitCodes"),
    volumeMounts=_layout(
        """
        bindMountOptions mountPath mountPropagation name readOnly recursiveReadOnly subPath
        subPathExpr
        """
    ),
)
_VOLUME = _layout(
    """
    awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi downwardAPI emptyDir fc
    flexVolume flocker gcePersistentDisk gitRepo glusterfs hostPath image iscsi name nfs
    photonPersistentDisk portworxVolume projected quobyte rbd scaleIO secret storageos vsphereVolume
    """,
    persistentVolumeClaim=_layout("claimName readOnly"),
    ephemeral=_layout("volumeClaimTemplate"),
)
_PARTS = _layout(
    "", containers=_CONTAINER, initContainers=_CONTAINER, resources=_RESOURCES, volumes=_VOLUME
)
_LISTS = ("containers", "initContainers", "volumes", "ports", "restartPolicyRules", "volumeMounts")


def _struct(layout: _Layout, strict: bool) -> Any:
    fields = []
    for name, inner in layout.items():
        kind: Any = msgspec.Raw
        if inner:
            item = _struct(inner, strict=True)
            kind = (GenericAlias(list, item) if name in _LISTS else item) | None
        fields.append((name, kind, None))
    return msgspec.defstruct("Layout", fields, forbid_unknown_fields=strict, gc=False)


# Nearly every pod is sound, and this says so without a walk in Python.
_SOUND = msgspec.json.Decoder(_struct(_PARTS, strict=False))


def stray_fields(spec: bytes) -> list[str]:
    """Their paths within the JSON of a spec, such as `containers[0].accelerators`."""
    try:
        _SOUND.decode(spec)
    except msgspec.ValidationError:
        fields = msgspec.json.Decoder(float_hook=str).decode(spec)
        return [
            path
            for name, layout in _PARTS.items()
            for path in _walk(fields.get(name), layout, name)
        ]
    return []


def _walk(value: object, layout: _Layout | None, path: str) -> Iterator[str]:
    if layout and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, layout, f"{path}[{index}]")
    elif layout and isinstance(value, dict):
        for name, item in value.items():
            if name in layout:
                yield from _walk(item, layout[name], f"{path}.{name}")
            elif item is not None:
                yield f"{path}.{name}"
