"""Random devices and claims.

kube-scheduler 1.34 takes slices and nodes in no fixed order. So each class has its devices in one
slice for any node, and a pod either names its node or ranks them all.

A case has at most one of the later features. When kube-scheduler rejects a device for a taint or a
constraint it forgets to give back the device's counters, so counters come with neither.
"""

import random

from lab import dra
from lab.dra import NUMA, PCIE_ROOT, device, exact, manifest

HOSTNAME = "kubernetes.io/hostname"
NODES = ["node-0", "node-1", "node-2"]
PODS = 20
_LATER = "taints", "counters", "capacity", "extended"
GPU, NIC, SEAT = dra.DRIVER, "nic.example.com", "seat.example.com"
EXTENDED = "example.com/gpu"
_OWN, _SIZES = f'device.attributes["{GPU}"]', f'device.capacity["{GPU}"]'
_SELECTORS = [
    f"{_OWN}.index >= #",
    f"{_OWN}.index % 3 != #",
    f'{_OWN}.model.startsWith("large")',
    f'{_OWN}["model"].find("[0-9]+") in ["#0", "40"]',
    f'{_SIZES}.memory.compareTo(quantity("#0Gi")) > 0',
    f'{_SIZES}.memory.add(quantity("#Gi")) == quantity("40960Mi") || {_OWN}.index == #',
    f'{_OWN}.firmware.isLessThan(semver("2.#.0"))',
    f"cel.bind(gpu, {_OWN}, has(gpu.linked) && gpu.linked)",
    f"{_OWN}.?linked.orValue(true)",
    f'!has(device.attributes["other.example.com"].index) && "linked" in {_OWN}',
    'device.attributes["resource.kubernetes.io"].numaNode == # % 2',
]
_FAILING = f"{_OWN}.linked"  # Some devices lack it.
_TAINT = {"key": "example.com/worn", "value": "yes", "effect": "NoSchedule"}


def draft(seed, index, later):
    feature = _LATER[index % len(_LATER)] if later else "plain"
    case = _Draft(random.Random(name := f"{feature}-{seed}-{index}"), feature)
    probes = [{"pod": case.pod(number)} for number in range(PODS)]
    return {"name": name, "objects": case.objects, "probes": probes}


class _Draft:
    def __init__(self, rng, feature):
        self._rng, self._feature, self._claims = rng, feature, []
        namespace = manifest("Namespace", "lab", "v1")
        namespace["metadata"]["labels"] = {"resource.kubernetes.io/admin-access": "true"}
        settings = [{"opaque": {"driver": NIC, "parameters": {"mode": "plain"}}}]
        served = {"extendedResourceName": EXTENDED} if feature == "extended" else {}
        self.objects = [
            namespace,
            dra.device_class("gpu", f'device.driver == "{GPU}"', **served),
            dra.device_class("nic", f'device.driver == "{NIC}"', config=settings),
            dra.device_class("seat", f'device.driver == "{SEAT}"'),
        ]
        for name in NODES:
            size = {"cpu": "64", "memory": "64Gi", "pods": "110"}
            size |= {EXTENDED: "2"} if served and name == NODES[2] else {}
            node = manifest("Node", name, "v1", status={"capacity": size, "allocatable": size})
            node["metadata"]["labels"] = {HOSTNAME: name, "rack": rng.choice("ab")}
            self.objects += [node, self._gpus(name), dra.resource_slice(name, self._nics(), NIC)]
        rack = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}
        reach = rng.choice([{"allNodes": True}, {"nodeSelector": {"nodeSelectorTerms": [rack]}}])
        seats = [device(f"seat-{n}") for n in range(4)]
        self.objects.append(dra.resource_slice("site", seats, SEAT, **reach))
        stale = dra.resource_slice(NODES[0], dra.gpus(2), name="stale", generation=0)
        self.objects.append(stale)

    def pod(self, number):
        rng, sources = self._rng, []
        for part in range(rng.choice([1, 1, 1, 2])):
            if self._claims and self._chance(0.2):
                sources.append(rng.choice(self._claims))
            else:
                sources.append(self._source(f"lab/claim-{number}-{part}"))
        sources = list({each["metadata"]["name"]: each for each in sources}.values())
        container = {"name": "main", "image": "app"}
        spec = {"containers": [container], "resourceClaims": dra.uses(*sources)}
        if self._feature == "extended" and self._chance(0.5):
            container["resources"] = {"limits": {EXTENDED: str(rng.randint(1, 2))}}
            sources = []
            del spec["resourceClaims"]
        ranked = rng.sample(NODES, len(NODES))
        # Of several nodes' errors, kube-scheduler gives whichever comes first.
        if self._chance(0.4) or any(word in str(sources) for word in ("'All'", f"{_FAILING}'")):
            spec["nodeSelector"] = {HOSTNAME: ranked[0]}
        else:
            terms = [
                {
                    "weight": weight,
                    "preference": {
                        "matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]
                    },
                }
                for weight, name in zip((100, 30, 1), ranked, strict=True)
            ]
            preferred = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
            spec["affinity"] = {"nodeAffinity": preferred}
        return manifest("Pod", f"lab/pod-{number}", "v1", spec=spec)

    def _chance(self, odds):
        return self._rng.random() < odds

    def _gpus(self, node):
        rng, devices, more = self._rng, [], {}
        for index in rng.sample(range(8), 8):
            size = rng.choice([20, 40, 80])
            attributes = {
                "index": index,
                "model": f"{'large' if size > 20 else 'small'}-{size}",
                "firmware": {"version": rng.choice(["1.9.0", "2.1.0-rc.1", "2.1.0", "2.10.0"])},
                NUMA: index // 4,
                PCIE_ROOT: f"pci0000:{index // 2}0",
            }
            attributes |= {"linked": self._chance(0.6)} if self._chance(0.7) else {}
            devices.append(device(f"gpu-{index}", attributes, {"memory": f"{size}Gi"}))
            if self._feature == "taints" and self._chance(0.3):
                devices[-1]["taints"] = [_TAINT]
        if self._feature == "counters":  # The devices are overlapping parts of two boards.
            slots = {"counters": {"slots": {"value": "6"}}}
            more["sharedCounters"] = [{"name": f"board-{n}"} | slots for n in range(2)]
            for each in devices:
                taken = {"slots": {"value": str(rng.randint(1, 3))}}
                board = f"board-{each['attributes'][NUMA]['int']}"
                each["consumesCounters"] = [{"counterSet": board, "counters": taken}]
        return dra.resource_slice(node, devices, **more)

    def _nics(self):
        policies = [
            {},
            {"requestPolicy": {"default": "2G", "validValues": ["2G", "5G"]}},
            {
                "requestPolicy": {
                    "default": "1G",
                    "validRange": {"min": "1G", "step": "2G", "max": "7G"},
                }
            },
        ]
        # 1.34 checks a slice's first device for capacity as well as the one that it has chosen.
        spare = device("spare", capacity={"bandwidth": "10G"}, taints=[_TAINT])
        nics = [spare] if self._feature == "capacity" else []
        for index in range(4):
            shared = self._feature == "capacity" and self._chance(0.7)
            size = {"value": "10G"} | (self._rng.choice(policies) if shared else {})
            where = {NUMA: index // 2, PCIE_ROOT: f"pci0000:{index}0"}
            more = {"allowMultipleAllocations": True} if shared else {}
            nics.append(device(f"nic-{index}", where, {"bandwidth": size}, **more))
        return nics

    def _source(self, key):
        rng, more = self._rng, {}
        odds = [1, 6, 1] if self._feature == "capacity" else [6, 3, 1]
        classes = rng.choices(["gpu", "nic", "seat"], odds, k=rng.choice([1, 1, 2]))
        requests = [self._request(each) for each in classes]
        if self._feature != "counters" and self._chance(0.35):
            # For `distinctAttribute`, kube-scheduler remembers only one device of each request.
            is_simple = all(isinstance(each, dict) and each.get("count") == 1 for each in requests)
            how = (
                "distinct"
                if self._feature == "capacity" and is_simple and self._chance(0.5)
                else "match"
            )
            more["constraints"] = [{f"{how}Attribute": rng.choice([NUMA, PCIE_ROOT])}]
        if self._chance(0.2):
            opaque = {"driver": GPU, "parameters": {"mode": "tuned"}}
            more["config"] = [{"opaque": opaque} | rng.choice([{}, {"requests": ["a"]}])]
        source = rng.choice([dra.claim, dra.template])(key, *requests, **more)
        self.objects.append(source)
        self._claims.append(source)
        return source

    def _request(self, of):
        if self._chance(0.2):  # 1.34 mishandles `All` in an alternative, so these have counts.
            return [self._exact(of) for _ in range(self._rng.randint(2, 3))]
        admin = {"adminAccess": True} if self._feature == "plain" and self._chance(0.1) else {}
        return self._exact(of, "All" if of == "gpu" and self._chance(0.1) else None) | admin

    def _exact(self, of, count=None):
        rng, expressions, more = self._rng, [], {}
        if of == "gpu" and self._chance(0.6):
            chosen = _FAILING if self._chance(0.06) else rng.choice(_SELECTORS)
            expressions.append(chosen.replace("#", str(rng.randint(0, 4))))
        if self._feature == "taints" and of == "gpu" and self._chance(0.4):
            more["tolerations"] = [{"key": _TAINT["key"], "operator": "Exists"}]
        if self._feature == "capacity" and of == "nic":
            # 1.34 may give one request two shares of a device, and 1.36 does not.
            count = 1
            if self._chance(0.7):
                more["capacity"] = {"requests": {"bandwidth": f"{rng.randint(1, 8)}G"}}
        return exact(count or rng.choice([1, 1, 1, 2, 3]), *expressions, of=of, **more)
