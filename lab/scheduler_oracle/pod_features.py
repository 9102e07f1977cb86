"""The features that give a pod requests and constraints."""

from lab.scheduler_oracle.parts import (
    CPU,
    EFFECTS,
    HOSTNAME,
    IMAGE_MB,
    MEMORY,
    NODE_LABELS,
    PREFERRED,
    PRIORITIES,
    REQUIRED,
    TAINTS,
    ZONE,
    Parts,
    affinity,
    is_bound,
)


class PodFeatures(Parts):
    def resources(self, pod):
        spec = pod["spec"]
        spec["containers"] += [self.container() for _ in range(self.choice([0, 0, 1, 2]))]
        for _ in range(self.choice([0, 0, 1, 2, 4])):
            self.init_container(pod)
        containers = spec["containers"] + spec.get("initContainers", [])
        if self.chance(0.12):
            for container in containers:
                container["resources"] = self.choice(
                    [{}, {}, {"requests": {"cpu": "0", "memory": "0"}}]
                )
            return
        for key, amounts, probability in (
            (
                "cpu",
                ["2", "3930m", "4", "7500m", "15", "31", "100"],
                0.05 if is_bound(pod) else 0.3,
            ),
            ("memory", ["4Gi", "8Gi", "30G", "64Gi", "1Ti"], 0.05 if is_bound(pod) else 0.25),
            ("ephemeral-storage", ["1Gi", "15Gi", "45G", "99G"], 0.25),
            ("example.com/gpu", ["0", "1", "1", "2", "4", "8"], 0.25),
            ("example.com/unknown", ["0", "1"], 0.04),
            ("hugepages-2Mi", ["128Mi", "512Mi"], 0.15),
            ("hugepages-1Gi", ["1Gi", "2Gi"], 0.08),
        ):
            if self.chance(probability):
                amount, resources = self.choice(amounts), self.choice(containers)["resources"]
                resources.setdefault("requests", {})[key] = resources.setdefault("limits", {})[
                    key
                ] = amount
                if key.startswith("hugepages") and "memory" not in resources["limits"]:
                    resources["requests"].setdefault("memory", "64Mi")

    def pod_level(self, pod):
        spec = pod["spec"]
        spec.pop("initContainers", None)
        spec["containers"] = [
            self.container(
                resources={
                    "requests": dict(self.some([("cpu", "200m"), ("memory", "100Mi")], 2, 0))
                }
            )
            for _ in range(self.randint(1, 2))
        ]
        amounts = [
            ("cpu", self.choice(["500m", "2", "6"])),
            ("memory", self.choice(["300Mi", "3Gi", "12Gi"])),
        ]
        spec["resources"] = {
            self.choice(["requests", "requests", "limits"]): dict(self.some(amounts, 2))
        }

    def overhead(self, pod):
        pod["spec"]["runtimeClassName"] = "sandbox"

    def resized(self, pod):
        """A running pod that is part-way through an in-place resize."""
        if not is_bound(pod) or "resources" in pod["spec"]:
            return
        container = pod["spec"]["containers"][0]
        actual = {"cpu": self.choice(CPU[1:]), "memory": self.choice(MEMORY[1:])}
        allocated = actual if self.chance(0.6) else actual | {"cpu": self.choice(CPU[1:])}
        pod["status"]["containerStatuses"] = [
            {
                "name": container["name"],
                "resources": {"requests": actual},
                "allocatedResources": allocated,
            }
        ]
        if self.chance(0.5):
            reason = self.choice(["Infeasible", "Deferred"])
            pod["status"]["conditions"] = [
                {"type": "PodResizePending", "status": "True", "reason": reason}
            ]

    def hungry(self, pod):
        cpus = (
            ["500m", "1", "1500m", "2"]
            if is_bound(pod)
            else ["1500m", "2", "3", "3", "3500m", "4", "6", "7500m"]
        )
        requests = {"cpu": self.choice(cpus), "memory": self.choice(["512Mi", "2Gi", "5Gi"])}
        pod["spec"]["containers"][0]["resources"] = {"requests": requests}

    def priority(self, pod):
        weights = [3, 5, 4, 1, 0.3, 0.3] if is_bound(pod) else [0.3, 1, 3, 5, 3, 1]
        if self.chance(0.9):
            pod["spec"]["priorityClassName"] = self.choices(list(PRIORITIES), weights)[0]

    def tolerations(self, pod):
        tolerations = pod["spec"]["tolerations"] = []
        for key, value in self.some([*TAINTS, ("node.kubernetes.io/unschedulable", "")], 4):
            match = self.choice(
                [{"operator": "Exists"}, {"operator": "Equal", "value": value}, {"value": value}]
            )
            tolerations.append({"key": key, **match, "effect": self.choice(["", "", *EFFECTS])})
        if self.chance(0.15):
            tolerations.append({"operator": "Exists", "effect": self.choice(["", *EFFECTS])})

    def node_affinity(self, pod):
        style = self.choice(["selector", "terms", "terms", "terms", "both"])
        if style != "terms":
            key, values = self.choice(
                [*NODE_LABELS.items(), (ZONE, self.zones), (ZONE, self.zones)]
            )
            pod["spec"]["nodeSelector"] = {key: self.choice(values)}
        if style != "selector":
            terms = [self.node_term() for _ in range(self.choice([1, 1, 2, 3]))]
            affinity(pod, "nodeAffinity")[REQUIRED] = {"nodeSelectorTerms": terms}

    def named_nodes(self, pod):
        terms = [
            {"matchFields": [self.name_requirement() for _ in range(self.choice([1, 1, 1, 2]))]}
            | (self.node_term() if self.chance(0.3) else {})
            for _ in range(self.randint(1, 4))
        ]
        affinity(pod, "nodeAffinity")[REQUIRED] = {
            "nodeSelectorTerms": terms + self.some([self.node_term()], 1, 0)
        }

    def node_preference(self, pod):
        affinity(pod, "nodeAffinity")[PREFERRED] = [
            {
                "weight": self.randint(1, 100),
                "preference": self.node_term()
                if self.chance(0.85)
                else {"matchFields": [self.name_requirement()]},
            }
            for _ in range(self.randint(1, 4))
        ]

    def ports(self, pod):
        on_host = self.chance(0.15)
        pod["spec"]["hostNetwork"] = on_host
        for number in self.some([80, 443, 9100], 2):
            port = {
                "containerPort": number,
                "protocol": self.choices(["TCP", "UDP", "SCTP"], [8, 2, 1])[0],
            }
            if not on_host and self.chance(0.9):
                port |= {
                    "hostPort": number,
                    "hostIP": self.choice(["", "", "0.0.0.0", "192.0.2.1", "192.0.2.2", "::"]),
                }
            if self.chance(0.25):
                self.init_container(pod, ports=[port])
            else:
                pod["spec"]["containers"][0].setdefault("ports", []).append(port)

    def images(self, pod):
        spec = pod["spec"]
        spec["containers"] += [self.container() for _ in range(self.choice([0, 0, 1, 2]))]
        if self.chance(0.3):
            self.init_container(pod)
        for container in spec["containers"] + spec.get("initContainers", []):
            container["image"] = self.choice(
                [*IMAGE_MB, "example.com/web", "example.com:5000/db", "proxy"]
            )

    def spread(self, pod):
        choices = [
            (k, a) for k in (HOSTNAME, ZONE, "rack") for a in ("DoNotSchedule", "ScheduleAnyway")
        ]
        constraints = pod["spec"]["topologySpreadConstraints"] = []
        for key, action in self.some(choices, 3):
            selector = self.pod_selector(pod["metadata"]["labels"]["app"])
            constraint = {
                "topologyKey": key,
                "whenUnsatisfiable": action,
                "labelSelector": selector,
            }
            constraint["maxSkew"] = self.choice([1, 1, 1, 2, 3])
            if action == "DoNotSchedule" and self.chance(0.3):
                constraint["minDomains"] = self.choice([2, 3, 4, 6, 50])
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                if self.chance(0.4):
                    constraint[policy] = self.choice(["Honor", "Ignore"])
            if selector is not None and self.chance(0.2):
                constraint["matchLabelKeys"] = ["revision"]
            constraints.append(constraint)

    def owner(self, pod):
        owner = self.choice(self.owners)
        pod["metadata"]["namespace"] = owner["metadata"]["namespace"]
        pod["metadata"]["labels"] |= owner["spec"]["template"]["metadata"]["labels"]
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "uid": owner["metadata"]["uid"],
        }
        name = owner["metadata"]["name"] if self.chance(0.9) else "gone"
        pod["metadata"]["ownerReferences"] = [
            reference | {"name": name, "controller": self.chance(0.9)}
        ]

    def pod_affinity(self, pod):
        terms = [
            self.pod_term(pod, (HOSTNAME, ZONE, ZONE, "rack"))
            for _ in range(self.choice([1, 1, 1, 2]))
        ]
        if not is_bound(pod) and self.chance(
            0.3
        ):  # a group with no member yet, which the pod may belong to
            terms[0]["labelSelector"] = {"matchLabels": {"group": "new"}}
            if self.chance(0.8):
                pod["metadata"]["labels"]["group"] = "new"
        affinity(pod, "podAffinity")[REQUIRED] = terms

    def pod_anti_affinity(self, pod):
        keys = [HOSTNAME] * (6 if is_bound(pod) else 2) + [ZONE, "rack"]
        affinity(pod, "podAntiAffinity")[REQUIRED] = [
            self.pod_term(pod, keys) for _ in range(self.choice([1, 1, 2]))
        ]

    def pod_preference(self, pod):
        for kind in self.some(["podAffinity", "podAntiAffinity"], 2):
            affinity(pod, kind)[PREFERRED] = [
                {"weight": self.randint(1, 100), "podAffinityTerm": self.pod_term(pod)}
                for _ in range(self.randint(1, 2))
            ]
