"""The scheduler's pure parts, with a dict for an API server and a clock that is wound by hand."""

import asyncio
import copy
from itertools import count

import aiohttp
import msgspec
from msgspec.structs import replace

from corefit.engine import Bind
from corefit.engine.config.parse import parse_config
from corefit.kube.watch import Change
from corefit.scheduler import attempts, decider
from corefit.scheduler.extender import Extender
from corefit.scheduler.intake import Intake
from corefit.scheduler.state import SchedulerState
from tests.scheduler.objects import configuration


class Simulation:
    def __init__(self, *objects, **fields):
        fields.setdefault("profiles", [{"schedulerName": "corefit"}])
        config = parse_config(msgspec.json.encode(configuration(**fields)))
        exact = {name: replace(p, require_exact=True) for name, p in config.profiles.items()}
        self.config = config._replace(profiles=exact)
        self.state = SchedulerState(self.config)
        self.intake = Intake(self.state)
        self.now = 1000.0
        self.objects = {}
        self.binds = {}  # the last one decided, by the pod's name
        self.evicted = []
        self._serial = count(1)
        self.put(*objects)

    def put(self, *objects):
        for item in map(copy.deepcopy, objects):
            metadata = item["metadata"]
            metadata.setdefault("uid", f"uid-{next(self._serial)}")
            metadata["resourceVersion"] = str(next(self._serial))
            self.objects[item["kind"], metadata["name"]] = item
            self._tell("MODIFIED", item)

    def update(self, name, kind="Pod", **parts):
        item = self.objects[kind, name]
        self.put(item | {key: item.get(key, {}) | part for key, part in parts.items()})

    def delete(self, name, kind="Pod"):
        self._tell("DELETED", self.objects.pop((kind, name)))

    def run(self, after=0, confirm=True):
        """Let time pass, and decide all that can be. Returns the new placements."""
        self.now += after
        self.state.expire(self.now)
        placed = asyncio.run(self._decide())
        for name in placed if confirm else ():
            attempts.bound(self.state, self.binds[name], self.now)
            self.confirm(name)
        return placed

    def confirm(self, name):
        """The watch shows the pod as its Binding left it."""
        binding, metadata = self.binds[name], self.objects["Pod", name]["metadata"]
        annotations = metadata.get("annotations", {}) | binding.annotations
        self.update(
            name, spec={"nodeName": binding.pod.node}, metadata={"annotations": annotations}
        )

    def queued(self, name):
        return self.state.backlog.pods[f"default/{name}"]

    def why(self, name):
        return self.queued(name).judged.message

    def metric(self, sample, **labels):
        return self.state.metrics.registry.get_sample_value(sample, labels)

    def attempts(self):
        return self.state.metrics.attempts.total()

    async def _decide(self):
        placed = {}
        async with aiohttp.ClientSession() as session:
            extenders = [Extender(e, session, self.state.documents) for e in self.config.extenders]
            while queued := attempts.next_pod(self.state, self.now):
                for step in await decider.decide(self.state, extenders, queued, lambda: self.now):
                    match step:
                        case attempts.Binding(bind=Bind(pod=pod)):
                            placed[pod.name], self.binds[pod.name] = pod.node, step
                        case decider.Eviction(victims=victims):
                            self.evicted += (each.name for each in victims)
        return placed

    def _tell(self, type, item):
        metadata = item["metadata"]
        key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
        change = Change(type, key, metadata["uid"], msgspec.Raw(msgspec.json.encode(item)))
        self.intake.apply(item["kind"], change, self.now)
