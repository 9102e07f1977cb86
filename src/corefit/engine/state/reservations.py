"""What rules have reserved for pods that are placed, until the API server shows it as written.

A reservation is stored like any object, so whatever rests on it is told when it comes or goes.
"""

from collections.abc import Iterable
from typing import ClassVar

import msgspec

from corefit.engine.state.cluster import Cluster
from corefit.objects.meta import ApiObject


class Reservation(msgspec.Struct, frozen=True):
    """A change to an object that a pod needs. The live scheduler writes it before the bind."""

    kind: ClassVar[str]
    changes: ClassVar[str]  # the kind of that object
    key: str  # the key of that object

    def is_settled_by(self, latest: ApiObject) -> bool:
        """Whether the object now speaks for itself, so that the reservation can end."""
        raise NotImplementedError


class Reservations:
    """Each stands until it is settled, its object is deleted, or no pod counts on it any more."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._of_pod: dict[str, tuple[Reservation, ...]] = {}
        # Each with the pods that count on it, by the object that it changes.
        self._standing: dict[tuple[str, str], tuple[Reservation, frozenset[str]]] = {}

    def reserve(self, pod_key: str, reservations: tuple[Reservation, ...]) -> None:
        self._note(pod_key, reservations)
        for each in reservations:
            self._share(each, {pod_key, *self._users(each)})

    def give_back(self, pod_key: str) -> None:
        for each in self._of_pod.get(pod_key, ()):
            if pod_key in (users := self._users(each)):
                self._share(self._standing[each.changes, each.key][0], users - {pod_key})
        if pod_key in self._of_pod:
            self._note(pod_key, ())

    def observe(self, kind: str, key: str, latest: ApiObject | None) -> None:
        if (known := self._standing.get((kind, key))) and (
            latest is None or known[0].is_settled_by(latest)
        ):
            self._share(known[0], ())

    def _users(self, reservation: Reservation) -> frozenset[str]:
        known = self._standing.get((reservation.changes, reservation.key))
        return known[1] if known else frozenset()

    def _note(self, pod_key: str, reservations: tuple[Reservation, ...]) -> None:
        self._cluster.on_undo(self._note, pod_key, self._of_pod.pop(pod_key, ()))
        if reservations:
            self._of_pod[pod_key] = reservations

    def _share(self, reservation: Reservation, users: Iterable[str]) -> None:
        name, users = (reservation.changes, reservation.key), frozenset(users)
        self._cluster.on_undo(self._share, *self._standing.pop(name, (reservation, ())))
        if users:
            self._standing[name] = reservation, users
        self._cluster.set_object(reservation.kind, reservation.key, reservation if users else None)
