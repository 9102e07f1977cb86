import pytest

from corefit.errors import InputError
from corefit.hardware import cloud, cpuset
from corefit.hardware.sources import read_machine


@pytest.mark.parametrize(
    ("name", "cpus", "first_core", "caches", "gibibytes", "gpus", "arch"),
    [
        ("aws:r7a.8xlarge", 32, "0", 4, 256, 0, "amd64"),
        ("aws:g5.12xlarge", 48, "0,24", 6, 192, 4, "amd64"),
        ("aws:c7g.4xlarge", 16, "0", 1, 32, 0, "arm64"),
        ("gcp:a2-highgpu-8g", 96, "0,48", 2, 680, 8, "amd64"),
        ("AZURE:d16s_v5", 16, "0-1", 1, 64, 0, "amd64"),
    ],
)
def test_types_are_as_their_clouds_sell_them(name, cpus, first_core, caches, gibibytes, gpus, arch):
    found, machine = cloud.instance_type(name), read_machine(name)
    assert (machine.online.bit_count(), cpuset.show(machine.cores[0])) == (cpus, first_core)
    assert (len(machine.l3), len(machine.devices)) == (caches, gpus)
    assert 0.93 < sum(node.memory for node in machine.numa) / (gibibytes << 30) < 1
    assert found.arch == arch
    assert machine.instance_type in machine.assumptions[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("aws:r7a.8xlarg", r"did you mean aws:r7a\.8xlarge,"),
        ("gke:n2-standard-8", r"did you mean gcp:n2-standard-8\?"),
        ("aws/r7a.8xlarge", r"did you mean aws:r7a\.8xlarge\?"),
        ("D8s_v5", r"did you mean azure:Standard_D8s_v5\?"),
        ("aws:r7a.8xlarge,aws:r7g.8xlarge", "is a list"),
        ("gcp:r7a.8xlarge", r"did you mean aws:r7a\.8xlarge\?"),
        ("aws:" + "z" * 5000, "lscpu -e"),
        ("aws:r7a.*", "is a pattern"),
    ],
    ids=range(8),
)
def test_unknown_names(name, message):
    with pytest.raises(InputError, match=message):
        read_machine(name)


def test_patterns():
    assert cloud.matching("aws:[cm]7a.large") == ["aws:c7a.large", "aws:m7a.large"]
    assert cloud.matching("azure:*d16s_v5") == ["azure:Standard_D16s_v5"]
    with pytest.raises(InputError, match="no such instance type"):
        cloud.matching("aws:*zz.*")


def test_a_label_names_a_type_only_in_its_clouds_spelling():
    found = map(cloud.named_by_label, ("Standard_D16s_v5", "n2-standard-8", "k3s", "g2", ""))
    assert list(found) == ["azure:Standard_D16s_v5", "gcp:n2-standard-8", None, None, None]


def test_a_type_whose_gpus_were_not_recorded_says_so():
    assert "GPUs were not recorded" in read_machine("aws:p4d.24xlarge").assumptions[0]
    assert "GPUs" not in read_machine("aws:g5.12xlarge").assumptions[0]
