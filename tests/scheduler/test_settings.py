import json

import pytest

from corefit.kube.lease import Timing
from corefit.scheduler import settings
from tests.scheduler.objects import configuration


@pytest.fixture
def saved(tmp_path):
    def save(**fields):
        (path := tmp_path / "config.json").write_text(json.dumps(configuration(**fields)))
        return str(path)

    return save


def test_by_default_it_is_named_corefit_and_elects_a_leader(tmp_path):
    given = settings.load(None, None, None)
    assert given.lease == ("kube-system", "corefit-scheduler", Timing())
    assert [(name, p.require_exact) for name, p in given.config.profiles.items()] == [
        ("corefit", True)
    ]
    (tmp_path / "namespace").write_text("ours\n")
    assert settings.load(None, None, None).lease.namespace == "ours"


def test_the_file_gives_the_connection_and_the_lease(saved):
    election = {"resourceName": "mine", "leaseDuration": "1m", "resourceNamespace": "there"}
    path = saved(clientConnection={"kubeconfig": "theirs"}, leaderElection=election)
    given = settings.load(path, None, "agents")
    assert (given.kubeconfig, given.namespace) == ("theirs", "agents")
    assert given.lease == ("there", "mine", Timing(duration=60))
    assert settings.load(path, "flag", None).kubeconfig == "flag"
    assert settings.load(saved(leaderElection={"leaderElect": False}), None, None).lease is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"leaderElection": {"leaseDuration": "5s"}}, "leaderElection: leaseDuration must exceed"),
        ({"leaderElection": {"resourceName": "A/B"}}, "leaderElection: 'A/B' is not a name"),
        ({"profiles": [{}, {"schedulerName": "corefit"}]}, "profiles: "),
        ({"extenders": [{"urlPrefix": "hook:80"}]}, "extenders: urlPrefix 'hook:80' is not"),
    ],
)
def test_a_bad_file_is_refused_by_name(corefit, saved, fields, message):
    result = corefit("scheduler", "--config", saved(**fields))
    assert result.exit_code == 2
    assert f"config.json: {message}" in result.stderr
