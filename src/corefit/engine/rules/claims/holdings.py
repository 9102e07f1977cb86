"""Which devices each node can use, and which claims hold them.

This is an index over the cluster's objects. It logs the row of each node that a change bears on,
so whatever was worked out for that node is worked out again, as it is when a pod comes or goes.
"""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from corefit.engine.rules.claims.extended import ExtendedClaim
from corefit.engine.rules.claims.pools import DeviceId, NodeDevices, PoolId
from corefit.engine.rules.claims.search import Stock
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.reservations import Reservation
from corefit.objects import quantity
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import AllocatedDevice, Allocation, ResourceClaim
from corefit.objects.resource_slices import DeviceTaintRule, ResourceSlice

T = TypeVar("T")

DEVICES = "a device was freed or published"
UNMADE = ":"  # in the key of a claim that is yet to be made, between its pod's key and its name
_USERS = "the users of a claim"
_SHARED = ""  # in place of a node's name, for slices that several nodes may use


class ClaimReservation(Reservation, frozen=True):
    """The devices of a claim that a placed pod uses. It stands for as long as such a pod does."""

    kind: ClassVar[str] = "ClaimReservation"
    changes: ClassVar[str] = ResourceClaim.kind
    name: str  # the pod's name for the claim
    uid: str  # none for a claim that has yet to be made
    allocation: Allocation
    warnings: tuple[str, ...] = ()
    is_far: bool = False  # whether one of the devices is away from its container's CPUs
    extended: ExtendedClaim | None = None  # if it is for the scheduler to make the claim

    def is_settled_by(self, latest: ApiObject) -> bool:
        """It ends early only if somebody else has replaced the claim, or given it other devices."""
        assert isinstance(latest, ResourceClaim)
        other = latest.allocation and latest.allocation.ids != self.allocation.ids
        return self.uid not in ("", latest.uid) or bool(other)


class Holdings:
    def __init__(self, cluster: Cluster) -> None:
        self.holders: dict[DeviceId, list[tuple[str, AllocatedDevice]]] = {}  # with claims' keys
        self._users: dict[str, set[str]] = {}  # by claim: the pods on nodes that name it
        self._cluster = cluster
        self._allocations: dict[str, Allocation] = {}  # by claim, whether written or reserved
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._pools: dict[str, set[PoolId]] = {}  # by node
        self._rules: dict[str, DeviceTaintRule] = {}
        self._devices: dict[str, NodeDevices] = {}  # by node
        self._stocks: dict[str, Stock] = {}  # by node
        cluster.on_object.append(self._object_changed)
        cluster.on_node.append(self._node_changed)
        cluster.on_pod.append(self._count_user)

    def devices_of(self, info: NodeInfo) -> NodeDevices:
        if not (found := self._devices.get(info.name)):
            pools = {*self._pools.get(info.name, ()), *self._pools.get(_SHARED, ())}
            slices = [(pool, list(self._slices[pool].values())) for pool in pools]
            rules = [rule for _, rule in sorted(self._rules.items())]
            found = self._devices[info.name] = NodeDevices(info.node, slices, rules)
        return found

    def stock_of(self, info: NodeInfo) -> Stock:
        if not (found := self._stocks.get(info.name)):
            found = self._stocks[info.name] = self._count_stock(self.devices_of(info))
        return found

    def users_of(self, key: str) -> set[str]:
        """The pods that are placed and name the claim, or that it is reserved for."""
        claim, namespace = self._cluster.store.get(ResourceClaim, key), key.partition("/")[0]
        self._cluster.store.read((_USERS, key))
        reserved = {f"{namespace}/{each.name}" for each in claim.reserved_for} if claim else set()
        return reserved.union(self._users.get(key, ()))

    def describe(self, key: str) -> str:
        """A claim, by its users if it has any."""
        pod, unmade, _ = key.partition(UNMADE)
        users = [pod] if unmade else sorted(self.users_of(key))
        if not users:
            return f"claim {key}"
        return f"pod {users[0]}" + f" and {len(users) - 1} more" * (len(users) > 1)

    def _count_stock(self, devices: NodeDevices) -> Stock:
        busy, used, left = 0, 0, list(devices.sizes)
        for number, each in enumerate(devices.devices):
            if not (holders := self.holders.get(each.id)):
                continue
            used |= 1 << number
            if not each.device.allow_multiple_allocations:
                busy |= 1 << number
                continue
            for _, held in holders:
                busy |= (not held.share_id) << number
                for name, amount in held.consumed_capacity.items():
                    if (budget := devices.budgets.get((each.id, name))) is not None:
                        left[budget] -= quantity.milli(amount)
        for device, draws in devices.counters.items():
            for budget, amount in draws if device in self.holders else ():
                left[budget] -= amount
        return Stock(busy, used if devices.counters else 0, tuple(left))

    def _object_changed(self, old: ApiObject | None, new: ApiObject | None) -> None:
        if isinstance(changed := old or new, ResourceClaim | ClaimReservation):
            self._claim_changed(changed.key)
        elif isinstance(changed, DeviceTaintRule):
            self._rules.pop(changed.key, None)
            self._rules |= {new.key: new} if isinstance(new, DeviceTaintRule) else {}
            self._forget(self._cluster.named)
        elif isinstance(changed, ResourceSlice):
            for each, present in (old, False), (new, True):
                if isinstance(each, ResourceSlice):
                    self._slice_changed(each, present)

    def _claim_changed(self, key: str) -> None:
        store = self._cluster.store
        claim, reserved = store.peek(ResourceClaim, key), store.peek(ClaimReservation, key)
        new = (claim and claim.allocation) or (reserved.allocation if reserved else None)
        old = self._allocations.pop(key, None)
        if new:
            self._allocations[key] = new
        if new == old:
            return
        freed, taken = _held(old), _held(new)
        for each in freed:
            if others := [holder for holder in self.holders.pop(each.id, ()) if holder[0] != key]:
                self.holders[each.id] = others
            store.news.add(DEVICES)
        for each in taken:
            self.holders.setdefault(each.id, []).append((key, each))
        for pool in {(each.driver, each.pool) for each in freed + taken}:
            self._touch(self._nodes_of(pool))

    def _slice_changed(self, changed: ResourceSlice, present: bool) -> None:
        pool, node = (changed.spec.driver, changed.spec.pool.name), changed.spec.node_name
        slices = self._slices.setdefault(pool, {})
        slices[changed.key] = changed
        self._forget(self._nodes_of(pool))
        if present:
            self._pools.setdefault(node, set()).add(pool)
            return
        del slices[changed.key]
        if not any(each.spec.node_name == node for each in slices.values()):
            _discard(self._pools, node, pool)
        if not slices:
            del self._slices[pool]

    def _nodes_of(self, pool: PoolId) -> Iterable[str]:
        names = {each.spec.node_name for each in self._slices.get(pool, {}).values()}
        return self._cluster.named if _SHARED in names else names

    def _forget(self, nodes: Iterable[str]) -> None:
        """These nodes' devices have themselves changed."""
        for name in nodes:
            self._devices.pop(name, None)
        self._touch(nodes)
        self._cluster.store.news.add(DEVICES)

    def _touch(self, nodes: Iterable[str]) -> None:
        for name in nodes:
            self._stocks.pop(name, None)
            if info := self._cluster.named.get(name):
                self._cluster.log.append(info.row)

    def _node_changed(self, info: NodeInfo, old: Node) -> None:
        self._devices.pop(info.name, None)
        self._stocks.pop(info.name, None)

    def _count_user(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        for each in pod.spec.resource_claims:
            if each.resource_claim_name:
                key = f"{pod.namespace}/{each.resource_claim_name}"
                if sign > 0:
                    self._users.setdefault(key, set()).add(pod.key)
                else:
                    _discard(self._users, key, pod.key)
                self._cluster.store.change(
                    (_USERS, key), gone=key not in self._users, helpful=sign < 0
                )


def _held(allocation: Allocation | None) -> list[AllocatedDevice]:
    """Admin access holds nothing."""
    return [r for r in allocation.devices.results if not r.admin_access] if allocation else []


def _discard(sets: dict[str, set[T]], key: str, member: T) -> None:
    sets.get(key, set()).discard(member)
    if not sets.get(key, True):
        del sets[key]
