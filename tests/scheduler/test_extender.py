import ssl
import subprocess
import threading

import pytest

from corefit.errors import InputError
from corefit.scheduler.backlog import RETRY_ANYWAY
from corefit.scheduler.decider import Superseded
from corefit.scheduler.extender import ExtenderError
from tests.scheduler.objects import WIDGET, node, pod
from tests.scheduler.simulation import Simulation

ONLY_B = {"NodeNames": ["b"], "FailedNodes": {"a": "no licence"}, "Nodes": None, "Error": ""}
MANAGED = {"managedResources": [{"name": WIDGET}]}


def two_nodes(*extenders):
    return Simulation(node("a"), node("b"), pod("p"), extenders=extenders)


def full_nodes(extender, **urgent):
    pods = (pod(f"on-{n}", 4, nodeName=n, metadata={"uid": n}) for n in "ab")
    return Simulation(
        node("a"), node("b"), *pods, pod("p", 4, priority=5, **urgent), extenders=[extender]
    )


@pytest.mark.parametrize(
    "answer", [ONLY_B, {"nodenames": ["b"]}, {"Nodes": {"items": [{"metadata": {"name": "b"}}]}}]
)
def test_a_filter_is_obeyed_however_it_spells_its_answer(hook, answer):
    server = hook(filter=answer)
    assert two_nodes(server.entry()).run() == {"p": "b"}
    [(_, question)] = server.asked
    assert (question["Pod"]["metadata"]["name"], question["NodeNames"]) == ("p", ["a", "b"])


def test_an_extender_with_no_cache_gets_whole_nodes_and_must_answer_with_them(hook):
    server = hook(
        filter=lambda q: {"NodeNames": ["a"], "Nodes": {"items": q["Nodes"]["items"][1:]}}
    )
    assert two_nodes(server.entry(nodeCacheCapable=False)).run() == {"p": "b"}
    assert server.asked[0][1]["Nodes"]["items"][0]["status"]["allocatable"]["cpu"] == "4"


def test_filters_see_only_survivors_and_their_reasons_are_shown(hook):
    first, second = hook(filter=ONLY_B), hook(filter={"FailedNodes": {"b": "too warm"}})
    sim = two_nodes(first.entry(), second.entry())
    assert sim.run() == {}
    assert second.asked[0][1]["NodeNames"] == ["b"]
    assert sim.why("p") == "0/2 nodes are available: 1 no licence, 1 too warm."


def test_answers_are_shared_neither_between_like_pods_nor_over_time(hook):
    welcome = set()
    server = hook(filter=lambda q: ONLY_B if q["Pod"]["metadata"]["name"] in welcome else {})
    sim = two_nodes(server.entry())
    sim.put(pod("q"))
    assert sim.run() == {}
    welcome.add("q")
    assert sim.run(after=RETRY_ANYWAY + 1) == {"q": "b"}


@pytest.mark.parametrize(("weight", "chosen"), [(1, "a"), (9, "b")])
def test_scores_count_by_weight(hook, weight, chosen):
    sim = two_nodes(hook(prioritize=[{"Host": "b", "Score": 1}]).entry(weight=weight))
    sim.put(pod("load", 2, nodeName="b"))
    assert sim.run() == {"p": chosen}


@pytest.mark.parametrize("answer", [500, {"Error": "down"}, {"NodeNames": ["z"]}, "nonsense"])
def test_a_failure_ends_the_attempt_unless_it_is_ignorable_or_only_of_scoring(hook, answer):
    with pytest.raises(ExtenderError):
        two_nodes(hook(filter=answer).entry()).run()
    assert two_nodes(hook(filter=answer).entry(ignorable=True)).run() == {"p": "a"}
    assert two_nodes(hook(prioritize=answer).entry()).run() == {"p": "a"}


def test_a_silent_extender_times_out(hook):
    never = threading.Event()
    with pytest.raises(ExtenderError, match="filter: timed out"):
        two_nodes(hook(filter=lambda _: never.wait()).entry(httpTimeout="50ms")).run()
    never.set()


def test_a_node_that_appears_during_the_call_is_not_used_unasked(hook):
    sim = two_nodes(hook(filter=lambda _: sim.put(node("c")) or {}).entry())
    assert sim.run() == {}


def test_a_node_that_reopens_during_the_call_wakes_the_pod(hook):
    server = hook(filter=lambda _: sim.delete("bad") or {})
    sim = two_nodes(server.entry())
    sim.put(pod("bad", "lots", nodeName="b"))
    assert sim.run() == {}
    server.answers["filter"] = ONLY_B
    assert sim.run(after=2) == {"p": "b"}


def test_a_pod_that_goes_during_the_call_is_not_placed(hook):
    sim = two_nodes(hook(filter=lambda _: sim.delete("p") or ONLY_B).entry())
    with pytest.raises(Superseded):
        sim.run()


@pytest.mark.parametrize(
    ("limits", "victim", "calls"), [({}, "on-a", 0), ({WIDGET: "1"}, "on-b", 1)]
)
def test_an_extender_has_a_say_in_preemption_only_for_pods_that_it_manages(
    hook, limits, victim, calls
):
    server = hook(preempt={"NodeNameToMetaVictims": {"b": {"Pods": [{"UID": "b"}]}}})
    sim = full_nodes(server.entry(**MANAGED), limits=limits)
    sim.run()
    assert (sim.evicted, len(server.asked)) == ([victim], calls)


def test_an_extender_with_no_cache_gets_whole_victims(hook):
    server = hook(preempt={})
    sim = full_nodes(server.entry(nodeCacheCapable=False))
    assert (sim.run(), sim.evicted) == ({}, [])
    assert server.asked[0][1]["NodeNameToVictims"]["a"]["Pods"][0]["metadata"]["name"] == "on-a"


def test_a_victim_on_another_node_is_an_error(hook):
    server = hook(preempt={"NodeNameToMetaVictims": {"b": {"Pods": [{"UID": "a"}]}}})
    with pytest.raises(ExtenderError, match="not to be had on node b"):
        full_nodes(server.entry()).run()


def test_tls_is_checked_both_ways(hook, tmp_path):
    cert, key = str(tmp_path / "cert"), str(tmp_path / "key")
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=DNS:hook"
    subprocess.run(
        [*command.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    server, ours = hook(tls, filter=ONLY_B), {"certFile": cert, "keyFile": key}

    def run(**config):
        return two_nodes(server.entry(enableHTTPS=True, tlsConfig=config)).run()

    assert run(**ours, caFile=cert, serverName="hook") == run(**ours) == {"p": "b"}
    for faulty in (ours | {"caFile": cert, "serverName": "other"}, {"insecure": True}):
        with pytest.raises(ExtenderError):
            run(**faulty)
    with pytest.raises(InputError, match=r"tlsConfig: .*not a PEM certificate"):
        run(caFile=key)
