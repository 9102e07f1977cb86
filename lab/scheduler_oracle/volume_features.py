"""Storage for a draft, and the features that give a pod volumes."""

from lab.scheduler_oracle.parts import (
    DISK,
    EBS,
    EPOCH,
    HOSTNAME,
    METERED,
    OLD_EBS,
    OLD_ZONE,
    REGION,
    STORAGE,
    ZONE,
    Parts,
    expression,
    is_bound,
    mount,
)


class VolumeFeatures(Parts):
    def add_storage(self):
        for name, provisioner in (
            ("local", "kubernetes.io/no-provisioner"),
            ("anywhere", DISK),
            ("zonal", DISK),
            ("metered", METERED),
            ("ebs", EBS),
            ("old-ebs", OLD_EBS),
        ):
            item = self.add(STORAGE, "StorageClass", name, provisioner=provisioner)
            item["volumeBindingMode"] = "WaitForFirstConsumer"
            if name == "zonal":
                terms = [[{"key": ZONE, "values": self.some(self.zones, 2)}]]
                if self.chance(0.5):
                    terms.append(
                        [
                            {"key": "rack", "values": ["r1", "r2"]},
                            {"key": "disk", "values": ["ssd"]},
                        ]
                    )
                item["allowedTopologies"] = [{"matchLabelExpressions": term} for term in terms]
        self.add(
            STORAGE, "StorageClass", "immediate", provisioner=DISK, volumeBindingMode="Immediate"
        )
        self.add(STORAGE, "CSIDriver", DISK, spec={})
        self.add(STORAGE, "CSIDriver", METERED, spec={"storageCapacity": True})
        for topology in [{ZONE: zone} for zone in self.some(self.zones, 3)] + [{"rack": "r1"}]:
            item = self.add(
                STORAGE, "CSIStorageCapacity", self.name("room"), "play", storageClassName="metered"
            )
            item |= {
                "nodeTopology": {"matchLabels": topology},
                "capacity": self.choice(["8Gi", "30Gi", "500Gi"]),
            }
            if self.chance(0.4):
                item["maximumVolumeSize"] = self.choice(["4Gi", "25Gi", "60Gi"])
        if self.uses("static_claim"):
            # Sizes all differ: between equals, the scheduler's choice follows map order.
            for size in self.sample(range(2, 100), 2 * len(self.nodes)):
                volume = self.volume("local", f"{size}Gi", local={"path": "/mnt/disk"})
                self.pin(volume, HOSTNAME, [self.choice(list(self.nodes))])
                volume["metadata"]["labels"] = {"speed": self.choice(["fast", "slow"])}
                volume["spec"]["accessModes"] = [
                    "ReadWriteOnce",
                    *self.some(["ReadWriteMany"], 1, 0),
                ]
                volume["spec"]["volumeMode"] = "Block" if self.chance(0.15) else "Filesystem"
                volume["status"]["phase"] = "Released" if self.chance(0.1) else "Available"
        if self.uses("attachments"):
            for node in self.nodes:
                self.add_volume_limits(node)

    def add_volume_limits(self, node):
        if self.chance(0.07):
            return
        drivers = [
            {"name": driver, "nodeID": node}
            | (
                {"allocatable": {"count": self.choice([0, 1, 2, 2, 3, 4, 6])}}
                if self.chance(0.93)
                else {}
            )
            for driver in (DISK, EBS)
            if self.chance(0.93)
        ]
        migrated = (
            {"storage.alpha.kubernetes.io/migrated-plugins": OLD_EBS} if self.chance(0.8) else {}
        )
        self.add(
            STORAGE, "CSINode", node, metadata={"annotations": migrated}, spec={"drivers": drivers}
        )
        if self.chance(0.2):  # still attached, though no pod uses it
            volume = self.volume("anywhere", "1Gi", **self.csi(DISK))
            volume["status"]["phase"] = "Released"
            spec = {
                "attacher": DISK,
                "nodeName": node,
                "source": {"persistentVolumeName": volume["metadata"]["name"]},
            }
            self.add(STORAGE, "VolumeAttachment", self.name("attachment"), spec=spec)

    def csi(self, driver):
        return {"csi": {"driver": driver, "volumeHandle": self.name("vol")}}

    def volume(self, storage_class, size, **source):
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
        }
        return self.add(
            "v1",
            "PersistentVolume",
            self.name("pv"),
            spec=spec | source,
            status={"phase": "Available"},
        )

    def pin(self, volume, key, values):
        terms = [{"matchExpressions": [expression(key, "In", *values)]}]
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}

    def claim(self, pod, storage_class, size="5Gi"):
        name = self.name("claim")
        mount(pod, persistentVolumeClaim={"claimName": name})
        spec = {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
        }
        return self.add(
            "v1", "PersistentVolumeClaim", name, pod["metadata"]["namespace"], spec=spec
        )

    def reserve(self, volume, claim):
        volume["spec"]["claimRef"] = {
            key: claim["metadata"][key] for key in ("name", "namespace", "uid")
        }

    def mark_bound(self, claim, volume_name):
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        claim["spec"]["volumeName"] = volume_name
        claim["status"] = {"phase": "Bound"}

    def bind(self, claim, **source):
        volume = self.volume(claim["spec"]["storageClassName"], "5Gi", **source)
        volume["spec"]["accessModes"] = claim["spec"]["accessModes"]
        volume["status"]["phase"] = "Bound"
        self.reserve(volume, claim)
        self.mark_bound(claim, volume["metadata"]["name"])
        return volume

    def reuse_claim(self, pod, pool, probability):
        """Perhaps mount a claim that a bound pod already has."""
        names = self.shared_claims.get((pool, pod["metadata"]["namespace"]))
        if names and self.chance(probability):
            mount(pod, persistentVolumeClaim={"claimName": self.choice(names)})
            return True
        return False

    def offer_claim(self, pod, pool, claim):
        if is_bound(pod):
            self.shared_claims.setdefault((pool, pod["metadata"]["namespace"]), []).append(
                claim["metadata"]["name"]
            )

    # Features

    def bound_claim(self, pod):
        volume = self.bind(self.claim(pod, "anywhere"), **self.csi(DISK))
        style = self.choice(["zone", "zone", "host", "terms", "fields", "free"])
        if style == "zone":
            self.pin(volume, ZONE, self.some(self.zones, 2))
        elif style == "host":
            self.pin(volume, HOSTNAME, self.some(self.nodes, 3))
        elif style != "free":
            terms = [
                self.node_term() if style == "terms" else {"matchFields": [self.name_requirement()]}
            ]
            volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}

    def static_claim(self, pod):
        for size in self.some(["1Gi", "20Gi", "35Gi", "50Gi", "80Gi"], 2):
            claim = self.claim(pod, "local", size)
            speed = {"matchLabels": {"speed": "fast"}}
            options = [
                {},
                {},
                {},
                {"selector": speed},
                {"volumeMode": "Block"},
                {"accessModes": ["ReadWriteMany"]},
            ]
            claim["spec"] |= self.choice(options)
            if self.chance(0.12):
                volume = self.volume("local", "200Gi", local={"path": "/mnt/disk"})
                self.pin(volume, HOSTNAME, self.some(self.nodes, 2))
                self.reserve(volume, claim)

    def dynamic_claim(self, pod):
        for _ in range(self.choice([1, 1, 2])):
            storage_class = self.choice(["anywhere", "zonal", "zonal", "metered", "metered"])
            claim = self.claim(pod, storage_class, self.choice(["3Gi", "8Gi", "20Gi", "50Gi"]))
            if self.chance(0.12):
                claim["metadata"]["annotations"] = {
                    "volume.kubernetes.io/selected-node": self.choice(list(self.nodes))
                }

    def broken_claim(self, pod):
        fault = self.choice(
            [
                "claim",
                "class",
                "no class",
                "immediate",
                "volume",
                "lost",
                "half",
                "leaving",
                "ephemeral",
            ]
        )
        if fault == "claim":
            mount(pod, persistentVolumeClaim={"claimName": "gone"})
            return
        if fault == "ephemeral":
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            mount(pod, ephemeral={"volumeClaimTemplate": {"spec": spec}})
            return
        claim = self.claim(
            pod, {"class": "gone", "no class": "", "immediate": "immediate"}.get(fault, "anywhere")
        )
        if fault in ("volume", "lost"):
            self.mark_bound(claim, "gone")
            claim["status"]["phase"] = "Lost" if fault == "lost" else "Bound"
        elif fault == "half":
            self.bind(claim, **self.csi(DISK))
            del claim["metadata"]["annotations"], claim["status"]
        elif fault == "leaving":
            claim["metadata"]["finalizers"] = ["kubernetes.io/pvc-protection"]
            claim["metadata"]["deletionTimestamp"] = f"{EPOCH.isoformat()}Z"

    def zoned_claim(self, pod):
        for _ in range(self.choice([1, 1, 2])):
            zones = "__".join(self.some(self.zones, 2))
            options = [
                {ZONE: zones},
                {ZONE: zones},
                {OLD_ZONE: zones},
                {REGION: "east"},
                {ZONE: zones, REGION: "west"},
            ]
            self.bind(self.claim(pod, ""), **self.csi(DISK))["metadata"]["labels"] = self.choice(
                options
            )

    def exclusive_claim(self, pod):
        if is_bound(pod) or not self.reuse_claim(pod, "exclusive", 0.7):
            claim = self.claim(pod, "")
            claim["spec"]["accessModes"] = ["ReadWriteOncePod"]
            self.bind(claim, **self.csi(DISK))
            self.offer_claim(pod, "exclusive", claim)

    def inline_disk(self, pod):
        disk, mode = self.choice(["one", "one", "two"]), {"readOnly": self.chance(0.5)}
        sources = [
            {"gcePersistentDisk": {"pdName": disk, **mode}},
            {"awsElasticBlockStore": {"volumeID": f"vol-{disk}", **mode}},
            {
                "iscsi": {
                    "targetPortal": "192.0.2.9",
                    "iqn": f"iqn.2025-01.com.example:{disk}",
                    "lun": 0,
                    **mode,
                }
            },
            {"rbd": {"monitors": self.some(["192.0.2.7", "192.0.2.8"], 2), "image": disk, **mode}},
        ]
        for source in self.some(sources, 2):
            mount(pod, **source)

    def attachments(self, pod):
        for _ in range(self.choice([1, 1, 2] if is_bound(pod) else [1, 2, 3, 5, 8])):
            if self.reuse_claim(pod, "attached", 0.2):
                continue
            old_ebs = {"awsElasticBlockStore": {"volumeID": f"vol-{self.randrange(16**8):08x}"}}
            if self.chance(0.15):
                mount(pod, **old_ebs)
                continue
            storage_class, source = self.choice(
                [("anywhere", self.csi(DISK)), ("ebs", self.csi(EBS)), ("old-ebs", old_ebs)]
            )
            claim = self.claim(pod, storage_class)
            if self.chance(0.9 if is_bound(pod) else 0.65):
                self.bind(claim, **source)
            self.offer_claim(pod, "attached", claim)
