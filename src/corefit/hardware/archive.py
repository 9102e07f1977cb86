"""A machine from a compressed tar file holding `sys/`, read in one pass and never unpacked."""

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO, cast

from corefit import limits
from corefit.errors import InputError
from corefit.hardware import sysfs
from corefit.hardware.machine import Machine

_OPENERS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ENTRIES = 32 * limits.CPUS  # fewer than this describe the largest machine; `tarfile` is slow
_KEPT_BYTES = 256 << 20


def recognises(data: bytes) -> bool:
    return data.startswith(tuple(_OPENERS)) or data.startswith(b"ustar", 257)


def parse(data: bytes) -> Machine:
    stream: io.BufferedIOBase = io.BytesIO(data)
    for magic, opener in _OPENERS.items():
        if data.startswith(magic):
            stream = opener(io.BytesIO(data))
    try:
        tree = _Tree(_needed_files(_Metered(stream)))
    except InputError:
        raise
    except (
        tarfile.TarError,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        OSError,
        ValueError,
        IndexError,
        RecursionError,
    ) as error:
        raise InputError(f"not a whole tar archive: {error}") from None
    return sysfs.read_tree(tree)


class _Metered:
    """The unpacked bytes. `tarfile` would read or skip any amount that a header names."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.stream = stream
        self.tell = stream.tell
        self.last_read = b""
        self.next_entry()

    def next_entry(self) -> None:
        self.allowance = 2 * sysfs.FILE_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise InputError("an entry of the archive has an oversized header")
        self.allowance -= size
        self.last_read = self.stream.read(size)
        return self.last_read

    def seek(self, position: int) -> int:
        if position < self.tell():
            raise InputError("an entry of the archive has a negative size")
        if position > limits.INPUT_BYTES:
            raise InputError(f"unpacks past the limit of {limits.INPUT_BYTES >> 30} GiB of input")
        return self.stream.seek(position)


def _entries(stream: _Metered) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    with tarfile.TarFile(fileobj=cast("IO[bytes]", stream)) as tar:
        for _ in range(_ENTRIES):
            if (entry := tar.next()) is None:
                if stream.last_read != bytes(tarfile.BLOCKSIZE):  # `tarfile` also stops at damage
                    raise EOFError("it lacks the empty block that ends one")
                stream.seek(stream.tell() + (1 << 20))  # past the padding, to the checksum
                return
            yield tar, entry
            stream.next_entry()
            # `tarfile` would keep both of these, for as many entries as there are.
            tar.members.clear()  # type: ignore[attr-defined]
            tar.pax_headers = {}
    raise InputError(f"holds more than the limit of {_ENTRIES:,} files")


def _needed_files(stream: _Metered) -> dict[str, bytes]:
    """By their paths from `sys/` or `proc/`, whatever folder the archive wraps those in."""
    files: dict[str, bytes] = {}
    roots: set[str] = set()
    kept = 0
    for tar, entry in _entries(stream):
        if not (found := sysfs.NEEDED.search(entry.name)):
            continue
        if entry.isfile():
            if entry.size > sysfs.FILE_BYTES:
                raise InputError(f"{found[0]}: larger than any file of the kernel's")
            content = cast("IO[bytes]", tar.extractfile(entry)).read().rstrip(b"\0")
        elif entry.islnk() and (target := sysfs.NEEDED.search(entry.linkname)):
            content = files.get(target[0], b"")
        else:
            continue
        files[found[0]] = content
        roots.add(entry.name[: found.start()].removeprefix("./"))
        if len(roots) > 1:
            raise InputError(f"holds more than one machine, under {sorted(roots)}")
        if (kept := kept + tarfile.BLOCKSIZE + len(content)) > _KEPT_BYTES:
            raise InputError(f"holds more than the limit of {_KEPT_BYTES >> 20} MiB of topology")
    return files


class _Tree:
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        self.folders: dict[str, set[str]] = defaultdict(set)
        for path in files:
            while path:
                path, _, name = path.rpartition("/")
                self.folders[path].add(name)

    def read(self, path: str) -> bytes | None:
        return self.files.get(path)

    def names(self, folder: str) -> list[str]:
        return list(self.folders.get(folder, ()))
