"""A device plugin that offers made-up devices. As in `fake_cri`, replies are encoded by hand."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from lab.kubelet_oracle.fake_cri import message


class Plugin(grpc.GenericRpcHandler):
    def __init__(self, devices: list[dict]) -> None:
        self.devices = devices

    def watch(self, request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        """If this stream ended, the kubelet would take every device to be unhealthy."""
        closed = threading.Event()
        context.add_callback(closed.set)
        yield message(*((1, _device(device)) for device in self.devices))
        closed.wait()

    def service(self, handler_call_details):
        method = handler_call_details.method.rpartition("/")[2]
        if method == "ListAndWatch":
            return grpc.unary_stream_rpc_method_handler(self.watch)
        reply = message((1, b"")) if method == "Allocate" else b""  # It sets up nothing.
        return grpc.unary_unary_rpc_method_handler(lambda request, context: reply)


def _device(device: dict) -> bytes:
    fields = [(1, device["id"]), (2, "Healthy" if device.get("healthy", True) else "Unhealthy")]
    if device.get("numa"):
        fields.append((3, message(*((1, message((1, node))) for node in device["numa"]))))
    return message(*fields)


def serve(socket: Path, resource: str, devices: list[dict]) -> grpc.Server:
    """The kubelet empties the socket's folder as it starts, so call this afterwards."""
    server = grpc.server(ThreadPoolExecutor(2), handlers=[Plugin(devices)])
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    with grpc.insecure_channel(f"unix://{socket.with_name('kubelet.sock')}") as channel:
        register = channel.unary_unary("/v1beta1.Registration/Register")
        request = message((1, "v1beta1"), (2, socket.name), (3, resource))
        register(request, timeout=60, wait_for_ready=True)
    return server
