"""Questions to put to a real control plane."""

from tests.cluster import until

QUICK = {"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}
SHORT_LEASE = {"leaseDuration": "8s", "renewDeadline": "6s", "retryPeriod": "500ms"}


def create(cluster, *items):
    for item in items:
        cluster.create(item)


def node_of(cluster, name):
    return cluster.get("Pod", name)["spec"].get("nodeName")


def bound(cluster, name):
    """Wait for the pod's node."""
    return until(lambda: node_of(cluster, name), timeout=90)


def condition(cluster, name, type="PodScheduled"):
    conditions = cluster.get("Pod", name)["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == type), {})


def told(cluster, name, words):
    """Wait until the pod's condition has these words, and return it."""

    def probe():
        found = condition(cluster, name)
        return words in found.get("message", "") and found

    return until(probe, timeout=90)


def events(cluster, name):
    found = [each for each in cluster.list("Event") if each["regarding"].get("name") == name]
    return {each["reason"]: each for each in found}
