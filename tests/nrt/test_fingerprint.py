import pytest

from corefit.nrt.fingerprint import fingerprint
from tests.nrt.samples import pod

A, B = pod("a", 1), pod("b", 1).replace(key="kube-system/b", namespace="kube-system")


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([], "pfp0v001ef46db3751d8e999"),
        ([A], "pfp0v00173ac1f6debaedf3d"),
        ([A, B], "pfp0v001946bb722063b6bab"),
        ([B, A], "pfp0v001946bb722063b6bab"),
    ],
)
def test_it_is_the_one_that_other_schedulers_compute(pods, expected):
    assert fingerprint(pods) == expected
