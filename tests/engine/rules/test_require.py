from dataclasses import replace

import pytest

from corefit.engine import Profile
from tests.engine.making import engine_of, feasible, ledger, node, pinned


@pytest.mark.parametrize(("exact", "nodes"), [(False, ["exact", "guessed"]), (True, ["exact"])])
def test_only_nodes_of_known_topology_can_keep_the_promise(exact, nodes):
    names = ["exact", "guessed", "unknown"]
    engine = engine_of(*map(node, names), profile=Profile(require_exact=exact))
    engine.set_ledger("exact", ledger())
    engine.set_ledger("guessed", replace(ledger(), assumptions=("a guess",)))
    assert feasible(engine, pinned("db", 2, "l3")) == nodes
    assert feasible(engine, pinned("db", 2)) == names
