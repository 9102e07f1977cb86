import pytest

from tests.cluster import cluster  # noqa: F401
from tests.planner.questions import Asker


@pytest.fixture
def ask(corefit, tmp_path):
    return Asker(corefit, tmp_path)
