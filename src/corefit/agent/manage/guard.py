"""Two owners of the same cpusets would undo each other's work, so the kubelet must not be one."""

from contextlib import suppress
from pathlib import Path

import msgspec

from corefit.agent import kubelet
from corefit.allocator.checkpoints import CPU_FILE, MEMORY_FILE

_POLICIES = (
    ("cpuManagerPolicy", "--cpu-manager-policy", CPU_FILE, "none"),
    ("memoryManagerPolicy", "--memory-manager-policy", MEMORY_FILE, "None"),
)


class _Checkpoint(msgspec.Struct, rename="camel"):
    policy_name: str = ""


def objection(root: Path) -> str | None:
    """Raises `InputError` if the kubelet's files cannot be read."""
    found = kubelet.find(root)
    checkpoints = found.checkpoints()
    for field, flag, file, off in _POLICIES:
        # The checkpoint speaks for a kubelet that has not been restarted, or is out of sight.
        policies = [found.setting(field, flag)]
        with suppress(KeyError, msgspec.DecodeError):
            policies.append(msgspec.json.decode(checkpoints[file], type=_Checkpoint).policy_name)
        if static := next((each for each in policies if each.lower() == "static"), None):
            return (
                f"the kubelet's {field} is {static}, so it manages cpusets itself; to hand them "
                f"over, set it to {off}, delete {found.folder / file} and restart the kubelet"
            )
    return None
