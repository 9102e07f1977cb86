"""The container runtimes that the guest is booted with."""

from typing import NamedTuple


class Runtime(NamedTuple):
    containerd: int
    oci_runtime: str

    def __str__(self):
        return f"containerd{self.containerd}-{self.oci_runtime}"


CRUN, RUNC = Runtime(1, "crun"), Runtime(2, "runc")
RUNTIMES = CRUN, RUNC
