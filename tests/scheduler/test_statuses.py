"""Writes to pods, against a real API server."""

import json

import pytest

from corefit.kube.client import connect
from corefit.objects.pod import read_pod
from corefit.scheduler.statuses import evict
from tests.kube.mock import run_async
from tests.kube.test_real_server import pod

pytestmark = pytest.mark.cluster


@run_async
async def test_a_victim_that_was_replaced_counts_as_gone_and_its_successor_is_spared(cluster):
    victim = read_pod(json.dumps(cluster.create(pod("db"))).encode())
    cluster.delete("Pod", "db")
    successor = cluster.create(pod("db"))
    async with connect(cluster.kubeconfig) as client:
        assert await evict(client, victim, victim, lambda: True) is False
    assert cluster.get("Pod", "db") == successor
