"""Resource claims, with the real kube-controller-manager to make them and to free their devices."""

import asyncio
import copy
import json
from contextlib import suppress

import pytest

from corefit.engine import Engine
from corefit.kube.client import connect
from corefit.kube.errors import OutcomeUnknown, Refused
from corefit.kube.resources import PODS
from corefit.objects.kinds import KINDS
from corefit.objects.resource_claims import FINALIZER
from corefit.scheduler.claims import ClaimBinder, ClaimFault
from lab import dra
from lab.dra import exact, gpus, resource_slice
from tests.cluster import until
from tests.engine.dra import allocated
from tests.scheduler.live import QUICK, bound, condition, create, node_of, told
from tests.scheduler.objects import HOSTNAME, node, pod

pytestmark = pytest.mark.cluster

CLAIM = "ResourceClaim"
TEMPLATE = dra.template("default/gpu", exact())


def claim_of(cluster, name):
    (status,) = until(lambda: cluster.get("Pod", name)["status"].get("resourceClaimStatuses"), 90)
    return cluster.get(CLAIM, status["resourceClaimName"])


def devices(claim):
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{each['pool']}/{each['device']}" for each in results]


def users(cluster, name):
    return {each["name"] for each in cluster.get(CLAIM, name)["status"].get("reservedFor", [])}


def allocate(cluster, name, *where):
    cluster.patch(CLAIM, name, {"metadata": {"finalizers": [FINALIZER]}})
    cluster.patch(CLAIM, name, allocated({}, *where), subresource="status")


def engine_of(cluster):
    engine = Engine()
    for kind in "Node", "DeviceClass", "ResourceSlice", CLAIM:
        for item in cluster.list(kind):
            engine.put(KINDS[kind].read(json.dumps(item).encode()))
    return engine


def decided(cluster, engine, name):
    bind = engine.schedule(KINDS["Pod"].read(json.dumps(cluster.get("Pod", name)).encode()))
    engine.commit(bind)
    return bind


class Killed(BaseException):
    """As after SIGKILL, nothing is undone."""


def write(cluster, engine, bind, after_write=lambda: None, refusal=None):
    """Make the scheduler's writes for one pod, with a call after each that lands."""

    async def run():
        async with connect(cluster.kubeconfig) as client:

            def followed(send):
                async def sent(*arguments, **options):
                    answer = await send(*arguments, **options)
                    after_write()
                    return answer

                return sent

            watched = copy.copy(client)
            watched.patch, watched.replace = followed(client.patch), followed(client.replace)
            async with ClaimBinder(watched, engine).written(
                bind.pod, bind.reservations, lambda: True
            ):
                if refusal:
                    raise refusal
                body = {"metadata": {"name": bind.pod.name}, "target": {"name": bind.node}}
                await client.create(PODS.path("default", bind.pod.name, "binding"), body)

    asyncio.run(run())


def raising(error, at):
    count = iter(range(1, 99))

    def after_write():
        if next(count) == at:
            raise error

    return after_write


def test_claims_are_made_bound_released_and_reused(cluster, start):
    shared = dra.claim("default/shared", exact())
    create(cluster, node("a"), dra.device_class("gpu", "device.driver != ''"), TEMPLATE, shared)
    cluster.create(pod("first", "10m", resourceClaims=dra.uses(TEMPLATE)))
    cluster.create(pod("plain", "10m"))
    replica = start(**QUICK)
    bound(cluster, "plain")
    assert not condition(cluster, "first")  # Nothing is written while its claim is yet to be made.
    with dra.claim_controller(cluster):
        told(cluster, "first", "cannot allocate all claims")
        cluster.create(resource_slice("a", gpus(2)))
        assert bound(cluster, "first") == "a"
        claim = claim_of(cluster, "first")
        assert (devices(claim), claim["metadata"]["finalizers"]) == (["a/gpu-0"], [FINALIZER])

        names = {f"user-{number}" for number in range(4)}
        create(cluster, *(pod(name, "10m", resourceClaims=dra.uses(shared)) for name in names))
        assert all(bound(cluster, name) for name in names)
        assert (devices(cluster.get(CLAIM, "shared")), users(cluster, "shared")) == (
            ["a/gpu-1"],
            names,
        )

        cluster.create(pod("second", "10m", resourceClaims=dra.uses(TEMPLATE)))
        told(cluster, "second", "cannot allocate all claims")
        cluster.patch("Pod", "first", {"status": {"phase": "Succeeded"}}, subresource="status")
        bound(cluster, "second")
        assert devices(claim_of(cluster, "second")) == ["a/gpu-0"]

        broken = dra.template("default/broken", exact(1, "device.attributes['a.b'].c"))
        create(cluster, broken, pod("broken", "10m", resourceClaims=dra.uses(broken)))
        for name in names:
            cluster.delete("Pod", name)
        assert told(cluster, "broken", "no such key: c")["reason"] == "SchedulerError"

        allocate(cluster, "shared", "a", "gpu-0")  # Another scheduler might do this.
        until(lambda: replica.metric("corefit_devices_held_twice") == 1)
        assert f"device {dra.DRIVER}/a/gpu-0 is held by both" in replica.log


def test_after_a_kill_between_any_two_writes_no_device_is_given_twice_or_lost(cluster, start):
    """Each pod has two claims, and so four writes before its bind. Every other pod is deleted."""
    second = dra.template("default/second", exact())
    create(cluster, node("a"), node("b"), dra.device_class(), TEMPLATE, second)
    create(cluster, resource_slice("a", gpus(16)), resource_slice("b", gpus(2)))

    def new(name, **spec):
        cluster.create(pod(name, "10m", resourceClaims=dra.uses(TEMPLATE, second), **spec))
        until(
            lambda: len(cluster.get("Pod", name)["status"].get("resourceClaimStatuses", ())) == 2,
            90,
        )

    with dra.claim_controller(cluster):
        for writes in range(1, 5):
            for name in f"kept-{writes}", f"deleted-{writes}":
                new(name, nodeSelector={HOSTNAME: "a"})
                engine = engine_of(cluster)
                with pytest.raises(Killed):
                    write(cluster, engine, decided(cluster, engine, name), raising(Killed, writes))
                assert not node_of(cluster, name)
        # This one is left with a device on a node that can no longer take it.
        new("moved")
        cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
        engine = engine_of(cluster)
        with pytest.raises(Killed):
            write(cluster, engine, decided(cluster, engine, "moved"), raising(Killed, 2))
        cluster.patch("Node", "a", {"spec": {"unschedulable": False}})
        cluster.patch("Node", "b", {"spec": {"unschedulable": True}})

        for writes in range(1, 5):
            cluster.delete("Pod", f"deleted-{writes}")
        late = [f"late-{number}" for number in range(3)]
        for name in late:
            new(name)
        start(**QUICK)
        assert {
            bound(cluster, name) for name in [*(f"kept-{n}" for n in range(1, 5)), "moved", *late]
        } == {"a"}
        held = sorted(device for claim in cluster.list(CLAIM) for device in devices(claim))
        assert held == sorted(f"a/gpu-{number}" for number in range(16))


@pytest.fixture
def ready(cluster):
    """An engine, and its decision for a pod with the claim `c`."""
    claim = dra.claim("default/c", exact())
    create(cluster, node("a"), dra.device_class(), resource_slice("a", gpus(2)), claim)
    cluster.create(pod("p", resourceClaims=dra.uses(claim)))
    return (engine := engine_of(cluster)), decided(cluster, engine, "p")


def test_a_harmless_conflict_and_a_lost_answer_are_both_overcome(cluster, ready):
    cluster.patch(CLAIM, "c", {"metadata": {"labels": {"changed": "yes"}}})
    write(cluster, *ready, raising(OutcomeUnknown("lost"), 2))
    assert (node_of(cluster, "p"), devices(cluster.get(CLAIM, "c"))) == ("a", ["a/gpu-0"])


def test_a_rivals_allocation_stands(cluster, ready):
    allocate(cluster, "c", "a", "gpu-1")
    with pytest.raises(ClaimFault, match="somebody else"):
        write(cluster, *ready)
    assert (node_of(cluster, "p"), devices(cluster.get(CLAIM, "c"))) == (None, ["a/gpu-1"])


def test_a_failed_bind_is_undone_and_its_device_is_held_until_the_watch_shows_it(cluster, ready):
    engine, _ = ready
    with suppress(Refused):
        write(cluster, *ready, refusal=Refused("no", 403))
    assert (users(cluster, "c"), devices(cluster.get(CLAIM, "c"))) == (set(), ["a/gpu-0"])
    engine.take_back("default/p")
    other = cluster.create(dra.claim("default/other", exact()))
    engine.put(KINDS[CLAIM].read(json.dumps(other).encode()))
    cluster.create(pod("q", resourceClaims=dra.uses(other)))
    assert decided(cluster, engine, "q").reservations[0].allocation.ids[0][2] == "gpu-1"


def test_shares_and_extended_resources_are_written_as_the_api_server_wants(cluster, start):
    resource, size = "example.com/gpu", {"capacity": {"requests": {"bandwidth": "4G"}}}
    nic = dra.device("nic", capacity={"bandwidth": "10G"}, allowMultipleAllocations=True)
    served = dra.device_class("gpu", "device.driver != 'nic'", extendedResourceName=resource)
    create(cluster, node("a"), served, dra.device_class("nic", "device.driver == 'nic'"))
    create(cluster, resource_slice("a", gpus(2)), resource_slice("a", [nic], "nic"))
    for name in "xyz":
        claim = dra.claim(f"default/{name}", exact(of="nic", **size))
        create(cluster, claim, pod(name, "10m", resourceClaims=dra.uses(claim)))
    uid = cluster.create(pod("p", "10m", limits={resource: "2"}))["metadata"]["uid"]
    # A leader that was killed has left the pod's claim behind, with one of the devices.
    cluster.create(dra.claim(f"default/{(left := f'p-extended-resources-{uid[:8]}')}", exact()))
    allocate(cluster, left, "a", "gpu-0")
    start(**QUICK)
    assert [bound(cluster, name) for name in "xyp"] == ["a"] * 3
    told(cluster, "z", "cannot allocate all claims")
    status = cluster.get("Pod", "p")["status"]["extendedResourceClaimStatus"]
    assert devices(cluster.get(CLAIM, status["resourceClaimName"])) == ["a/gpu-0", "a/gpu-1"]
    assert status["requestMappings"][0]["containerName"] == "app"
