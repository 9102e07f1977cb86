import pytest

from corefit.objects.constraints import Taint, Toleration, untolerated
from corefit.objects.selectors import LabelSelector, NodeSelector, NodeTerm, Requirement


@pytest.mark.parametrize(
    ("operator", "values", "admitted"),
    [
        ("In", ("5", "x"), ["5", "x"]),
        ("NotIn", ("5",), [None, "", "10", "x"]),
        ("Exists", (), ["", "5", "10", "x"]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("5",), ["10"]),
        ("Lt", ("10",), ["5"]),
        ("Gt", ("1", "2"), []),
        ("Gt", ("1.5",), []),
    ],
)
def test_operators(operator, values, admitted):
    requirement = Requirement("key", operator, values)
    assert [each for each in (None, "", "5", "10", "x") if requirement.admits(each)] == admitted


def test_an_empty_label_selector_matches_all_and_an_empty_node_term_none():
    assert LabelSelector().matches({})
    assert not NodeSelector((NodeTerm(),)).matches("a", {})
    assert not NodeSelector().matches("a", {})


def test_terms_are_alternatives_and_their_parts_all_hold():
    fast, named = Requirement("fast", "Exists"), Requirement("metadata.name", "In", ("a",))
    both = NodeSelector((NodeTerm((fast,), (named,)),))
    either = NodeSelector((NodeTerm((fast,)), NodeTerm((), (named,))))
    nodes = [("a", {"fast": ""}), ("a", {}), ("b", {"fast": ""}), ("b", {})]
    assert [both.matches(*each) for each in nodes] == [True, False, False, False]
    assert [either.matches(*each) for each in nodes] == [True, True, True, False]


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("gpu", "Exists"), True),
        (Toleration("gpu", value="a100"), True),
        (Toleration("gpu"), False),
        (Toleration("other", "Exists"), False),
        (Toleration("gpu", "Exists", effect="NoExecute"), False),
    ],
)
def test_tolerations(toleration, tolerates):
    hard, soft = Taint("gpu", "NoSchedule", "a100"), Taint("spot", "PreferNoSchedule")
    assert untolerated([hard, soft], (toleration,)) == ([] if tolerates else [hard])
