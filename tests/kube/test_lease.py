import asyncio

import pytest
from aiohttp import web

from corefit.errors import InputError
from corefit.kube.lease import Election, Timing
from tests.kube.mock import run_async, serving, status


class Store:
    """One Lease, guarded by its resourceVersion, and a clock that moves only when told."""

    def __init__(self):
        self.lease, self.writes, self.now, self.write_takes, self.down = None, 0, 0, 0, False
        self.terms = []

    async def __call__(self, request):
        if self.down:
            return status(503)
        if request.method == "GET":
            return web.json_response(self.lease) if self.lease else status(404)
        new = await request.json()
        if self.lease and new["metadata"].get("resourceVersion") != str(self.writes):
            return status(409)
        self.writes += 1
        self.now += self.write_takes
        self.lease = new
        new["metadata"]["resourceVersion"] = str(self.writes)
        return web.json_response(new)

    def candidate(self, client):
        def elected():
            assert not election.leading()
            self.terms.append(election)

        election = Election(client, "ns", "lease", on_elected=elected, clock=lambda: self.now)
        return election


def with_rivals(test):
    @run_async
    async def run(tmp_path):
        store = Store()
        async with serving(tmp_path, store) as client:
            leader, standby = store.candidate(client), store.candidate(client)
            await leader.step()
            await standby.step()
            assert (leader.leading(), standby.leading()) == (True, False)
            await test(store, leader, standby)

    return run


@with_rivals
async def test_a_leader_that_renews_stays(store, leader, standby):
    for _ in range(5):
        store.now += 9
        await leader.step()
        await standby.step()
    assert leader.leading()
    assert store.terms == [leader]


@with_rivals
async def test_a_paused_leader_stops_before_the_standby_starts(store, leader, standby):
    store.now = 10
    assert not leader.leading()
    store.now = 14.9
    await standby.step()
    assert not standby.leading()
    store.now = 15
    await standby.step()
    await leader.step()
    assert (leader.leading(), standby.leading()) == (False, True)
    assert store.lease["spec"]["leaseTransitions"] == 1


@with_rivals
async def test_a_slow_renewal_counts_from_when_it_was_sent(store, leader, standby):
    store.write_takes = 8
    await leader.step()
    store.now = 10
    assert not leader.leading()


@with_rivals
async def test_a_lapse_ends_the_term_even_if_nobody_took_over(store, leader, standby):
    store.down, store.now = True, 5
    await leader.step()
    assert leader.leading()
    store.down, store.now = False, 11
    await leader.step()
    assert store.terms == [leader, leader]


@with_rivals
async def test_a_released_lease_goes_at_once_to_one_rival(store, leader, standby):
    await standby.release()
    assert store.lease["spec"]["holderIdentity"] == leader.identity
    await leader.release()
    assert not leader.leading()
    await asyncio.gather(standby.step(), leader.step())
    assert standby.leading() != leader.leading()


@with_rivals
async def test_deleting_the_lease_does_not_make_two_leaders(store, leader, standby):
    store.lease = None
    await standby.step()
    await leader.step()
    assert (leader.leading(), standby.leading()) == (True, False)
    assert store.lease["spec"]["holderIdentity"] == leader.identity


@with_rivals
async def test_a_leader_stops_on_seeing_another_holder(store, leader, standby):
    store.lease["spec"]["holderIdentity"] = "another"
    store.lease["metadata"]["resourceVersion"] = "99"
    await leader.step()
    assert not leader.leading()


@pytest.mark.parametrize("seconds", [(10, 10, 2), (15, 10, 9), (15, 10, 0)])
def test_unsafe_timing_is_refused(seconds):
    with pytest.raises(InputError, match="renewDeadline"):
        Timing(*seconds)
