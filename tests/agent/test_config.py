import pytest

from corefit.agent.config import Config, ConfigFile, parse
from corefit.errors import InputError

SAMPLE = b"""
burst:
  nodeStrategies:
    - {nodeSelector: {matchLabels: {pool: web}}, policy: auto}
cachefit:
  clusterSettings:
    reservedSystemCPUs: 0-1
    topologyManagerPolicy: best-effort
  nodeSettings:
    - {name: no selector, reservedSystemCPUs: "7"}
    - nodeSelector: {matchLabels: {pool: db}}
      reservedSystemCPUs: 0-3
      cpuManagerPolicyOptions: {full-pcpus-only: "true"}
    - nodeSelector: {matchExpressions: [{key: pool, operator: Exists}]}
      topologyManagerPolicy: restricted
"""


@pytest.mark.parametrize(
    ("labels", "burst", "reserved", "topology", "options"),
    [
        ({}, "none", 0b11, "best-effort", set()),
        ({"pool": "db"}, "none", 0b1111, "best-effort", {"full-pcpus-only"}),
        ({"pool": "web"}, "auto", 0b11, "restricted", set()),
    ],
)
def test_the_first_matching_layer_overrides(labels, burst, reserved, topology, options):
    config = parse(SAMPLE)
    settings = config.cachefit.for_node(labels)
    assert config.burst.for_node(labels).policy == burst
    assert (settings.policy, settings.reserved_cpus) == ("cachefit", reserved)
    assert (settings.topology_policy, settings.cpu_options) == (topology, options)


@pytest.mark.parametrize("text", [b"", b"# nothing\n", b"{}", b"burst:\ncachefit:\n", b"burst: {}"])
def test_an_empty_file_turns_nothing_on(text):
    assert parse(text) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"bursts: {}", "unknown field `bursts`"),
        (b"burst: {clusterStrategy: {policy: on}}", "burst: .*policy"),
        (b"cachefit: {reservedSystemCPUs: 0-1}", "cachefit: .*unknown field"),
        (b"cachefit: {clusterSettings: {reservedSystemCPUs: 1}}", "clusterSettings: .*in quotes"),
        (b"cachefit: {nodeSettings: [{nodeSelector: {pool: db}}]}", "unknown field `pool`"),
        (
            b"cachefit: {nodeSettings: [{cpuManagerPolicyOptions: {full: 'true'}}]}",
            r"nodeSettings\[0\]: .*no policy option full",
        ),
        (b"burst: {}\n---\nburst: {}", "found 2"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_reloading_takes_only_a_whole_and_valid_file(tmp_path):
    path = tmp_path / "agent.yaml"
    path.write_bytes(SAMPLE)
    file = ConfigFile(path)

    def reloads(times):
        return [file.reload() for _ in range(times)]

    path.write_bytes(b"")  # as an editor leaves it for a moment
    assert reloads(1) == [False]
    for spoil in lambda: path.write_bytes(b"burst: ["), path.unlink:
        spoil()
        assert reloads(3) == [False] * 3
        assert (file.config, file.valid) == (parse(SAMPLE), False)
    path.write_bytes(b"")
    assert reloads(3) == [False, True, False]
    assert (file.config, file.valid) == (Config(), True)
