"""The entries of a tar stream: ustar, with GNU's and POSIX's long names.

A server's `sys/` has thousands of entries, and `tarfile` decodes every field of each. Reading only
the name, type and size saves about a quarter of the CPU time of a whole `corefit plan`.
"""

import struct
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import NamedTuple

from corefit import limits
from corefit.errors import InputError

BLOCK = 512
FILE, HARD_LINK = b"0", b"1"

_HEADER = struct.Struct("100s 24x 12s 12x 8s c 100s 6s 82x 155s 12x")
_GNU_NAMES = {b"L": b"path", b"K": b"linkpath"}
_PAX_RECORDS = 32  # A real header has only a few records, so any more are not worth splitting.
_EXTENSION_BYTES = 64 << 10


class TarEntry(NamedTuple):
    name: str
    type: bytes
    size: int
    link_target: str


def entries(
    stream: BufferedIOBase, most_entries: int, unpacked: Callable[[int], None]
) -> Iterator[TarEntry]:
    """When an entry is yielded, the stream is at its contents. Damage raises `ValueError`.

    `unpacked` is told how far the stream has got, after each entry's contents or MiB of them.
    """
    start = 0
    extended: dict[bytes, bytes] = {}  # Extension headers describe the entry that follows them.
    for _ in range(most_entries):
        header = stream.read(BLOCK)
        if not start and b"\0" not in header:  # Every header has some padding.
            raise ValueError("this is compressed text; unpack it first, as with `zcat`")
        if len(header) < BLOCK:
            raise ValueError("it lacks the empty block that ends one")
        if header == bytes(BLOCK):
            stream.read(1 << 20)  # The compressor checks its sum only once the padding is read.
            return
        name, digits, checksum, kind, target, magic, folder = _HEADER.unpack(header)
        if _number(checksum) != sum(header.translate(None, b"\0")) - sum(checksum) + 8 * ord(" "):
            raise ValueError("a header's checksum is wrong")
        size = int(extended[b"size"]) if b"size" in extended else _number(digits)
        if size < 0:
            raise ValueError("an entry has a negative size")
        start += BLOCK + size + -size % BLOCK
        if start > limits.INPUT_BYTES:
            raise InputError(f"unpacks past the limit of {limits.INPUT_BYTES >> 30} GiB of input")
        if kind in b"LKx":
            if size > _EXTENSION_BYTES:
                raise InputError("an entry of the archive has an oversized header")
            data = stream.read(size)
            extended |= _pax(data) if kind == b"x" else {_GNU_NAMES[kind]: data}
        else:
            if magic == b"ustar\0" and folder[0]:
                name = folder.partition(b"\0")[0] + b"/" + name
            name, target = extended.get(b"path", name), extended.get(b"linkpath", target)
            yield TarEntry(_text(name), FILE if kind == b"\0" else kind, size, _text(target))
            extended = {}
        for step in reversed(range(start, start - size, -(1 << 20))):
            unpacked(stream.seek(step))
    raise InputError(f"holds more than the limit of {most_entries:,} files")


def _pax(data: bytes) -> dict[bytes, bytes]:
    """From lines of the form `length key=value`."""
    records = data.split(b"\n", _PAX_RECORDS)[:_PAX_RECORDS]
    fields = (record.partition(b" ")[2].partition(b"=") for record in records)
    return {key: value for key, _, value in fields if key in (b"path", b"linkpath", b"size")}


def _number(field: bytes) -> int:
    """Octal digits or, after a byte with its top bit set, binary."""
    if field[0] & 0x80:
        return int.from_bytes(field[1:]) if field[0] == 0x80 else -1
    return int(field.strip(b"\0 ") or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
