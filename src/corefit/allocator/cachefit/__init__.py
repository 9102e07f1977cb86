"""The `cachefit` policy: the CPUs with the smallest span, chosen for the whole pod at once.

`policy` asks `pod` for a plan, which asks `container` for seats, which asks `search` for CPUs.
"""

from corefit.allocator.cachefit.policy import Assignment, Assignments, Cachefit

__all__ = ["Assignment", "Assignments", "Cachefit"]
