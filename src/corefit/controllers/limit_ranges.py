"""The bounds that a LimitRange sets on containers, pods and claims."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from corefit.objects import quantity
from corefit.objects.policies import LimitRange, LimitRangeItem
from corefit.objects.spec import PodSpec

Amounts = Mapping[str, int]


def pod_refusal(spec: PodSpec, ranges: Iterable[LimitRange]) -> str:
    """Why the API server would refuse a pod that has been given its defaults, if it would."""
    # Overhead is added to a pod after its LimitRanges have judged it.
    bare = spec.replace(overhead={}) if spec.overhead else spec
    sizes = {
        "Pod": [(bare.requests, bare.limits)],
        "Container": [
            (quantity.amounts(c.requests), quantity.amounts(c.limits)) for c in spec.sizes
        ],
    }
    return _refusal(sizes, ranges)


def claim_refusal(size: int, ranges: Iterable[LimitRange]) -> str:
    return _refusal({"PersistentVolumeClaim": [({"storage": size}, {"storage": size})]}, ranges)


def _refusal(
    sizes: Mapping[str, Iterable[tuple[Amounts, Amounts]]], ranges: Iterable[LimitRange]
) -> str:
    for each in ranges:
        breaches = [
            breach
            for item in each.spec.limits
            for requests, limits in sizes.get(item.type, ())
            for breach in _breaches(item, requests, limits)
        ]
        if breaches:
            return f"LimitRange {each.metadata.name}: {', '.join(dict.fromkeys(breaches))}"
    return ""


def _breaches(item: LimitRangeItem, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in quantity.amounts(quantity.in_milli(item.min, "min")).items():
        if min(requests.get(name, -1), limits.get(name, least)) < least:
            ask = quantity.show(name, requests[name]) if name in requests else "not specified"
            yield f"minimum {name} usage per {item.type} is {item.min[name]}, but request is {ask}"
    for name, most in quantity.amounts(quantity.in_milli(item.max, "max")).items():
        asked = max(limits.get(name, 0), requests.get(name, 0))
        if name not in limits or asked > most:
            limit = quantity.show(name, asked) if name in limits else "not specified"
            yield f"maximum {name} usage per {item.type} is {item.max[name]}, but limit is {limit}"
    for name, ratio in item.max_limit_request_ratio.items():
        rule = f"{name} max limit to request ratio per {item.type} is {ratio}"
        if not (requests.get(name) and limits.get(name)):
            yield f"{rule}, but a request or limit is not specified"
        elif (actual := Fraction(limits[name], requests[name])) > quantity.parse(ratio):
            yield f"{rule}, but provided ratio is {float(actual):g}"
