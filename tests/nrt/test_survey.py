from corefit.allocator.offer import Offer
from corefit.nrt.fingerprint import fingerprint
from corefit.nrt.read import ledger_of
from tests.nrt.samples import GIB, container, encoded, exporter, nfd, pod

ZONES = [{"cpu": (8, 8, free), "memory": (8 * GIB, 8 * GIB, 7 * GIB)} for free in (2, 4)]
FOUR, SIX = pod("four", 4).replace(started="1"), pod("six", 6).replace(started="2")


def test_what_is_in_use_is_shared_out_so_that_it_can_be_freed():
    ledger = ledger_of(encoded(exporter(*ZONES)), [FOUR, SIX])
    ledger.validate()
    first, second = (node.cpus for node in ledger.policy.machine.numa)
    assert ledger.holders == {SIX.key: first & ~ledger.free, FOUR.key: second & ~ledger.free}
    whole_node = pod("big", container("c", 8, "8Gi")).spec.demand
    assert not isinstance(ledger.offer(whole_node), Offer)
    assert isinstance(ledger.release(SIX.key).offer(whole_node), Offer)


def test_a_pod_that_the_counts_cannot_cover_is_left_to_be_replayed():
    new = pod("new", 2)
    assert new.key not in ledger_of(encoded(exporter(*ZONES)), [new, FOUR, SIX]).held


def test_a_matching_fingerprint_settles_which_pods_are_included():
    pods = [pod("new", 2), FOUR, SIX]
    ledger = ledger_of(encoded(exporter(*ZONES, fingerprint=fingerprint(pods))), pods)
    assert ledger.held["default/new"] == ()
    assert ledger.free.bit_count() == 6


def test_what_no_pod_accounts_for_stays_taken():
    for pods in None, [], [FOUR]:
        ledger = ledger_of(encoded(exporter(*ZONES)), pods)
        ledger.validate()
        assert ledger.free.bit_count() == 6


def test_devices_are_freed_with_their_pod():
    user = pod("user", container("c", "100m", **{"example.com/nic": 1}))
    both = pod("both", container("c", "100m", **{"example.com/nic": 2})).spec.demand
    assert isinstance(ledger_of(encoded(nfd()), [user]).release(user.key).offer(both), Offer)
