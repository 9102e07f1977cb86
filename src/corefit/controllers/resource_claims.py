"""Do to offline input what the controller of resource claims would do when a pod has gone.

Its other job, making claims from templates, needs no simulating. The engine allocates straight from
the template for a pod that has no claim yet, and frees those devices with the pod.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from corefit.objects.meta import ApiObject
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import Clashes, ResourceClaim
from corefit.objects.resource_slices import ResourceSlice


def released(pod: Pod, find: Callable[[str], ResourceClaim | None]) -> Iterator[ResourceClaim]:
    """Each claim that was reserved for the pod, as it then is. The last user takes the devices."""
    for claim in filter(None, map(find, _claim_keys(pod))):
        others = tuple(
            each
            for each in claim.reserved_for
            if each.name != pod.name or (pod.uid and each.uid != pod.uid)
        )
        if others != claim.reserved_for:
            yield replace(claim, reserved_for=others) if others else claim.deallocated()


def slice_for(node: str, model: ResourceSlice) -> ResourceSlice:
    """What the driver of another node's slice would publish for a new node like that one."""
    pool = replace(model.spec.pool, name=f"{model.spec.pool.name}/{node}")
    return ResourceSlice(f"{model.key}-{node}", replace(model.spec, node_name=node, pool=pool))


def notes_on_claims(objects: Iterable[ApiObject]) -> Iterator[str]:
    """What is amiss with the devices that are in use."""
    claims, bound, clashes = {}, [], Clashes()
    for each in objects:
        if isinstance(each, ResourceClaim):
            claims[each.key] = each
            yield from clashes.update(each.key, each)
        elif (
            isinstance(each, Pod) and each.spec.resource_claims and each.node and not each.finished
        ):
            bound.append(each)
    allocated = {key for key, claim in claims.items() if claim.allocation}
    unknown = [
        pod.key
        for pod in bound
        if not allocated.issuperset(_claim_keys(pod))
        or any(
            not each.resource_claim_name and each.name not in (pod.generated_claims or ())
            for each in pod.spec.resource_claims
        )
    ]
    if unknown:
        more = f" and {len(unknown) - 1:,} more" * (len(unknown) > 1)
        yield (
            f"the devices of running pod {unknown[0]}{more} count as free, "
            "since the input lacks the allocated ResourceClaims"
        )


def _claim_keys(pod: Pod) -> list[str]:
    names = [each.resource_claim_name for each in pod.spec.resource_claims]
    names += (pod.generated_claims or {}).values()
    return [f"{pod.namespace}/{name}" for name in dict.fromkeys(names) if name]
