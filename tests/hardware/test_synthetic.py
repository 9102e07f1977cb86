import pytest

from corefit.errors import InputError
from corefit.hardware import synthetic
from tests.hardware.samples import described, groups


def test_an_l3_may_span_numa_nodes():
    assert groups(described(synthetic.parse("Socket:1 L3Cache:1 NUMANode:2 l2:2 Core:1 PU:2"))) == {
        "online": "0-7",
        "sockets": ["0-7"],
        "numa": {"0": "0-1,4-5", "1": "2-3,6-7"},
        "l3": ["0-7"],
        "cores": ["0,4", "1,5", "2,6", "3,7"],
    }


@pytest.mark.parametrize("line", ["core:2", "pu:2", "die:2 core:1 pu:1"])
def test_levels_left_out(line):
    assert groups(described(synthetic.parse(line))) == {
        "online": "0-1",
        "sockets": ["0-1"],
        "numa": {"0": "0-1"},
        "l3": [],
        "cores": ["0", "1"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("package:2 cpu:4", "'cpu:4' is not a level"),
        ("core:0", "'core:0' is not a level"),
        ("core:2 pu:2(indexes=0,1,2,3)", "is not a level"),
        ("core:2 core:2", "twice"),
        ("core:2 numa:2", "numa is out of order"),
        ("pu:2 core:2", "core is out of order"),
        ("package:2 l3:4", "needs a count of cores"),
        ("package:99999999999 core:99999999999", "limit of 8,192"),
        ("numa:1025 core:1", "limit of 1,024"),
    ],
)
def test_bad_lines(line, message):
    with pytest.raises(InputError, match=message):
        synthetic.parse(line)
