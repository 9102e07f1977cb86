import json
from dataclasses import replace

import pytest

from corefit.engine import Profile
from corefit.nrt.read import ledger_of
from corefit.nrt.write import document
from tests.engine.making import engine_of, feasible, ledger, node, pinned


@pytest.mark.parametrize(("exact", "nodes"), [(False, ["exact", "guessed"]), (True, ["exact"])])
def test_only_nodes_of_known_topology_can_keep_the_promise(exact, nodes):
    names = ["exact", "guessed", "unknown"]
    engine = engine_of(*map(node, names), profile=Profile(require_exact=exact))
    engine.set_ledger("exact", ledger())
    engine.set_ledger("guessed", replace(ledger(), assumptions=("a guess",)))
    assert feasible(engine, pinned("db", 2, "l3")) == nodes
    assert feasible(engine, pinned("db", 2)) == names


@pytest.mark.parametrize("version", ["v1.30.3", "v1.33.4", "v1.36.2", "v1.38.0"])
def test_any_kubelet_will_do_until_its_agent_doubts_it(version):
    engine = engine_of(node("n"), profile=Profile(require_exact=True))
    empty = ledger("kubelet")
    for doubts, nodes in [((), ["n"]), (("it has decided otherwise than predicted",), [])]:
        report = json.dumps(document("n", replace(empty, assumptions=doubts), (), "corefit"))
        engine.set_ledger("n", ledger_of(report.encode(), (), version))
        assert feasible(engine, pinned("db", 2, "l3")) == nodes
