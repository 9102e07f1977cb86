"""One socket that carries two ttrpc connections, one for the calls in each direction.

The multiplexer cuts each connection's bytes into frames, with no regard for where messages end.
"""

import asyncio
import struct
from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

_FRAME = struct.Struct(">II")  # channel, length
_HEADER = struct.Struct(">IIBx")  # length, stream, kind, flags
# containerd reads a frame into a buffer of this size, and drops a plugin that sends a longer one.
LONGEST_FRAME = 4096
_LONGEST_MESSAGE = 4 << 20  # as in ttrpc


class Channel(IntEnum):
    PLUGIN = 1  # the runtime calls the plugin
    RUNTIME = 2

    @property
    def service(self) -> str:
        return f"nri.pkg.api.v1alpha1.{self.name.title()}"


class PacketKind(IntEnum):
    REQUEST = 1
    RESPONSE = 2


class Packet(NamedTuple):
    channel: int
    stream: int  # pairs a response with its request; the caller counts 1, 3, 5
    kind: int
    body: bytes


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unread: defaultdict[int, bytearray] = defaultdict(bytearray)

    async def send(self, packet: Packet) -> None:
        data = _HEADER.pack(len(packet.body), packet.stream, packet.kind) + packet.body
        parts = (data[at : at + LONGEST_FRAME] for at in range(0, len(data), LONGEST_FRAME))
        self._writer.write(b"".join(_FRAME.pack(packet.channel, len(p)) + p for p in parts))
        await self._writer.drain()

    async def receive(self) -> Packet:
        """Raises `ConnectionError` once the other end has gone."""
        while not (packet := self._next_packet()):
            try:
                channel, length = _FRAME.unpack(await self._reader.readexactly(_FRAME.size))
                _check(length, _HEADER.size + _LONGEST_MESSAGE)
                self._unread[channel] += await self._reader.readexactly(length)
            except asyncio.IncompleteReadError:
                raise ConnectionError("the connection was closed") from None
        return packet

    def close(self) -> None:
        self._writer.close()

    def _next_packet(self) -> Packet | None:
        for channel, unread in self._unread.items():
            if len(unread) >= _HEADER.size:
                length, stream, kind = _HEADER.unpack_from(unread)
                _check(length, _LONGEST_MESSAGE)
                if len(unread) >= (end := _HEADER.size + length):
                    packet = Packet(channel, stream, kind, bytes(unread[_HEADER.size : end]))
                    del unread[:end]
                    return packet
        return None


def _check(length: int, longest: int) -> None:
    if length > longest:
        raise ConnectionError(f"the other end does not speak NRI: it announced {length:,} bytes")
