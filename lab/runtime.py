"""A stand-in for containerd: NRI on a real socket, over a folder that stands for a node's files.

It keeps to containerd's habits where they matter to a plugin. It carries on without one, lists no
container that has exited, ignores a failed update, and writes a container's whole spec to its
cgroup at every update. Pods are given as manifests, and sized as the kubelet would size them.

With `crio` set it has CRI-O's habits instead, as read in its source: it names a pod's cgroup by the
last slice alone, fails a call whose updates fail, and starts a container that a plugin refuses.
"""

import asyncio
import itertools
import shutil
import tempfile
from pathlib import Path

from corefit.agent.nri import plugin
from corefit.agent.nri.messages import METHODS, ContainerState, RuntimeEvent, pb
from corefit.agent.nri.wire import Channel, Packet, PacketKind, Wire
from corefit.hardware import cpuset
from corefit.hardware.sources import read_machine
from corefit.objects import quantity
from lab.kubelet_oracle.machine import write_files

PERIOD = 100_000
NODE_MEMORY = 4 << 30
PATIENCE = 30  # seconds
_NEW_CGROUP = {"cpu.max.burst": 0, "cpu.stat": "usage_usec 0 nr_throttled 0"}


class Failed(Exception):
    """The plugin refused."""


class Runtime:
    def __init__(self, machine: str):
        self.machine = read_machine(machine)
        self.sandboxes, self.containers = {}, {}  # by the pod's UID, and by ID
        self.updated = []  # the ID in each update so far; each would cost a call to runc
        self.updates_fail = self.crio = False
        self.loses_next_reply = False  # as when a plugin dies before it can answer
        self.page = 1000  # containers in each part of a Synchronize
        self._wire, self._events, self._pod_cgroups = None, 0, {}
        self._ids, self._streams = itertools.count(), itertools.count(1, 2)
        self.busy = asyncio.Lock()  # it makes one call at a time
        self._synchronized = asyncio.Event()

    async def __aenter__(self):
        # In memory, for speed, and with a path short enough for a socket.
        self.root = Path(tempfile.mkdtemp(prefix="corefit-", dir="/dev/shm"))
        _write_machine(self.root, self.machine)
        write_files(self.root / "sys/fs/cgroup", {"cgroup.controllers": "cpuset cpu"})
        (socket := self.root / plugin.SOCKET.lstrip("/")).parent.mkdir(parents=True)
        self._server = await asyncio.start_unix_server(self._accept, socket)
        return self

    async def __aexit__(self, *_):
        self.hang_up()
        self._server.close()
        shutil.rmtree(self.root)

    async def synchronized(self):
        await asyncio.wait_for(self._synchronized.wait(), PATIENCE)

    def hang_up(self):
        """All that a plugin sees of a restart."""
        if self._wire:
            self._wire.close()
        self._wire = None
        self._synchronized.clear()

    # What the kubelet asks for

    async def create(self, pod, name):
        """Gives the new container's ID."""
        sandbox, id_ = self._sandbox(pod), f"c{next(self._ids):063x}"
        asked = {"resources": _resources([_named(pod, name)])}
        made = pb.Container(id=id_, pod_sandbox_id=sandbox.id, name=name, linux=asked)
        try:
            reply = await self._tell(RuntimeEvent.CREATE_CONTAINER, pod=sandbox, container=made)
        except Failed:
            self._apply(await self._tell(RuntimeEvent.STOP_CONTAINER, pod=sandbox, container=made))
            raise
        if reply:
            assert id_ not in [update.container_id for update in reply.update]
            self._apply(reply)
            if reply.adjust.linux.resources.cpu.HasField("quota"):
                made.linux.resources.cpu.ClearField("quota")  # Merging would pass over a zero.
            made.linux.resources.MergeFrom(reply.adjust.linux.resources)
        made.state, self.containers[id_] = ContainerState.CREATED, made
        return id_

    async def start(self, id_):
        container = self.containers[id_]
        self._write_cgroup(container)
        try:
            await self._tell(RuntimeEvent.START_CONTAINER, **self._about(container))
        except Failed:
            if not self.crio:
                await self.stop(id_)
                raise
        container.state = ContainerState.RUNNING

    async def resize(self, id_, pod):
        """To what the manifest now says. The pod's quota rises first, or falls last."""
        container = self.containers[id_]
        asked, about = _resources([_named(pod, container.name)]), self._about(container)
        if rising := asked.cpu.shares.value > container.linux.resources.cpu.shares.value:
            self._limit_pod(about["pod"], pod)
        reply = await self._tell(RuntimeEvent.UPDATE_CONTAINER, **about, linux_resources=asked)
        container.linux.resources.MergeFrom(asked)
        self._write_cgroup(container)
        self._apply(reply)
        if not rising:
            self._limit_pod(about["pod"], pod)

    async def stop(self, id_, event=RuntimeEvent.STOP_CONTAINER):
        shutil.rmtree(self.cgroup(id_), ignore_errors=True)
        container = self.containers.pop(id_)
        container.state = ContainerState.STOPPED
        self._apply(await self._tell(event, **self._about(container)))

    # What the kernel would say

    def cgroup(self, id_):
        prefix = "crio" if self.crio else "cri-containerd"
        return self._pod_cgroups[self.containers[id_].pod_sandbox_id] / f"{prefix}-{id_}.scope"

    def cpus(self, id_):
        return cpuset.parse((self.cgroup(id_) / "cpuset.cpus").read_text()) or self.machine.online

    def mems(self, id_):
        every = cpuset.of(node.id for node in self.machine.numa)
        return cpuset.parse((self.cgroup(id_) / "cpuset.mems").read_text()) or every

    def quotas(self, id_):
        """The container's and its pod's, in millicores."""
        folder = self.cgroup(id_)
        words = [(each / "cpu.max").read_text().split()[0] for each in (folder, folder.parent)]
        return tuple(None if word == "max" else int(word) * 1000 // PERIOD for word in words)

    # Inside

    async def _accept(self, reader, writer):
        self.hang_up()
        wire = Wire(reader, writer)
        try:
            packet = await wire.receive()
            call = pb.Request.FromString(packet.body)
            assert (call.service, call.method) == (Channel.RUNTIME.service, "RegisterPlugin")
            async with self.busy:
                name = "cri-o" if self.crio else "stand-in"
                self._events = (await self._call(wire, "Configure", runtime_name=name)).events
                await wire.send(packet._replace(kind=PacketKind.RESPONSE, body=b""))
                pods, rest = self.sandboxes.values(), list(self.containers.values())
                while len(rest) > self.page:
                    part, rest = {"pods": pods, "containers": rest[: self.page]}, rest[self.page :]
                    reply, pods = await self._call(wire, "Synchronize", more=True, **part), ()
                    assert reply.more and not reply.update
                self._apply(await self._call(wire, "Synchronize", pods=pods, containers=rest))
                self._wire = wire
                self._synchronized.set()
        except ConnectionError:
            wire.close()

    async def _tell(self, event, **fields):
        """The reply, or None if no plugin gave one."""
        method = event.method
        if event in (RuntimeEvent.START_CONTAINER, RuntimeEvent.REMOVE_CONTAINER):
            method, fields = "StateChange", {"event": event, **fields}
        async with self.busy:
            if not (self._wire and self._events >> event - 1 & 1):
                return None
            try:
                reply = await self._call(self._wire, method, **fields)
            except ConnectionError:
                return self.hang_up()
            if self.loses_next_reply:
                self.loses_next_reply = False
                return self.hang_up()
            return reply

    async def _call(self, wire, method, **fields):
        asked, answered = METHODS[method]
        payload, stream = asked(**fields).SerializeToString(), next(self._streams)
        call = pb.Request(service=Channel.PLUGIN.service, method=method, payload=payload)
        await wire.send(
            Packet(Channel.PLUGIN, stream, PacketKind.REQUEST, call.SerializeToString())
        )
        async with asyncio.timeout(PATIENCE):
            packet = await wire.receive()
        assert packet[:3] == (Channel.PLUGIN, stream, PacketKind.RESPONSE), "an unsolicited call"
        response = pb.Response.FromString(packet.body)
        if response.status.code:
            raise Failed(response.status.message)
        return answered.FromString(response.payload)

    def _apply(self, reply):
        for update in getattr(reply, "update", ()):
            self.updated.append(update.container_id)
            if self.crio and self.updates_fail and not update.ignore_failure:
                raise Failed("failed to update containers")
            if not self.updates_fail and (container := self.containers.get(update.container_id)):
                container.linux.resources.MergeFrom(update.linux.resources)
                if container.state == ContainerState.RUNNING:
                    self._write_cgroup(container)

    def _about(self, container):
        return {"pod": self.sandboxes[container.pod_sandbox_id], "container": container}

    def _sandbox(self, pod):
        metadata = pod["metadata"]
        annotations = metadata.get("annotations", {})
        uid = annotations.get("kubernetes.io/config.mirror", metadata["uid"])
        if uid not in self.sandboxes:
            sizes = [each.get("resources", {}) for each in _every(pod)]
            guaranteed = all(size.get("limits") and "requests" not in size for size in sizes)
            above = "kubepods" if guaranteed else "kubepods-burstable.slice/kubepods-burstable"
            parent = f"/kubepods.slice/{above}-pod{uid.replace('-', '_')}.slice"
            self._pod_cgroups[uid] = self.root / f"sys/fs/cgroup{parent}"
            linux = {
                "cgroup_parent": parent.rpartition("/")[2] if self.crio else parent,
                "pod_resources": _pod_resources(pod),
            }
            self.sandboxes[uid] = pb.Pod(
                id=uid,
                uid=uid,
                linux=linux,
                name=metadata["name"],
                namespace=metadata.get("namespace", "default"),
                annotations=annotations,
            )
            self._limit_pod(self.sandboxes[uid], pod)
        return self.sandboxes[uid]

    def _limit_pod(self, sandbox, pod):
        folder = self._pod_cgroups[sandbox.id]
        write_files(folder, {"cpu.max": _cpu_max(_pod_resources(pod).cpu)} | _NEW_CGROUP)

    def _write_cgroup(self, container):
        cpu, folder = container.linux.resources.cpu, self.cgroup(container.id)
        files = {"cpuset.cpus": cpu.cpus, "cpuset.mems": cpu.mems}
        if folder.exists():
            files = {name: text for name, text in files.items() if text}
        else:
            files |= _NEW_CGROUP
        write_files(folder, files | {"cpu.max": _cpu_max(cpu)})


def write_as_the_kernel(folder, name, value):
    """For `corefit.agent.cgroups._write`: a real `cpu.max` keeps its period."""
    with Path(folder, name).open("r+") as file:
        file.write(f"{value} {PERIOD}\n" if name == "cpu.max" else f"{value}\n")
        file.truncate()


def _cpu_max(cpu):
    return f"{cpu.quota.value if cpu.quota.value > 0 else 'max'} {PERIOD}"


def _every(pod):
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def _named(pod, name):
    """An ephemeral container is not in the lists, and has no resources."""
    return next((each for each in _every(pod) if each["name"] == name), {})


def _pod_resources(pod):
    lasting, moments = [], []
    for each in _every(pod):
        moments.append(_resources([*lasting, each]))
        if each in pod["spec"]["containers"] or "restartPolicy" in each:
            lasting.append(each)
    return max(moments, key=lambda each: each.cpu.quota.value or float("inf"))


def _resources(containers):
    def amounts(name, *kinds):
        for size in (each.get("resources", {}) for each in containers):
            given = [size[kind][name] for kind in kinds if name in size.get(kind, {})]
            yield quantity.milli(given[0]) if given else 0

    shares = sum(amounts("cpu", "requests", "limits")) * 1024 // 1000
    cpu = {"shares": {"value": min(max(shares, 2), 1 << 18)}, "period": {"value": PERIOD}}
    if all(limits := list(amounts("cpu", "limits"))):
        cpu["quota"] = {"value": sum(limits) * PERIOD // 1000}
    memory = sum(amounts("memory", "limits")) // 1000
    return pb.Resources(cpu=cpu, memory={"limit": {"value": memory}})


def _write_machine(root, machine):
    def among(groups, cpu):
        return next(each for each in groups if each.cpus >> cpu & 1)

    system = root / "sys/devices/system"
    write_files(system / "cpu", {"online": cpuset.show(machine.online)})
    for core in machine.cores:
        for cpu in cpuset.members(core):
            socket, cache = among(machine.sockets, cpu), among(machine.l3, cpu)
            topology = {
                "thread_siblings_list": cpuset.show(core),
                "physical_package_id": socket.id,
                "core_siblings_list": cpuset.show(socket.cpus),
            }
            write_files(system / f"cpu/cpu{cpu}/topology", topology)
            l3 = {"id": cache.id, "level": 3, "shared_cpu_list": cpuset.show(cache.cpus)}
            write_files(system / f"cpu/cpu{cpu}/cache/index3", l3 | {"type": "Unified"})
    for node in machine.numa:
        meminfo = f"Node {node.id} MemTotal: {NODE_MEMORY >> 10} kB"
        files = {"cpulist": cpuset.show(node.cpus), "meminfo": meminfo}
        write_files(system / f"node/node{node.id}", files)
