"""Every decision recorded from the real kubelet, predicted CPU for CPU and word for word."""

import copy

import pytest

from lab.kubelet_oracle.cases import difference
from tests.allocator.kubelet import recorded


@pytest.mark.parametrize("case", recorded.cases(), ids=lambda case: case.name)
def test_corefit_decides_as_the_kubelet_did(case):
    assert difference(case) is None


@pytest.mark.parametrize(
    ("family", "admissions"),
    [
        (("basic", "l3", "mixed"), 8419),
        (("hugepages",), 800),
        (("spread",), 1700),
        (("devices",), 900),
    ],
)
def test_the_recordings_are_all_there(family, admissions):
    steps = [step for case in recorded.cases(*family) for step in case.recorded["steps"]]
    assert sum("add" in step for step in steps) >= admissions


@pytest.mark.parametrize(
    "change", [{"cpus": {"app0": "99"}}, {"shared": "0"}, {"admitted": False}, {"message": "no"}]
)
def test_the_comparison_notices_a_difference(change):
    case = copy.deepcopy(recorded.case("basic-packing"))
    case.recorded["steps"][0]["expect"] |= change
    assert next(iter(change)) in difference(case)


def test_the_comparison_notices_a_device_that_no_draw_would_give():
    case = copy.deepcopy(recorded.cases("devices")[0])
    given = next(s.expect["devices"] for s in case.steps if s.expect and s.expect.get("devices"))
    next(iter(next(iter(given.values())).values())).pop()
    assert "devices" in difference(case)


def test_the_kubelet_names_either_size_of_huge_page_when_short_of_both():
    reasons = {step.expect["reason"] for step in recorded.case("hugepages-short-of-both").steps}
    assert reasons == {"OutOfhugepages-1Gi", "OutOfhugepages-2Mi"}
