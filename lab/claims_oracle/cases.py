"""Where corefit differs from a recorded case."""

import re

import msgspec

from corefit.engine import Bind, Profile
from corefit.objects import quantity
from corefit.objects.manifests import events_in
from corefit.objects.resource_claims import Allocation
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Planner
from corefit.planner.scenario import compose

_APPENDED = re.compile(r" (still not schedulable|no new claims to deallocate).*")
_GENERATED = re.compile(r"\bpod-\d+-(claim-\d+-\d)-\w{5}")  # We name such a claim by its template.


def differences(case):
    """A line for each pod that fares otherwise than it did under kube-scheduler."""
    objects = msgspec.json.encode(case["objects"] + [probe["pod"] for probe in case["probes"]])
    cluster = SimulatedCluster(compose(list(events_in(objects, case["name"])), [], Profile()))
    outcomes, lines = Planner(cluster, retry=False).run(), []
    for outcome, probe in zip(outcomes, case["probes"], strict=True):
        ours, theirs = _decided(outcome.decision), _recorded(probe["expect"])
        if ours != theirs:
            lines.append(f"{outcome.pod.key}: gets {ours}, but under kube-scheduler {theirs}")
    return lines


def _decided(decision):
    if not isinstance(decision, Bind):
        return decision.message
    return decision.node, {each.name: _gist(each.allocation) for each in decision.reservations}


def _recorded(expect):
    if not expect["node"]:
        return _GENERATED.sub(r"\1", _APPENDED.sub("", expect["message"]))
    allocations = msgspec.convert(expect["allocations"], dict[str, Allocation])
    return expect["node"], {name: _gist(each) for name, each in allocations.items()}


def _gist(allocation):
    """All of it but the ids of shares, and the tolerations, which 1.34 does not copy."""
    results = [
        " ".join([each.request, *each.id[1:], *["admin"] * each.admin_access])
        + "".join(f" {quantity.whole(amount)}" for amount in each.consumed_capacity.values())
        for each in allocation.devices.results
    ]
    rest = allocation.devices.config, allocation.node_selector
    return results, msgspec.json.encode(rest, order="sorted").decode()
