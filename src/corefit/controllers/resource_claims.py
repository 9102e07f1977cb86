"""Do to offline input what the controller of resource claims would do when a pod has gone.

Its other job, making claims from templates, needs no simulating. The engine allocates straight from
the template for a pod that has no claim yet, and frees those devices with the pod.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from corefit.objects.device_clashes import Clashes
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import ResourceClaim
from corefit.objects.resource_slices import DeviceClass, ResourceSlice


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


def slices_by_node(slices: Iterable[ResourceSlice]) -> defaultdict[str, list[ResourceSlice]]:
    found = defaultdict(list)
    for each in slices:
        found[each.spec.node_name].append(each)
    return found


def slice_for(node: str, model: ResourceSlice) -> ResourceSlice:
    """What the driver of another node's slice would publish for a new node like that one."""
    pool = replace(model.spec.pool, name=f"{model.spec.pool.name}/{node}")
    return ResourceSlice(f"{model.key}-{node}", replace(model.spec, node_name=node, pool=pool))


def notes_on_claims(objects: Iterable[ApiObject]) -> Iterator[str]:
    """What is amiss with the devices that are in use."""
    allocated, served, clashes = set[str](), set[str](), Clashes()
    bound, offered = list[Pod](), {}
    for each in objects:
        if isinstance(each, Pod):
            bound += [each] if each.node and not each.finished else ()
        elif isinstance(each, Node):
            offered[each.name] = each.allocatable
        elif isinstance(each, DeviceClass):
            served.update(each.resources)
        elif isinstance(each, ResourceClaim):
            allocated.update([each.key] if each.allocation else ())
            yield from clashes.update(each.key, each)

    def lacks_claims(pod: Pod) -> bool:
        """Extended resources that no device plugin offers come by a claim that has no name."""
        names = [each.name for each in pod.spec.resource_claims if not each.resource_claim_name]
        if pod.node in offered:
            wanted = (name for name in served if pod.spec.requests.get(name))
            names += ["" for name in wanted if not offered[pod.node].get(name)]
        made = pod.generated_claims or {}
        return not (made.keys() >= {*names} and allocated.issuperset(_claim_keys(pod)))

    unknown = [
        pod.key for pod in bound if (served or pod.spec.resource_claims) and lacks_claims(pod)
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
