"""The agent's manage mode in this process, with a stand-in for the runtime and no API server."""

import asyncio
import errno
import json
import os
from contextlib import ExitStack, suppress
from unittest import mock

import msgspec
from prometheus_client import CollectorRegistry

from corefit.agent import cgroups, config
from corefit.agent.bursting import Bursting
from corefit.agent.manage import shell
from corefit.agent.source import Context, PodChange
from corefit.hardware import cpuset
from corefit.objects.node import read_node
from corefit.objects.pod import read_pod
from lab.runtime import PATIENCE, Runtime, write_as_the_kernel


def container(name, cpus=None, *, memory="64Mi", request=None, sidecar=False):
    """Its limit is `cpus`. It is fit for a Guaranteed pod unless it has another `request`."""
    resources = {"limits": {"cpu": str(cpus), "memory": memory}} if cpus else {}
    resources |= {"requests": {"cpu": str(request)}} if request else {}
    return {"name": name, "resources": resources} | ({"restartPolicy": "Always"} if sidecar else {})


def pod(name, *containers, inits=(), annotations=None, uid=None, **spec):
    return {
        "metadata": {"name": name, "uid": uid or f"uid-{name}", "annotations": annotations or {}},
        "spec": {"containers": containers, "initContainers": inits, "nodeName": "node", **spec},
        "status": {},
    }


class ManagedNode(Runtime):
    """`settings` are cachefit's, in the kubelet's words. The agent is started on entry."""

    def __init__(self, machine, **settings):
        super().__init__(machine)
        self.config = {"cachefit": {"clusterSettings": settings}}
        self.pods = {}  # what the API server has, by UID
        self.warnings = []
        self.manager, self.schedulers = None, ("corefit",)

    async def __aenter__(self):
        await super().__aenter__()
        self._patches = ExitStack()
        self._patches.enter_context(mock.patch.object(cgroups, "_write", write_as_the_kernel))
        self._patches.enter_context(mock.patch.object(shell, "REDIAL", 0))
        await self.start_agent()
        return self

    async def __aexit__(self, *error):
        with self._patches:
            try:
                await self.kill_agent()
            finally:
                await super().__aexit__(*error)

    async def start_agent(self):
        def warn(pod, reason, message):
            self.warnings.append((pod.name, reason, message))

        self.registry = CollectorRegistry()
        self.bursting = Bursting(self.root, self.registry, warn)
        context = Context(
            self.root, self.registry, self.bursting, warn, self._changed, self.schedulers
        )
        self.manager = shell.Manager(context)
        self.task = asyncio.create_task(self.manager.run())
        self.configure()
        self._announce(self.pods)
        await self.synchronized()

    async def kill_agent(self):
        """Manage mode tidies nothing up as it ends, so this is as good as SIGKILL."""
        if self.manager:
            self.manager = None
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task
            self.hang_up()

    def configure(self, **labels):
        parsed = config.parse(json.dumps(self.config).encode())
        node = {"metadata": {"name": "node", "labels": labels}}
        self.manager.configure(parsed, read_node(json.dumps(node).encode()))
        self.bursting.configure(parsed.burst)

    def put(self, pod):
        """The pod is bound to the node, or has changed."""
        self.pods[pod["metadata"]["uid"]] = pod
        self._announce([pod["metadata"]["uid"]])

    def delete(self, pod):
        del self.pods[pod["metadata"]["uid"]]
        self._announce([pod["metadata"]["uid"]])

    async def run(self, pod, name="app"):
        """Create and start one container, and give its ID."""
        id_ = await self.create(pod, name)
        await self.start(id_)
        return id_

    async def launch(self, pod):
        self.put(pod)
        return await self.run(pod)

    async def until(self, probe, seconds=PATIENCE):
        """For what the agent does in the background."""
        async with asyncio.timeout(seconds):
            while not probe():
                await asyncio.sleep(0.002)

    def read_only(self, number=errno.EROFS):
        """Within this context, the agent cannot write to cgroups."""
        error = OSError(number, os.strerror(number))
        return mock.patch.object(cgroups, "_write", side_effect=error)

    @property
    def ledger(self):
        return self.manager.report().ledger

    def metric(self, name):
        return self.registry.get_sample_value(f"corefit_manage_{name}")

    def _announce(self, uids):
        if not self.manager:
            return
        raws = {uid: msgspec.Raw(json.dumps(self.pods[uid])) for uid in uids if uid in self.pods}
        changes = [PodChange(uid, read_pod(raw), raw) for uid, raw in raws.items()]
        changes += [PodChange(uid, None, None) for uid in uids if uid not in raws]
        self.manager.update_pods(changes, synced=True)
        for raw in raws.values():
            self.bursting.update_pod(raw)

    def _changed(self):
        if self.manager and (report := self.manager.report()):
            self.bursting.set_pinned(cpuset.union(report.ledger.holders.values()))
