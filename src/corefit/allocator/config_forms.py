"""The forms that a KubeletConfiguration comes in, merged into one set of fields."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from corefit import documents
from corefit.errors import InputError, within

Fields: TypeAlias = dict[str, Any]

_KIND = "KubeletConfiguration"
_DEFAULT_EVICTION = {"memory.available": "100Mi"}
_TEXT_FLAGS = {
    "--cpu-manager-policy": "cpuManagerPolicy",
    "--memory-manager-policy": "memoryManagerPolicy",
    "--reserved-cpus": "reservedSystemCPUs",
    "--topology-manager-policy": "topologyManagerPolicy",
    "--topology-manager-scope": "topologyManagerScope",
}
_NUMBER_FLAGS = {"--max-pods": "maxPods", "--pods-per-core": "podsPerCore"}
_MAP_FLAGS = {
    "--cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "--eviction-hard": "evictionHard",
    "--feature-gates": "featureGates",
    "--kube-reserved": "kubeReserved",
    "--system-reserved": "systemReserved",
    "--topology-manager-policy-options": "topologyManagerPolicyOptions",
}
_FIELDS = {*_TEXT_FLAGS.values(), *_NUMBER_FLAGS.values(), *_MAP_FLAGS.values()}


def merged(texts: Sequence[bytes | msgspec.Raw], flags: Sequence[str]) -> Fields:
    """The file with its defaults, patched by each drop-in in turn, and then by the flags."""
    found = [fields for text in texts for fields in _configurations(bytes(text))]
    if texts and not found:
        raise InputError(f"found no {_KIND}")
    fields, *drop_ins = found or [{}]
    if fields.get("evictionHard") is None or fields.get("mergeDefaultEvictionSettings"):
        fields["evictionHard"] = _patched(_DEFAULT_EVICTION, fields.get("evictionHard") or {})
    for drop_in in drop_ins:
        fields = _patched(fields, drop_in)
    overrides = _from_flags(flags)
    gates = {"featureGates": overrides.pop("featureGates")} if "featureGates" in overrides else {}
    result: Fields = _patched({}, _patched(fields, gates) | overrides)
    return result


def _configurations(text: bytes) -> Iterator[Fields]:
    for document in documents.split(text):
        yield from _unwrapped(documents.decode(document, dict[str, Any]))


def _unwrapped(document: Any) -> Iterator[Fields]:
    """Other kinds are skipped, so that a kubeadm file can be given whole."""
    match document:
        case {"kubeletconfig": dict(fields)}:
            yield fields | {"running": True}
        case {"kind": "ConfigMap", "data": dict(data)}:
            for key, text in data.items():
                if isinstance(text, str) and _KIND in text:
                    with within(f"data.{key}"):
                        yield from _configurations(text.encode())
        case {"items": list(items)}:
            for item in items:
                yield from _unwrapped(item)
        case dict() if document.get("kind", _KIND if _FIELDS & document.keys() else "") == _KIND:
            yield document


def _patched(base: Any, patch: Any) -> Any:
    """A JSON merge patch: maps merge, null deletes, and all else replaces."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    changed = {key: _patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (base | changed).items() if value is not None}


def _from_flags(argv: Sequence[str]) -> Fields:
    fields: Fields = {}
    for word, following in zip(argv, [*argv[1:], ""], strict=False):
        flag, joined, value = word.partition("=")
        flag, value = flag.replace("_", "-"), value if joined else following
        if flag in _TEXT_FLAGS:
            fields[_TEXT_FLAGS[flag]] = value
        elif flag in _NUMBER_FLAGS:
            fields[_NUMBER_FLAGS[flag]] = _number(value)
        elif flag in _MAP_FLAGS:
            pairs = _pairs(value, "<" if flag == "--eviction-hard" else "=")
            if flag == "--feature-gates":
                pairs = {gate: on.lower() in ("1", "t", "true") for gate, on in pairs.items()}
            fields.setdefault(_MAP_FLAGS[flag], {}).update(pairs)
        elif flag == "--reserved-memory":  # 0:memory=1Gi;1:memory=2Gi
            for node, _, limits in (part.partition(":") for part in value.split(";") if part):
                reservation = {"numaNode": _number(node), "limits": _pairs(limits, "=")}
                fields.setdefault("reservedMemory", []).append(reservation)
    return fields


def _pairs(text: str, separator: str) -> Fields:
    parts = (part.partition(separator) for part in text.split(",") if part)
    return {key.strip(): value.strip() for key, _, value in parts}


def _number(text: str) -> int | str:
    """Anything else stays text, to be refused with the name of its field."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else text
