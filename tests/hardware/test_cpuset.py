import pytest
from hypothesis import given
from hypothesis import strategies as st

from corefit.errors import InputError
from corefit.hardware import cpuset


@given(st.sets(st.integers(0, 70)))
def test_lists_round_trip(numbers):
    assert cpuset.members(cpuset.parse(cpuset.show(cpuset.of(numbers)))) == sorted(numbers)


def test_runs_are_joined():
    assert cpuset.show(cpuset.parse("8, 0-2,3,8191\n")) == "0-3,8,8191"


@pytest.mark.parametrize("text", ["3-1", "1,,2", "-1", "a", "8192", "0-99999999999", "٣"])
def test_bad_lists(text):
    with pytest.raises(InputError):
        cpuset.parse(text)


@pytest.mark.parametrize(
    ("mask", "cpus"),
    [("3,00000001", "0,32-33"), ("0x00000001,,0x0", "64"), ("0," * 500 + "1", "0"), ("0x0", "")],
)
def test_masks(mask, cpus):
    assert cpuset.show(cpuset.parse_mask(mask)) == cpus


@pytest.mark.parametrize("mask", ["0xf...f", "123456789", "-1", "1" + ",0" * 256])
def test_bad_masks(mask):
    with pytest.raises(InputError):
        cpuset.parse_mask(mask)
