"""Tells the formats apart, and hands each to its reader."""

from pathlib import Path

from corefit.errors import within
from corefit.hardware import synthetic, sysfs
from corefit.hardware.machine import Machine


def read_machine(source: str | None) -> Machine:
    """From a path or an hwloc-style line; None is this machine. Errors name the source."""
    with within(source or "this machine"):
        if source and synthetic.recognises(source):
            return synthetic.parse(source)
        return sysfs.read_folder(Path(source or "/"))
