"""Each limit is refused, by name, in a process with 1 GiB of memory."""

import bz2
import gzip
import json
import lzma
import os
import resource
import subprocess
import sys
import zlib

import pytest

from tests.hardware.samples import CPU, GROUPS, tar
from tests.hardware.test_archive import header
from tests.objects.written import workload

LINE = "package:1 core:4"
PLAN = "plan", "--machine", LINE, "--nodes", "1", "-f"
KUBELET = "topology", LINE, "--kubelet-config"


def aliases(form):
    lines = [f"a{n + 1}: &a{n + 1} " + form.format(", ".join([f"*a{n}"] * 9)) for n in range(30)]
    return "\n".join(["a0: &a0 {kind: Pod}", *lines])


def entities():
    levels = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 9}">' for n in range(30))
    return f'<!DOCTYPE topology [<!ENTITY a0 "ha">{levels}]><topology>&a30;</topology>'


def terabyte():
    """A real one: streams that follow each other are one stream to a decompressor."""
    size = 16 << 20
    return bz2.compress(header("zeros", size=size - 512).ljust(size, b"\0")) * (1 << 16)


def greedy_xz():
    """Its header asks for a dictionary of 4 GiB."""
    data = bytearray(lzma.compress(bytes(1024)))
    data[16] = 40
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    return data


def daemons():
    return json.dumps([workload("DaemonSet", f"d{n}") for n in range(50)])


BILLION = json.dumps(workload("Deployment", replicas=10**9))
CASES = {
    "replicas": (PLAN, lambda: BILLION, "limit of 2,000,000"),
    "added nodes": (("plan", "--machine", LINE, f"--nodes={10**9}", "-f"), daemons, "100,000"),
    "CPU list": (KUBELET, lambda: "reservedSystemCPUs: 0-4000000000", "limit of 8,192"),
    "CPUs": (("topology",), lambda: "package:1000 core:1000 pu:1000", "limit of 8,192"),
    "NUMA nodes": (("topology",), lambda: "numa:2000 core:1", "limit of 1,024"),
    "online": (("topology",), lambda: json.dumps(GROUPS | {"online": "0-4000000000"}), "8,192"),
    "sysfs": (("topology",), lambda: tar({f"{CPU}/cpu4000000000/online": "1"}), "8,192"),
    "aliases": (PLAN, lambda: aliases("[{}]"), "aliases expand past the limit"),
    "merge keys": (KUBELET, lambda: aliases("{{<<: [{}]}}"), "aliases expand past the limit"),
    "entities": (("topology",), entities, "declares XML entities"),
    "deep YAML": (KUBELET, lambda: "[" * 10**6, "limit of 200"),
    "deep JSON": (KUBELET, lambda: '{"a":' * 10**6, "limit of 200"),
    "deep XML": (("topology",), lambda: "<a>" * 10**6, "limit of 200"),
    "terabyte": (("topology",), terabyte, "unpacks past the limit"),
    "many files": (("topology",), lambda: gzip.compress(header("a") * 999) * 999, "262,144 files"),
    "dictionary": (("topology",), greedy_xz, "too large for the memory"),
}


def refusal(*words, stdin=None):
    result = subprocess.run(
        [sys.executable, "-m", "corefit", *words],
        stdin=stdin,
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each would reserve address space
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
        timeout=120,
    )
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("name", CASES)
def test_a_small_file_that_asks_for_too_much(tmp_path, name):
    words, make, message = CASES[name]
    data = make()
    (tmp_path / "bomb").write_bytes(data.encode() if isinstance(data, str) else data)
    assert message in refusal(*words, tmp_path / "bomb")


def test_files_are_added_up_before_any_is_read(tmp_path):
    for name in "a.json", "b.json":
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, 3 << 30)  # with holes, so it takes no room
    assert "limit of 4 GiB" in refusal(*PLAN, tmp_path)
