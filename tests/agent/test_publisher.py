import re

from corefit.agent.publisher import lease_name


def test_a_long_nodes_lease_has_a_valid_name_of_its_own():
    assert lease_name("worker-1") == "corefit-agent-worker-1"
    names = {lease_name("a" * n + "." + "b" * (252 - n)) for n in range(215, 230)}
    assert len(names) == 15
    for name in names:
        assert len(name) <= 253
        assert re.fullmatch(r"corefit-agent-a+(\.b+)?-[0-9a-f]{16}", name)
