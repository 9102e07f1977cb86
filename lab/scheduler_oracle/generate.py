"""Random draft cases. A theme names some features, and the chance that a probe uses each.

A feature is a method that adds one kind of constraint to a pod. Bound pods get the
same features as probes, less often, and are placed without regard to whether they fit.
"""

from datetime import timedelta

from lab.scheduler_oracle.parts import (
    APPS,
    EFFECTS,
    EPOCH,
    HOSTNAME,
    IMAGE_MB,
    NAMESPACES,
    NODE_LABELS,
    OLD_ZONE,
    PRIORITIES,
    REGION,
    TAINTS,
    ZONE,
    ZONES,
    manifest,
)
from lab.scheduler_oracle.pod_features import PodFeatures
from lab.scheduler_oracle.volume_features import VolumeFeatures

THEMES = {
    "resources": {"resources": 0.95, "pod_level": 0.2, "overhead": 0.2, "resized": 0.5},
    "taints": {"tolerations": 0.85, "node_affinity": 0.35},
    "node-affinity": {"node_affinity": 1, "node_preference": 0.7, "named_nodes": 0.25},
    "ports-images": {"ports": 0.7, "images": 0.9, "node_affinity": 0.2},
    "spread": {"spread": 1, "node_affinity": 0.3, "tolerations": 0.4},
    "default-spread": {"owner": 0.8, "spread": 0.1, "node_affinity": 0.25, "tolerations": 0.3},
    "pod-affinity": {"pod_affinity": 0.45, "pod_anti_affinity": 0.45, "pod_preference": 0.6},
    "volume-binding": {
        "bound_claim": 0.3,
        "static_claim": 0.45,
        "dynamic_claim": 0.45,
        "broken_claim": 0.25,
    },
    "volume-zone": {"zoned_claim": 0.7, "exclusive_claim": 0.25, "inline_disk": 0.4},
    "volume-limits": {"attachments": 1, "node_affinity": 0.3},
    "preemption": {"priority": 1, "hungry": 0.95, "node_affinity": 0.2},
    "preemption-rules": {
        "priority": 1,
        "hungry": 0.7,
        "ports": 0.4,
        "pod_anti_affinity": 0.35,
        "pod_affinity": 0.15,
        "spread": 0.3,
        "exclusive_claim": 0.15,
        "node_affinity": 0.3,
    },
    "mixed": {
        "resources": 0.4,
        "overhead": 0.1,
        "priority": 0.5,
        "tolerations": 0.6,
        "node_affinity": 0.2,
        "node_preference": 0.5,
        "ports": 0.2,
        "images": 0.5,
        "spread": 0.35,
        "owner": 0.4,
        "pod_affinity": 0.1,
        "pod_anti_affinity": 0.2,
        "pod_preference": 0.4,
        "bound_claim": 0.1,
        "dynamic_claim": 0.15,
        "attachments": 0.15,
    },
}

# The chance for a bound pod, as a fraction of the chance for a probe. Absent features are 0.
BOUND_SHARE = {
    "resources": 0.4,
    "pod_level": 0.5,
    "overhead": 0.5,
    "resized": 0.5,
    "ports": 0.9,
    "priority": 1,
    "hungry": 1,
    "pod_affinity": 0.3,
    "pod_anti_affinity": 0.4,
    "pod_preference": 0.4,
    "attachments": 0.6,
    "inline_disk": 0.8,
    "exclusive_claim": 0.15,
}


class Draft(PodFeatures, VolumeFeatures):
    def add_cluster(self):
        for name, labels in NAMESPACES.items():
            self.add("v1", "Namespace", name, metadata={"labels": labels})
        sizes = [6, 7, 8, 10, 12, 14] + ([] if self.uses("hungry") else [18, 24, 40])
        for index in range(self.choice(sizes)):
            self.add_node(f"node-{index:02}")
        if self.uses("overhead"):
            overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
            self.add(
                "node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead
            )
        if self.uses("priority"):
            self.add_priorities()
        if self.uses("owner"):
            self.add_owners()
        if self.uses("dynamic_claim", "attachments"):
            self.add_storage()
        for name, node in self.nodes.items():
            count = self.choice([0, 1, 1, 2, 3, 5])
            if self.uses("hungry"):  # about full
                count = int(node["status"]["capacity"]["cpu"]) * 2 // 3 + self.randint(1, 2)
            for _ in range(count):
                self.objects.append(self.pod(self.name("pod"), name))
        if self.uses("priority"):
            self.add_budgets()

    def add_node(self, name):
        labels = {
            key: self.choice(values) for key, values in NODE_LABELS.items() if self.chance(0.8)
        }
        if self.chance(0.96):
            labels[HOSTNAME] = name
        if self.chance(0.88):
            zone = self.choice(self.zones)
            labels[OLD_ZONE if self.uses("zoned_claim") and self.chance(0.2) else ZONE] = zone
            if self.chance(0.9):
                labels[REGION] = "east" if zone in ZONES[:2] else "west"
        cpus = self.choice([4, 4, 8] if self.uses("hungry") else [2, 4, 8, 8, 16, 32, 96])
        capacity = {
            "cpu": str(cpus),
            "memory": f"{cpus * self.choice([2, 4, 8])}Gi",
            "pods": str(self.choice([3, 5] + [110] * 12)),
            "ephemeral-storage": self.choice(["20Gi", "100G", "47233297124"]),
        }
        if self.uses("resources"):
            for key, amounts in (
                ("example.com/gpu", ["0", "1", "4", "8"]),
                ("hugepages-2Mi", ["0", "256Mi", "1Gi"]),
                ("hugepages-1Gi", ["0", "2Gi"]),
            ):
                if self.chance(0.6):
                    capacity[key] = self.choice(amounts)
        kibibytes = int(capacity["memory"][:-2]) << 20
        allocatable = capacity | {
            "cpu": f"{cpus * 1000 - self.choice([0, 0, 70, 500])}m",
            "memory": f"{kibibytes - self.choice([0, 102400, 731_313])}Ki",
        }
        if self.uses("resources") and self.chance(0.08):
            allocatable[self.choice(["cpu", "memory", "ephemeral-storage"])] = "0"
        status = {"capacity": capacity, "allocatable": allocatable}
        if self.uses("images"):
            status["images"] = [
                {"names": [image], "sizeBytes": IMAGE_MB[image] * 1_000_003}
                for image in self.some(IMAGE_MB, 5, 0)
            ]
        spec = {}
        if self.chance(0.7 * self.features.get("tolerations", 0.05)):
            taints = dict(self.some(TAINTS, 3))
            spec["taints"] = [
                {"key": k, "value": v, "effect": self.choice(EFFECTS)} for k, v in taints.items()
            ]
        if self.chance(0.12 if self.uses("tolerations") else 0.03):
            spec["unschedulable"] = True
        self.nodes[name] = self.add(
            "v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status
        )

    def add_priorities(self):
        for name, value in PRIORITIES.items():
            policy = "Never" if name == "polite" else "PreemptLowerPriority"
            self.add(
                "scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy=policy
            )

    def add_budgets(self):
        pods = [item["metadata"] for item in self.objects if item["kind"] == "Pod"]
        for _ in range(self.randint(2, 9)):
            namespace = self.namespace()
            status = {"disruptionsAllowed": self.choice([0, 0, 1, 2]), "observedGeneration": 1}
            if self.chance(0.25):
                status["disruptedPods"] = {
                    pod["name"]: f"{EPOCH.isoformat()}Z" for pod in self.some(pods, 6)
                }
            spec = {"minAvailable": 1, "selector": self.pod_selector()}
            self.add(
                "policy/v1",
                "PodDisruptionBudget",
                self.name("budget"),
                namespace,
                spec=spec,
                status=status,
            )

    def add_owners(self):
        for app in APPS:
            namespace, labels = self.namespace(), {"app": app}
            if self.chance(0.5):
                selector = self.choice(
                    [labels, labels, {"tier": "front"}, labels | {"tier": "back"}]
                )
                self.add(
                    "v1",
                    "Service",
                    app,
                    namespace,
                    spec={"clusterIP": "None", "selector": selector},
                )
            for kind in self.some(
                ["ReplicaSet", "ReplicaSet", "StatefulSet", "ReplicationController"], 2
            ):
                own = labels | ({"revision": self.choice("12")} if kind == "ReplicaSet" else {})
                containers = [{"name": "main", "image": "example.com/app:1"}]
                spec = {
                    "selector": own,
                    "template": {"metadata": {"labels": own}, "spec": {"containers": containers}},
                }
                if kind != "ReplicationController":
                    spec["selector"] = {"matchLabels": own}
                version = "v1" if kind == "ReplicationController" else "apps/v1"
                self.owners.append(self.add(version, kind, self.name(app), namespace, spec=spec))

    def pod(self, name, node=None):
        labels = {"app": self.choice(APPS)}
        for key, values in (("tier", ["front", "back"]), ("revision", "12")):
            if self.chance(0.7):
                labels[key] = self.choice(values)
        spec = {"containers": [self.container()]}
        pod = manifest("v1", "Pod", name, self.namespace(), {"labels": labels}, spec=spec)
        if node:
            spec["nodeName"] = node
            started = EPOCH + timedelta(seconds=self.start_times.pop())
            phase = self.choices(["Running", "Pending", "Succeeded", "Failed"], [45, 2, 2, 1])[0]
            pod["status"] = {"phase": phase, "startTime": f"{started.isoformat()}Z"}
            if phase == "Running" and self.chance(0.07):
                pod["metadata"]["deletionTimestamp"] = f"{EPOCH.isoformat()}Z"
        for feature, probability in self.features.items():
            if self.chance(probability * (BOUND_SHARE.get(feature, 0) if node else 1)):
                getattr(self, feature)(pod)
        return pod


def draft(theme, seed, index, probes):
    name = f"{theme}-{seed}-{index:03}"
    builder = Draft(name, THEMES[theme])
    builder.add_cluster()
    pods = [builder.pod(f"probe-{number:02}") for number in range(probes)]
    return {"name": name, "objects": builder.objects, "probes": [{"pod": pod} for pod in pods]}
