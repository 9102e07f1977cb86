import pytest

from corefit.agent.devices.checkpoint import CheckpointFile, DeviceCheckpoint, parse
from corefit.hardware.machine import Device
from corefit.objects.demand import Need
from tests.agent.devices.kubelet import GPU, RECORDED, write_checkpoint


def test_a_real_checkpoint_gives_each_containers_devices_and_their_nodes():
    found = parse((RECORDED / "kubelet_internal_checkpoint").read_bytes())
    assert found.given["c4c37fdd-202b-5927-912e-a378a61330b8"] == {
        "init": tuple(Device("nvidia.com/gpu", 0b1, True, id_) for id_ in ("gpu0", "gpu1")),
        "sidecar": (Device("example.com/nic", 0b11, True, "nic0"),),
        "app": (Device("example.com/fpga", 0, True, "fpga0"),),
    }
    assert found.registered["nvidia.com/gpu"] == {"gpu0", "gpu1", "gpu2"}


@pytest.mark.parametrize(
    ("name", "devices", "owed"),
    [
        ("app", (GPU, 1), False),
        ("next", (GPU, 1), True),
        ("next", (GPU, 0), False),
        ("next", ("example.com/licence", 1), False),
    ],
)
def test_only_a_plugins_devices_are_owed(root, name, devices, owed):
    found = parse(write_checkpoint(root, a={"app": "0a"}).read_bytes())
    assert found.owes("uid-a", [Need(name, devices=(devices,))]) is owed


@pytest.mark.parametrize("text", ["", "{", "[]", '{"Data": {"PodDeviceEntries": [{}]}}', None])
def test_the_last_good_one_stands_while_the_file_cannot_be_read(root, text):
    file = CheckpointFile(root)
    assert (file.read(), file.fault) == (DeviceCheckpoint(), "")
    path = write_checkpoint(root, a={"app": "0a"})
    good = file.read()
    path.unlink() if text is None else path.write_text(text)
    assert file.read() is good
    assert str(path) in file.fault
    write_checkpoint(root)
    assert (file.read().given, file.fault) == ({}, "")
