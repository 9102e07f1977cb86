"""Tells the formats apart by their contents, and hands each to its reader."""

import os.path
from collections.abc import Callable
from pathlib import Path

import msgspec

from corefit import documents
from corefit.errors import InputError, within
from corefit.hardware import archive, cadvisor, hwloc, lscpu, native, synthetic, sysfs
from corefit.hardware.machine import Machine


def read_machine(source: str | None, parse: Callable[[bytes], Machine] | None = None) -> Machine:
    """From a path, `-` or an hwloc-style line; None is this machine. Errors name the source."""
    if source is None:
        with within("this machine"):
            return sysfs.read_folder(Path("/"), pci=True)
    if not source:
        raise InputError("the machine's source is empty")
    with within(source):
        # Unlike those of `Path`, these tests do not raise for a line too long to be a file's name.
        if os.path.isdir(source):  # noqa: PTH112
            return sysfs.read_folder(Path(source), pci=True)
        if synthetic.recognises(source) and not os.path.exists(source):  # noqa: PTH110
            return synthetic.parse(source)
        return (parse or parse_machine)(documents.read_bytes(source))


def parse_machine(data: bytes) -> Machine:
    """From the contents of a file. The caller names the file in errors."""
    if archive.recognises(data):
        return archive.parse(data)
    text = documents.text(data)
    for reader in (hwloc, lscpu, synthetic):
        if reader.recognises(text):
            machine: Machine = reader.parse(text)
            return machine
    match documents.split(data):
        case []:
            raise InputError("is empty")
        case [document] if "topology" in _keys(document):
            return cadvisor.parse(document)
        case [document] if _keys(document) & {"online", "cores", "sockets"}:
            return native.parse(document)
    raise InputError(
        "not a machine: expected a tar archive of sys/, hwloc XML, `lscpu -e` output, "
        "cAdvisor machine info, or the JSON of `corefit topology`"
    )


def _keys(document: msgspec.Raw) -> set[str]:
    is_object = bytes(document).startswith(b"{")
    return set(documents.decode(document, dict[str, msgspec.Raw])) if is_object else set()
