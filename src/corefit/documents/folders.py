"""Several files at once, as a kubelet keeps its configuration and its checkpoints."""

from collections.abc import Iterable
from pathlib import Path

from corefit import documents
from corefit.errors import within


def read_as_json(files: Iterable[str | Path]) -> list[bytes]:
    """Each file's documents. Errors name the file."""
    texts = []
    for file in files:
        with within(file):
            texts.append(b"\n".join(documents.split(documents.read_bytes(file))))
    return texts


def read_present(folder: Path, *names: str) -> dict[str, bytes]:
    """Those of the named files that exist, by name. The caller names the folder in errors."""
    files = {}
    for name in names:
        if (file := folder / name).exists():
            with within(name):
                files[name] = documents.read_bytes(file)
    return files
