"""Where a cluster keeps the custom kinds that it serves."""

from collections.abc import Collection

import msgspec

from corefit.kube.client import Client
from corefit.kube.errors import OutcomeUnknown
from corefit.kube.resources import Resource


class _GroupVersion(msgspec.Struct):
    version: str


class _ApiGroup(msgspec.Struct):
    name: str
    versions: list[_GroupVersion]  # the preferred one is first


class _ApiResource(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _Discovered(msgspec.Struct):
    groups: list[_ApiGroup] = []
    resources: list[_ApiResource] = []


async def served(client: Client, kinds: Collection[tuple[str, str]]) -> list[Resource]:
    """Those of these kinds, each a group and a name, that the cluster has."""
    found: dict[tuple[str, str], Resource] = {}
    groups = {group for group, _ in kinds}
    for group in (each for each in (await _get(client, "/apis")).groups if each.name in groups):
        for version in (f"{group.name}/{each.version}" for each in group.versions):
            for each in (await _get(client, f"/apis/{version}")).resources:
                if (key := (group.name, each.kind)) in kinds and "/" not in each.name:
                    found.setdefault(key, Resource(each.kind, version, each.name, each.namespaced))
    return list(found.values())


async def _get(client: Client, path: str) -> _Discovered:
    try:
        return msgspec.json.decode(await client.get(path), type=_Discovered)
    except msgspec.DecodeError as error:
        raise OutcomeUnknown(f"GET {path}: not a list of APIs: {error}") from None
