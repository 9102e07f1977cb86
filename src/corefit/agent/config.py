"""The agent's configuration file, which may change while the agent runs."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from corefit import documents
from corefit.allocator.config import for_version, settings_from
from corefit.allocator.settings import Settings
from corefit.burst import strategy
from corefit.errors import InputError, within

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class _Layer(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Fields of a KubeletConfiguration. `settings_from` judges their values."""

    reserved_system_cpus: Any = msgspec.field(default=None, name="reservedSystemCPUs")
    kube_reserved: Any = None
    system_reserved: Any = None
    eviction_hard: Any = None
    cpu_manager_policy_options: Any = None
    topology_manager_policy: Any = None
    topology_manager_scope: Any = None
    memory_manager_policy: Any = None
    reserved_memory: Any = None


class _NodeLayer(_Layer, frozen=True):
    name: str | None = None
    # As in Kubernetes, a missing selector matches no node and an empty one matches them all.
    node_selector: strategy.StrictSelector | None = None


class CachefitConfig(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The first node layer that matches overrides the cluster's, as with burst's strategies."""

    cluster_settings: _Layer | None = None
    node_settings: tuple[_NodeLayer, ...] | None = None

    def for_node(self, labels: Mapping[str, str]) -> Settings:
        matching = (
            layer
            for layer in self.node_settings or ()
            if layer.node_selector is not None and layer.node_selector.matches(labels)
        )
        return self.overridden(next(matching, None))

    def overridden(self, layer: _Layer | None) -> Settings:
        fields = {
            field.encode_name: value
            for each in (self.cluster_settings, layer)
            for field in msgspec.structs.fields(_Layer)
            if (value := getattr(each, field.name, None)) is not None
        }
        text = msgspec.json.encode({"kind": "KubeletConfiguration", **fields})
        return for_version(settings_from([text], "cachefit"), "")


class Config(NamedTuple):
    burst: strategy.BurstConfig = strategy.BurstConfig()
    cachefit: CachefitConfig = CachefitConfig()


class _ConfigSections(Struct, forbid_unknown_fields=True):
    burst: Raw = Raw(b"null")
    cachefit: Raw = Raw(b"null")


def parse(data: bytes) -> Config:
    """Every node's settings are checked, so that a mistake shows on the first node to see it."""
    found = documents.split(data)
    if len(found) > 1:
        raise InputError(f"expected one YAML or JSON document, found {len(found)}")
    file = documents.decode(found[0], _ConfigSections) if found else _ConfigSections()
    with within("burst"):
        burst = strategy.read_config(file.burst)
    with within("cachefit"):
        given = documents.decode(file.cachefit, CachefitConfig | None)  # type: ignore[arg-type]
        cachefit: CachefitConfig = given or CachefitConfig()
        with within("clusterSettings"):
            cachefit.overridden(None)
        for index, layer in enumerate(cachefit.node_settings or ()):
            with within(f"nodeSettings[{index}]"):
                cachefit.overridden(layer)
    return Config(burst, cachefit)


class ConfigFile:
    """A file that is wrong from the start raises `InputError`. A later mistake is only logged."""

    def __init__(self, path: Path | None) -> None:
        self.config, self.valid = Config(), True
        self._path = path
        self._taken = self._seen = self._read() if path else b""
        self._take(self._taken)

    async def follow(self, changed: Callable[[], None]) -> None:
        while self._path:
            await asyncio.sleep(_POLL_SECONDS)
            if self.reload():
                changed()

    def reload(self) -> bool:
        """Contents count once they have been read twice, since a file may be half written."""
        last, self._seen = self._seen, self._read()
        if self._seen != last or self._seen == self._taken:
            return False
        self._taken = self._seen
        try:
            self._take(self._taken)
        except InputError as error:
            log.error("keeping the old configuration: %s", error)
            self.valid = False
        else:
            log.info("reloaded %s", self._path)
            self.valid = True
        return self.valid

    def _read(self) -> bytes | str:
        """Gives the file's bytes, or as text the reason why it cannot be read."""
        assert self._path
        try:
            return self._path.read_bytes()
        except OSError as error:
            return error.strerror or str(error)

    def _take(self, contents: bytes | str) -> None:
        with within(self._path):
            if isinstance(contents, str):
                raise InputError(contents)
            self.config = parse(contents)
