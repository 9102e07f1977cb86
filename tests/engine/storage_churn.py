"""The same churn, in a cluster whose pods have volumes and whose storage changes too."""

from msgspec.structs import replace

from corefit.engine import VolumeReservation
from corefit.objects.node import HOSTNAME, ZONE
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim
from corefit.objects.volumes import EBS
from tests.engine import making, storage
from tests.engine.churn import Churn

CLAIMS = [f"claim-{index}" for index in range(7)]
VOLUMES = [f"volume-{index}" for index in range(8)]
CLASSES = ("local", "made")
DRIVERS = (storage.DRIVER, EBS)
CHANGES = {
    "change_volume": 8,
    "change_claim": 6,
    "change_class": 1,
    "change_csi_node": 3,
    "change_driver": 1,
    "change_capacity": 3,
    "change_attachment": 2,
    "keep_a_reservation": 2,
}


class StorageChurn(Churn):
    def __init__(self, seed):
        super().__init__(seed)
        self.profile = replace(self.profile, legacy_volume_limits=seed % 2 > 0, max_pd_volumes=1)
        self.engines = [making.engine_of(profile=self.profile, cached=c) for c in (True, False)]
        self.cached, self.uncached = self.engines
        for each in list(self.objects.values()):
            self.put(each)
        for name in CLASSES:
            self.put(self.new_class(name))
        for name in CLAIMS:
            self.put(self.new_claim(name))
        for name in VOLUMES:
            self.put(self.new_volume(name))

    def step(self):
        if self.chance(0.5):
            super().step()
        else:
            getattr(self, *self.choices(list(CHANGES), list(CHANGES.values())))()

    def rebuilt(self):
        """Reservations are history too."""
        engine = super().rebuilt()
        for reservation in self.reservations():
            engine.put(reservation)
        return engine

    def reservations(self):
        cached, uncached = (list(e.all(VolumeReservation, "default")) for e in self.engines)
        assert cached == uncached
        return cached

    # What is made

    def new_sort(self, name):
        inline = [
            {"gcePersistentDisk": {"pdName": "shared", "readOnly": self.chance(0.5)}},
            {"awsElasticBlockStore": {"volumeID": "vol-1"}},
        ]
        volumes = self.sample(CLAIMS + inline, self.choice([1, 1, 2]))
        return storage.read(storage.pod(name, *volumes, priority=self.choice([0, 5, 9])))

    def new_class(self, name):
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.sample("abc", 2)}]}]
        maker = storage.NO_PROVISIONER if name == "local" else self.choice(DRIVERS)
        more = {"delayed": self.chance(0.9), "allowedTopologies": zones * self.chance(0.5)}
        return storage.read(storage.storage_class(name, maker, **more))

    def new_claim(self, name):
        state = [{}, {}, {}, {"bound_to": self.choice(VOLUMES)}, {"node": self.choice(self.names)}]
        spec = {
            "accessModes": ["ReadWriteOncePod" if self.chance(0.3) else "ReadWriteOnce"],
            "selector": {"matchLabels": {"speed": "high"}} if self.chance(0.2) else None,
            **self.choice(state),
        }
        return storage.read(storage.claim(name, self.choice([1, 5]), self.choice(CLASSES), **spec))

    def new_volume(self, name):
        key, values = self.choice([(HOSTNAME, self.names), (ZONE, "abc")])
        csi = {"csi": {"driver": self.choice(DRIVERS), "volumeHandle": name}}
        spec = {
            "accessModes": ["ReadWriteOnce", "ReadWriteOncePod"],
            "claimRef": storage.reference(self.choice(CLAIMS)) if self.chance(0.1) else None,
            **self.choice([{}, csi, csi, {"awsElasticBlockStore": {"volumeID": name}}]),
        }
        labels = self.choice([{}, {"speed": "high"}, {ZONE: "a__b"}])
        # Sizes differ: between equals, the choice goes by the order in which they came.
        size, of = 2 + VOLUMES.index(name), self.choice(["local", *CLASSES])
        on = " ".join(self.sample(values, self.choice([0, 1, 2])))
        return storage.read(storage.volume(name, on, size, of, key, labels, **spec))

    # What happens

    def schedule(self):
        """A volume is reservationd again only if it has since been kept for the second claim."""
        before = self.reservations()
        super().schedule()
        after = self.reservations()
        for new in (each for each in after if each.volume and each not in before):
            if self.objects[PersistentVolume.kind, new.volume].claim != new.key:
                assert [each for each in after if each.volume == new.volume] == [new]

    def change(self, each):
        (self.put if self.chance(0.9) else self.delete)(each)

    def change_volume(self):
        self.change(self.new_volume(self.choice(VOLUMES)))

    def change_claim(self):
        self.change(self.new_claim(self.choice(CLAIMS)))

    def change_class(self):
        self.change(self.new_class(self.choice(CLASSES)))

    def change_csi_node(self):
        given = storage.csi_node(self.choice(self.names), self.randrange(3), self.choice(DRIVERS))
        migrated = frozenset(["kubernetes.io/aws-ebs"] * self.chance(0.5))
        self.put_or_delete(replace(storage.read(given), migrated=migrated))

    def change_driver(self):
        self.put_or_delete(storage.read(storage.csi_driver(self.chance(0.8), self.chance(0.3))))

    def change_capacity(self):
        given = storage.capacity(self.choice(self.names), self.choice([0, 3, 9]), "made")
        self.put_or_delete(storage.read(given))

    def change_attachment(self):
        given = storage.attachment(self.choice(VOLUMES), self.choice(self.names))
        self.put_or_delete(storage.read(given))

    def keep_a_reservation(self):
        """Half of it at a time, as the two watches would tell it."""
        if reservations := self.reservations():
            reservation = self.choice(reservations)
            claim = self.objects[PersistentVolumeClaim.kind, reservation.key]
            if not (volume := self.objects.get((PersistentVolume.kind, reservation.volume))):
                self.put(replace(claim, node=reservation.node))
            elif self.chance(0.5):
                self.put(replace(volume, claim=claim.key, free=False))
            else:
                self.put(replace(claim, volume=volume.key, bound=True))
