"""What a choice of CPUs costs, as one integer with a field for each aim.

The first aim has the highest field, so costs add up and compare in the order of the aims. No
count can fill its field: a machine has at most 8,192 CPUs.
"""

from typing import TypeAlias

from corefit.hardware.cpuset import CpuSet

Cost: TypeAlias = int
Pick: TypeAlias = tuple[Cost, CpuSet]

_FIELD = 14

BROKEN = 1  # A free core is cut in two, where a spare thread might have done.
# This is paid for each free CPU of a cache that is touched, so the tightest hole is cheapest.
LEFT = BROKEN << _FIELD
SLOW = LEFT << _FIELD  # This is paid for each CPU of an efficiency core.
SPLIT = SLOW << _FIELD  # A core is held in part, so another pod may run on its other threads.

# The span lies above the rest: `cost >> SPAN` is a sum of these three.
SPAN = 4 * _FIELD
L3 = 1
SOCKET = L3 << _FIELD
NUMA = SOCKET << _FIELD
SMALLEST_SPAN = NUMA + SOCKET + L3

ENDLESS = NUMA << _FIELD << SPAN  # This is dearer than any real choice.
