"""What the features of a draft are built from."""

import random
from datetime import datetime

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
STORAGE = "storage.k8s.io/v1"
DISK, METERED, EBS, OLD_EBS = (
    "disk.example.com",
    "metered.example.com",
    "ebs.csi.aws.com",
    "kubernetes.io/aws-ebs",
)
EPOCH = datetime(2025, 1, 1)

ZONES = ["zone-a", "zone-b", "zone-c", "zone-d"]
APPS = ["web", "db", "cache", "batch"]
NAMESPACES = {
    "shop": {"env": "prod"},
    "bank": {"env": "prod", "audited": "yes"},
    "play": {"env": "dev"},
}
NODE_LABELS = {
    "rack": ["r1", "r2", "r3", "r4", "r5"],
    "disk": ["ssd", "hdd", ""],
    "generation": ["1", "2", "03", "10", "new"],
}
PRIORITIES = {
    "scrap": -10,
    "low": 10,
    "medium": 500,
    "high": 10_000,
    "top": 1_000_000_000,
    "polite": 20_000,
}
TAINTS = [
    ("dedicated", "db"),
    ("dedicated", "batch"),
    ("spot", ""),
    ("maintenance", "soon"),
    ("slow", "true"),
]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"]
IMAGE_MB = {
    "example.com/tiny:1": 12,
    "example.com/web:1.2": 180,
    "example.com/web:latest": 420,
    "example.com:5000/db:latest": 900,
    "example.com/train:7": 2600,
    "example.com/tools@sha256:" + "ab" * 32: 650,
    "library/proxy:latest": 700,
}
CPU = ["0", "1m", "50m", "100m", "250m", "333m", "0.5", "1", "1500m"]
MEMORY = ["0", "64Mi", "200M", "129e6", "123456789", "512Mi", "1Gi", "1.5Gi", "2G"]


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def manifest(api_version, kind, name, namespace=None, metadata=None, **body):
    identity = {"name": name, "uid": f"uid:{kind}/{namespace}/{name}"}
    if namespace:
        identity["namespace"] = namespace
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": identity | (metadata or {}),
        **body,
    }


def affinity(pod, kind):
    return pod["spec"].setdefault("affinity", {}).setdefault(kind, {})


def mount(pod, **source):
    volumes = pod["spec"].setdefault("volumes", [])
    volumes.append({"name": f"volume-{len(volumes)}", **source})


def is_bound(pod):
    return "nodeName" in pod["spec"]


class Parts(random.Random):
    """A draft's objects so far, and random pieces for more."""

    def __init__(self, name, features):
        super().__init__(name)
        self.features = features
        self.objects, self.nodes, self.owners, self.shared_claims = [], {}, [], {}
        self.serial = 0
        self.zones = ZONES[: self.randint(2, 4)]
        self.start_times = self.sample(range(1_000_000), 1000)

    def chance(self, probability):
        return self.random() < probability

    def some(self, items, most, least=1):
        items = list(items)
        return self.sample(items, self.randint(least, min(most, len(items))))

    def uses(self, *features):
        return any(feature in self.features for feature in features)

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial}"

    def add(self, *args, **kwargs):
        self.objects.append(manifest(*args, **kwargs))
        return self.objects[-1]

    def namespace(self):
        return self.choices(list(NAMESPACES), [6, 2, 1])[0]

    def requests(self):
        amounts = {
            key: self.choice(values)
            for key, values in (("cpu", CPU), ("memory", MEMORY))
            if self.chance(0.8)
        }
        return {"limits" if self.chance(0.1) else "requests": amounts}

    def container(self, **fields):
        return {
            "name": self.name("c"),
            "image": "example.com/app:1",
            "resources": self.requests(),
            **fields,
        }

    def init_container(self, pod, **fields):
        container = self.container(**fields) | (
            {"restartPolicy": "Always"} if self.chance(0.5) else {}
        )
        pod["spec"].setdefault("initContainers", []).append(container)

    def node_term(self):
        def requirement():
            operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
            if operator in ("Gt", "Lt"):
                return expression("generation", operator, self.choice(["1", "2", "3", "9"]))
            key, values = self.choice([*NODE_LABELS.items(), (ZONE, self.zones)])
            return expression(key, operator, *(self.some(values, 3) if "In" in operator else []))

        return (
            {}
            if self.chance(0.04)
            else {"matchExpressions": [requirement() for _ in range(self.choice([1, 1, 2]))]}
        )

    def name_requirement(self):
        return expression(
            "metadata.name",
            self.choice(["In", "In", "In", "NotIn"]),
            self.choice([*self.nodes, "gone"]),
        )

    def pod_selector(self, app=None):
        app = app if app and self.chance(0.7) else self.choice(APPS)
        return self.choice(
            [{"matchLabels": {"app": app}}] * 9
            + [
                {"matchLabels": {"app": app, "tier": "front"}},
                {"matchExpressions": [expression("app", "In", app, self.choice(APPS))]},
                {
                    "matchExpressions": [
                        expression("app", "NotIn", app),
                        expression("tier", "Exists"),
                    ]
                },
                {
                    "matchLabels": {"app": app},
                    "matchExpressions": [expression("tier", "DoesNotExist")],
                },
                self.choice([{}, {}, None]),
            ]
        )

    def pod_term(self, pod, keys=(HOSTNAME, ZONE, "rack")):
        selector = self.pod_selector(self.choice([None, pod["metadata"]["labels"]["app"]]))
        term = {"topologyKey": self.choice(keys), "labelSelector": selector}
        if self.chance(0.25):
            term["namespaces"] = self.some(NAMESPACES, 2)
        if self.chance(0.25):
            term["namespaceSelector"] = self.choice(
                [
                    {},
                    {"matchLabels": {"env": "prod"}},
                    {"matchExpressions": [expression("audited", "DoesNotExist")]},
                ]
            )
        if selector is not None and self.chance(0.2):
            term[self.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["revision"]
        return term
