"""The scheduler's settings, from its flags and its KubeSchedulerConfiguration."""

import re
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from corefit import documents
from corefit.engine import LeaderElection, Profile, SchedulerConfig, parse_config
from corefit.errors import InputError, within
from corefit.kube.credentials import own_namespace
from corefit.kube.lease import Timing

NAME = "corefit"
LEASE = "corefit-scheduler"


class LeaderLease(NamedTuple):
    namespace: str
    name: str
    timing: Timing


class SchedulerSettings(NamedTuple):
    config: SchedulerConfig
    kubeconfig: str | None
    namespace: str  # of the agents' Leases
    lease: LeaderLease | None


def load(
    config_file: str | None, kubeconfig: str | None, namespace: str | None
) -> SchedulerSettings:
    with within("--namespace"):
        namespace = _name(own_namespace() if namespace is None else namespace)
    config = SchedulerConfig({"": Profile()})
    document = None if config_file is None else bytes(documents.load(config_file, Raw))
    with within(config_file):
        if document is not None:
            config = parse_config(document)
        if {"", NAME} <= config.profiles.keys():
            raise InputError(f"profiles: one has no schedulerName, and so a second is named {NAME}")
        for url in (each.url_prefix for each in config.extenders):
            if not re.match("https?://[^/]", url):
                raise InputError(f"extenders: urlPrefix {url!r} is not an HTTP or HTTPS address")
        with within("leaderElection"):
            lease = _lease(config.leader_election, namespace)
    profiles = {name or NAME: replace(p, require_exact=True) for name, p in config.profiles.items()}
    kubeconfig = kubeconfig or config.client_connection.kubeconfig
    return SchedulerSettings(config._replace(profiles=profiles), kubeconfig, namespace, lease)


def _lease(given: LeaderElection, namespace: str) -> LeaderLease | None:
    if given.leader_elect is False:
        return None
    usual = Timing()
    timing = Timing(
        given.lease_duration or usual.duration,
        given.renew_deadline or usual.renew_deadline,
        given.retry_period or usual.retry_period,
    )
    namespace, name = given.resource_namespace or namespace, given.resource_name or LEASE
    return LeaderLease(_name(namespace), _name(name), timing)


def _name(text: str) -> str:
    if not re.fullmatch("[a-z0-9][a-z0-9.-]{0,252}", text):
        raise InputError(f"{text!r} is not a name of lower-case letters, digits, - and .")
    return text
