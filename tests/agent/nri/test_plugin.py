"""The plugin against bytes that are put together here, without its own schema or framing."""

import asyncio
import struct
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from corefit.agent.nri import plugin
from corefit.agent.nri.messages import RuntimeEvent
from tests.kube.mock import run_async

TO_PLUGIN, TO_RUNTIME, REQUEST, RESPONSE = 1, 2, 1, 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    if parts and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0] % (1 << 64))
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


class Peer:
    """The runtime's end of the socket."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.frames = reader, writer, []

    def send(self, channel, kind, body, frame=7):
        data = struct.pack(">IIBB", len(body), 1, kind, 0) + body
        for part in (data[at : at + frame] for at in range(0, len(data), frame)):
            self.writer.write(struct.pack(">II", channel, len(part)) + part)

    async def receive(self):
        data = b""
        while len(data) < 10 or len(data) < 10 + int.from_bytes(data[:4]):
            channel, length = struct.unpack(">II", await self.reader.readexactly(8))
            self.frames.append(length)
            data += await self.reader.readexactly(length)
        return channel, data[8], data[10:]

    async def call(self, method, *fields):
        service = field(1, "nri.pkg.api.v1alpha1.Plugin")
        self.send(TO_PLUGIN, REQUEST, service + field(2, method) + field(3, *fields))
        channel, kind, body = await self.receive()
        assert (channel, kind) == (TO_PLUGIN, RESPONSE)
        return body


@asynccontextmanager
async def connected(handle=lambda *_: None):
    async def serve(socket):
        async with plugin.connect(socket, list(RuntimeEvent), handle) as session:
            while True:
                await session.answer()

    peers = asyncio.Queue()
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "nri.sock")
        async with await asyncio.start_unix_server(lambda *ends: peers.put(Peer(*ends)), socket):
            task = asyncio.create_task(serve(socket))
            peer = await peers.get()
            peer.task, peer.registration = task, await peer.receive()
            try:
                yield peer
            finally:
                task.cancel()
                peer.writer.close()


@run_async
async def test_it_registers_and_subscribes_even_if_configure_comes_first():
    async with connected() as peer:
        service, name = "nri.pkg.api.v1alpha1.Runtime", field(1, "corefit") + field(2, "10")
        call = field(1, service) + field(2, "RegisterPlugin") + field(3, name)
        assert peer.registration == (TO_RUNTIME, REQUEST, call)
        assert await peer.call("Configure") == field(2, field(2, 0b110_1010_1000))
        peer.send(TO_RUNTIME, RESPONSE, b"")
        assert await peer.call("Synchronize") == b""


@run_async
async def test_a_creation_is_read_and_adjusted_by_nris_field_numbers():
    def handle(method, request, reply):
        asked, given = request.container.linux.resources.cpu, reply.adjust.linux.resources.cpu
        given.cpus, given.quota.value = f"{request.pod.name}:{asked.shares.value}", -1

    async with connected(handle) as peer:
        resources = field(3, field(2, field(1, field(1, 2048))))
        container = field(2, field(11, resources), field(99, "from a later version"))
        reply = await peer.call("CreateContainer", field(1, field(2, "db")), container)
        cpu = field(2, field(2, field(1, -1)), field(6, "db:2048"))
        assert reply == field(2, field(1, field(6, field(2, cpu))))


@run_async
async def test_a_list_in_parts_is_handled_once_and_a_long_reply_comes_in_small_frames():
    def handle(method, request, reply):
        for each in request.containers:
            reply.update.add(container_id=each.id * 3000)

    async with connected(handle) as peer:
        more = await peer.call("Synchronize", field(2, field(1, "a")), field(3, 1))
        assert more == field(2, field(2, 1))
        last = await peer.call("Synchronize", field(2, field(1, "b")))
        assert last == field(2, *(field(1, field(1, each * 3000)) for each in "ab"))
        assert max(peer.frames) == 4096


@run_async
async def test_a_start_is_one_event_in_old_and_new_runtimes():
    seen = []
    async with connected(lambda method, asked, _: seen.append((method, asked.pod.name))) as peer:
        await peer.call("StateChange", field(1, 6), field(2, field(2, "old")))
        await peer.call("StateChange", field(1, 1), field(2, field(2, "a sandbox")))
        await peer.call("StartContainer", field(1, field(2, "new")))
    assert seen == [("StartContainer", "old"), ("StartContainer", "new")]


@run_async
async def test_a_refusal_or_an_unknown_method_is_an_error_that_keeps_the_connection():
    def handle(*_):
        raise plugin.OperationRefused("no room")

    async with connected(handle) as peer:
        assert await peer.call("CreateContainer") == field(1, field(1, 9), field(2, "no room"))
        assert await peer.call("Novelty") == field(1, field(1, 12), field(2, "Novelty"))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda peer: peer.writer.close(), "was closed"),
        (lambda peer: peer.writer.write(b"HTTP/1.1 400 Bad Request"), "does not speak NRI"),
        (lambda peer: peer.send(TO_PLUGIN, REQUEST, b"\xff"), "does not speak NRI"),
        (
            lambda peer: peer.send(TO_RUNTIME, RESPONSE, field(1, field(1, 2), field(2, "no"))),
            "refused the plugin: no",
        ),
    ],
)
@run_async
async def test_a_broken_session_is_a_connection_error(act, message):
    async with connected() as peer:
        act(peer)
        with pytest.raises(ConnectionError, match=message):
            await peer.task
