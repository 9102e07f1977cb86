import json

from tests.hardware.samples import FILES, GROUPS, groups


def test_its_json_is_a_source(corefit):
    first = corefit("topology", "-", "-o", "json", stdin=FILES["tar.gz"])
    assert groups(json.loads(first.stdout)) == GROUPS
    assert corefit("topology", "-", "-o", "json", stdin=first.stdout).stdout == first.stdout


def test_the_default_is_a_drawing(corefit):
    result = corefit("topology", "-", stdin=FILES["cadvisor"])
    assert result.exit_code == 0
    assert result.stdout.startswith("8 CPUs, 4 cores, 2 L3 caches, 2 NUMA nodes, 2 sockets, 8 GiB")
    assert "16 x 2 MiB" in result.stdout


def test_bad_input_names_the_file_and_the_field(corefit, tmp_path):
    (path := tmp_path / "machine.json").write_text(json.dumps(GROUPS | {"l3": ["7-0"]}))
    result = corefit("topology", path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == f"corefit: {path}: l3: '7-0' is not a CPU list such as 0-3,8\n"
