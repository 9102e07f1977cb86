"""The kernel's rules for CPU bandwidth, written down apart from the code that must obey them."""


def refusal(quota, burst, above, below, version):
    """Why a cgroup may not have these values, given the quotas above and below it."""
    if quota is None:
        return None
    if quota < 1000 or quota + (burst or 0) >= 1 << 44:
        return "out of range"
    if (burst or 0) > quota:
        return "burst above quota"
    if version == 1 and any(other is not None and other < quota for other in above):
        return "quota above a parent's"
    if version == 1 and any(other is not None and other > quota for other in below):
        return "quota below a child's"
    return None
