from pathlib import Path

import pytest
from grpc_tools import protoc

import corefit

SOURCES = sorted(Path(corefit.__file__).parent.rglob("*.proto"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda p: p.name)
def test_what_is_shipped_was_compiled_from_the_proto(source, tmp_path):
    assert protoc.main(["protoc", f"-I{source.parent}", f"-o{tmp_path}/fresh", str(source)]) == 0
    shipped = source.with_suffix(".binpb").read_bytes()
    assert shipped == (tmp_path / "fresh").read_bytes(), "run `make proto`"
