"""What the real kubelet decided, for any test to replay.

    for case in recorded.cases("basic", "mixed"):
        node = OneNode(case.start())  # from case.machine and case.settings
        for step in case.steps:    # step.pod, and step.expect unless the pod is removed
            results = node.play([step.event])

`expect` has the keys of `corefit pin -o json`. `python -m lab.kubelet_oracle --save` records more.
"""

from functools import cache
from pathlib import Path

from lab.kubelet_oracle.cases import Case, read

FOLDER = Path(__file__).with_name("recordings")

_read = cache(read)


def cases(*families: str) -> list[Case]:
    """Those in the named files, or in all. The kubelet did not start where there is `refused`."""
    paths = [FOLDER / f"{family}.jsonl.xz" for family in families] or sorted(FOLDER.iterdir())
    return [case for path in paths for case in _read(path)]


def case(name: str) -> Case:
    return next(each for each in cases(name.partition("-")[0]) if each.name == name)
