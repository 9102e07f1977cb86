import asyncio
import socket

import grpc
import pytest

from corefit.agent.devices import pod_resources
from corefit.errors import InputError
from tests.agent.devices.kubelet import RECORDED, serving


def ask(path):
    return asyncio.run(pod_resources.healthy_devices(path))


def test_a_real_answer_gives_each_device_once(root):
    recorded = (RECORDED / "GetAllocatableResources.binpb").read_bytes()
    with serving(root / "s", lambda _: recorded):
        nodes = [(device.id, device.numa) for device in sorted(ask(root / "s"))]
    assert nodes == [("fpga0", 0), ("nic0", 0b11), ("gpu0", 0b1), ("gpu1", 0b1), ("gpu2", 0b10)]


def limited(context):
    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")


@pytest.mark.parametrize(("answer", "says"), [(limited, "rate limit"), (lambda _: b"\xff", "pars")])
def test_a_bad_answer_is_an_error_that_says_why(root, answer, says):
    with serving(root / "s", answer), pytest.raises(InputError, match=says):
        ask(root / "s")


def test_a_socket_that_is_missing_or_silent_is_an_error(root, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        ask(root / "s")
    monkeypatch.setattr(pod_resources, "PATIENCE", 0.05)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(root / "s"))
        silent.listen()
        with pytest.raises(InputError, match="no answer"):
            ask(root / "s")
