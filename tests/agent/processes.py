"""Processes, as /proc shows them in a folder that stands for a node."""

import shutil


def start(node, pid, *flags, name="kubelet", ticks=500, inner_pid=""):
    node.write(f"proc/{pid}/stat", f"{pid} ({name}) S{' 0' * 18} {ticks} 0 0\n")
    node.write(f"proc/{pid}/status", f"Name:\t{name}\nNSpid:\t{pid}\t{inner_pid}\n")
    node.write(f"proc/{pid}/cmdline", "\0".join([f"/usr/bin/{name}", *flags, ""]))


def end(node, pid):
    shutil.rmtree(node.root / f"proc/{pid}")
