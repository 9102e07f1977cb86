"""A device plugin for the guest: device_plugin.py FOLDER RESOURCE ID:NUMA[:Unhealthy]...

FOLDER is the kubelet's `device-plugins`. A container is told its ids in $DEVICES. The guest has
only corefit's own dependencies, so this uses grpclib, and encodes its few messages by hand.
"""

import asyncio
import sys
from pathlib import Path

from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler
from grpclib.encoding.base import CodecBase
from grpclib.server import Server


class Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message, message_type):
        return message

    def decode(self, data, message_type):
        return data


def field(number, value):
    """Text or a nested message, short enough for its length to take one byte."""
    data = value.encode() if isinstance(value, str) else value
    assert len(data) < 0x80
    return bytes([number << 3 | 2, len(data)]) + data


def values(message):
    """Undoes `field`, for each in turn."""
    while message:
        end = 2 + message[1]
        yield message[2:end]
        message = message[end:]


def device(id_, numa, health="Healthy"):
    node = bytes([1 << 3, int(numa)])
    return field(1, field(1, id_) + field(2, health) + field(3, field(1, node)))


class DevicePlugin:
    def __init__(self, listed):
        self.listed = listed

    async def options(self, stream):
        await stream.recv_message()
        await stream.send_message(b"")

    async def watch(self, stream):
        await stream.recv_message()
        await stream.send_message(self.listed)
        await asyncio.Event().wait()  # If the stream ended, every device would be unhealthy.

    async def allocate(self, stream):
        (container,) = values(await stream.recv_message())
        variable = field(1, "DEVICES") + field(2, b",".join(sorted(values(container))))
        await stream.send_message(field(1, field(1, variable)))

    def __mapping__(self):
        methods = {
            "GetDevicePluginOptions": (self.options, Cardinality.UNARY_UNARY),
            "ListAndWatch": (self.watch, Cardinality.UNARY_STREAM),
            "Allocate": (self.allocate, Cardinality.UNARY_UNARY),
        }
        return {
            f"/v1beta1.DevicePlugin/{name}": Handler(*method, bytes, bytes)
            for name, method in methods.items()
        }


async def main(folder, resource, *devices):
    socket = Path(folder, "made-up.sock")
    plugin = DevicePlugin(b"".join(device(*each.split(":")) for each in devices))
    server = Server([plugin], codec=Bytes())
    await server.start(path=str(socket))
    async with Channel(path=str(socket.with_name("kubelet.sock")), codec=Bytes()) as channel:
        register = UnaryUnaryMethod(channel, "/v1beta1.Registration/Register", bytes, bytes)
        await register(field(1, "v1beta1") + field(2, socket.name) + field(3, resource))
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
