"""The pod fingerprint, by which a reader tells which pods an object's numbers account for."""

from collections.abc import Iterable

from xxhash import xxh64_hexdigest, xxh64_intdigest

from corefit.objects.pod import Pod


def fingerprint(pods: Iterable[Pod]) -> str:
    hashes = sorted(
        xxh64_intdigest(pod.name.encode(), xxh64_intdigest(pod.namespace.encode())) for pod in pods
    )
    return "pfp0v001" + xxh64_hexdigest(b"".join(each.to_bytes(8, "little") for each in hashes))
