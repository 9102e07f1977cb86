"""Print the full version of the kubelet that a minor version is recorded from."""

import sys

from corefit.allocator.kubelet.versions import RECORDED, RELEASES

if (wanted := sys.argv[1]) not in RECORDED:
    sys.exit(f"VERSION must be one of {', '.join(RECORDED)}")
print(RELEASES[wanted].recorded)
