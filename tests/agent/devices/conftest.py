import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def root():
    """A socket's path may have only about a hundred bytes, which `tmp_path` would use up."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
