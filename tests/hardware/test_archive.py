import gzip
import io
import tarfile

import pytest

from corefit import limits
from corefit.errors import InputError
from corefit.hardware import archive
from tests.hardware.samples import CPU, FILES, GROUPS, groups, read, sysfs_files, tar


def header(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
@pytest.mark.parametrize("prefix", ["", "./", "/", "worker-1/", "../../"])
def test_any_compression_and_wrapping_folder(compression, prefix):
    assert groups(read(tar(sysfs_files(), compression, prefix))) == GROUPS


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_way_to_store_a_long_name(form):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as made:
        for path, text in {"other": "x" * (3 << 20), **sysfs_files()}.items():
            entry = tarfile.TarInfo(f"{'é' * 40}/{path}")
            entry.size = len(text)
            made.addfile(entry, io.BytesIO(text.encode()))
    assert groups(read(packed.getvalue())) == GROUPS


def test_hard_links_are_followed_and_symbolic_ones_are_not():
    files = tar({f"{CPU}/cpu0/online": "1"}, "")[:1024]
    hard = header(f"{CPU}/isolated", type=tarfile.LNKTYPE, linkname=f"{CPU}/cpu0/online")
    soft = header("sys/devices/cpu_atom/cpus", type=tarfile.SYMTYPE, linkname=f"/{CPU}/online")
    found = read(files + hard + soft + FILES["tar"])
    assert (found["isolated"], found["slow"]) == ("1", "")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (header("zeros", size=5 << 30), "limit of 4 GiB"),
        (header(f"{CPU}/online", size=1 << 30), "online: larger than any file"),
        (header("name", type=tarfile.GNUTYPE_LONGNAME, size=3 << 30), "oversized header"),
        (header("pax", type=tarfile.XHDTYPE, size=3 << 30), "oversized header"),
        (header("pax", type=tarfile.XHDTYPE) * 2000, "not a whole tar"),
        (header("a") + header("loop", size=-512), "negative size|not a whole tar"),
        (tar({f"a/{CPU}/online": "0", f"b/{CPU}/online": "0"}, ""), "more than one machine"),
        (b"plain text\n" * 99, "not a whole tar archive: this is compressed text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_headers_are_judged_before_anything_is_unpacked(data, message):
    with pytest.raises(InputError, match=message):
        read(gzip.compress(data))


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (archive, "_ENTRIES", "limit of 50 files"),
        (archive, "_KEPT_BYTES", "MiB of topology"),
        (limits, "INPUT_BYTES", "GiB of input"),
    ],
)
def test_small_files_add_up(monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 50)
    with pytest.raises(InputError, match=message):
        read(FILES["tar.gz"])


def test_damage_is_noticed():
    whole = FILES["tar.gz"]
    wrong_checksum = whole[:-8] + bytes(4) + whole[-4:]
    for data in whole[: len(whole) // 2], whole[:-1], wrong_checksum, FILES["tar"][: 80 * 1024]:
        with pytest.raises(InputError, match="not a whole tar archive"):
            read(data)
