import re

import pytest

from corefit.errors import InputError
from lab.dra import claim, device, exact, gpus, resource_slice
from tests.engine.dra import read


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (resource_slice("a", gpus(1), nodeName=None), "give nodeName"),
        (resource_slice("a", [device("d", capacity={"memory": "80GB"})]), "write Gi"),
        (resource_slice("a", [device("d", {"n": {"int": "1"}})]), "without quotes"),
        (resource_slice("a", [device("d", {"n": 1 << 70})]), "spec.devices[0].attributes"),
        (claim("default/c", exact(-1)), "spec.devices.requests[0].exactly.count"),
    ],
    ids=["no node", "unit", "quoted", "huge", "negative"],
)
def test_a_slip_is_named(manifest, words):
    with pytest.raises(InputError, match=re.escape(words)):
        read(manifest)
