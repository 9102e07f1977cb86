"""The code in CONTRIBUTING.md works."""

from types import SimpleNamespace

from corefit.engine import core
from tests.docs.manual import blocks
from tests.engine.making import engine_of, feasible, node, pinned, pod
from tests.hardware.samples import GROUPS, described, groups


def recipe(defining):
    (text,) = (each for each in blocks("CONTRIBUTING.md", "python") if defining in each)
    exec(text, names := {})
    return SimpleNamespace(**names)


def test_the_rule(monkeypatch):
    monkeypatch.setattr(core, "RULES", (*core.RULES, recipe("class Maintenance").Maintenance))
    engine = engine_of(node("a"), node("b", labels={"example.com/maintenance": "due"}))
    assert feasible(engine, pinned("db", 2)) == ["a"]
    assert feasible(engine, pod("web")) == ["a", "b"]


def test_the_reader():
    reader, text = recipe("def recognises"), "CORELIST 0,4/1,5 2,6/3,7"
    assert reader.recognises(text)
    assert groups(described(reader.parse(text))) == GROUPS
