import asyncio
import json

import pytest

from corefit.kube.listing import Selection, list_all
from corefit.kube.resources import PODS
from corefit.kube.watch import Watch
from tests.kube.mock import (
    Reader,
    Script,
    drop,
    event,
    hang,
    page,
    pod,
    run_async,
    serving,
    status,
    stream,
)

pytestmark = pytest.mark.usefixtures("no_backoff")
ALL = Selection(PODS)


def versions(script):
    return [each.query["resourceVersion"] for each in script.requests if "watch" in each.query]


@run_async
async def test_pages_then_the_marker_then_events(tmp_path):
    script = Script(
        page(5, pod("a", 1), rest="more"),
        page(5, pod("b", 2)),
        stream(event("MODIFIED", pod("a", 6)) + event("DELETED", pod("b", 7))),
    )
    async with serving(tmp_path, script) as client:
        watch = Watch(client, Selection(PODS, fields="spec.nodeName=n"))
        reader = Reader(watch)
        assert await reader.take(2) == ["ADDED ns/a", "ADDED ns/b"]
        assert not watch.synced
        assert await reader.take(3) == ["listed", "MODIFIED ns/a", "DELETED ns/b"]
        assert watch.synced
    assert json.loads(bytes(reader.changes[-1].object)) == pod("b", 7)
    assert script.requests[1].query["continue"] == "more"
    assert {each.query["fieldSelector"] for each in script.requests} == {"spec.nodeName=n"}
    assert versions(script) == ["5"]


@pytest.mark.parametrize("ending", [None, drop, hang])
@run_async
async def test_it_resumes_from_the_last_whole_line(tmp_path, ending):
    bookmark = event("BOOKMARK", {"metadata": {"resourceVersion": "9"}})
    added = event("ADDED", pod("a", 10))
    script = Script(page(5), stream(bookmark, added[:30], then=ending), status(503), stream(added))
    async with serving(tmp_path, script) as client:
        watch = Watch(client, ALL, silence=0.5 if ending is hang else 90)
        assert await Reader(watch).take(2) == ["listed", "ADDED ns/a"]
    assert versions(script) == ["5", "9", "9"]


@pytest.mark.parametrize("fault", ["status", "event", "garbage"])
@run_async
async def test_a_relist_gives_only_the_differences(tmp_path, fault):
    script = Script(
        page(5, pod("same", 1), pod("changed", 2), pod("gone", 3), pod("reborn", 4, "old")),
        {
            "status": status(410, "Expired"),
            "event": stream(event("ERROR", {"code": 410}), then=hang),
            "garbage": stream(b"<html>\n", then=hang),
        }[fault],
        page(9, pod("same", 1), pod("changed", 6), pod("reborn", 7, "new"), pod("new", 8)),
    )
    async with serving(tmp_path, script) as client:
        reader = Reader(Watch(client, ALL))
        await reader.take(5)
        assert await reader.take(6) == [
            "MODIFIED ns/changed",
            "DELETED ns/reborn",
            "ADDED ns/reborn",
            "ADDED ns/new",
            "DELETED ns/gone",
            "listed",
        ]
    assert [each.uid for each in reader.changes if "reborn" in each.key] == ["old", "old", "new"]


@run_async
async def test_a_listing_that_expires_midway_starts_again(tmp_path):
    def script():
        return Script(page(5, pod("a", 1), rest="more"), status(410), page(9, pod("b", 8)))

    async with serving(tmp_path, script()) as client:
        lines = await Reader(Watch(client, ALL)).take(4)
        assert lines == ["ADDED ns/a", "ADDED ns/b", "DELETED ns/a", "listed"]
    async with serving(tmp_path, script()) as client:
        assert [json.loads(bytes(each)) for each in await list_all(client, ALL)] == [pod("b", 8)]


@run_async
async def test_lines_may_be_huge_and_cut_anywhere(tmp_path):
    huge = pod("huge", 6, spec="x" * 3_000_000)
    text = event("ADDED", huge) + event("ADDED", pod("b", 7)) + event("ADDED", pod("c", 8))
    chunks = text[:7], text[7:-150], text[-150:-1], text[-1:]
    async with serving(tmp_path, Script(page(5), stream(*chunks))) as client:
        reader = Reader(Watch(client, ALL))
        assert await reader.take(4) == ["listed", "ADDED ns/huge", "ADDED ns/b", "ADDED ns/c"]
    assert json.loads(bytes(reader.changes[0].object)) == huge


@run_async
async def test_a_malformed_object_stops_nothing(tmp_path):
    events = event("ADDED", {"metadata": 3}) + event("ADDED", pod("b", 7, spec="not a spec"))
    async with serving(tmp_path, Script(page(5, None, pod("a", 1)), stream(events))) as client:
        assert await Reader(Watch(client, ALL)).take(3) == ["ADDED ns/a", "listed", "ADDED ns/b"]


@run_async
async def test_a_kind_that_comes_and_goes(tmp_path):
    script = Script(status(404), status(404), page(5, pod("a", 1)), status(404), status(404))
    async with serving(tmp_path, script) as client:
        watch = Watch(client, ALL)
        reader = Reader(watch)
        assert (await reader.take(1), watch.absent) == (["listed"], True)
        assert (await reader.take(2), watch.absent) == (["ADDED ns/a", "listed"], False)
        assert (await reader.take(2), watch.absent) == (["DELETED ns/a", "listed"], True)


@run_async
async def test_a_forbidden_listing_is_not_taken_for_an_empty_one(tmp_path, caplog):
    async with serving(tmp_path, Script(status(403, "Forbidden"), page(5, pod("a", 1)))) as client:
        assert await Reader(Watch(client, ALL)).take(2) == ["ADDED ns/a", "listed"]
    assert "403 because Forbidden" in caplog.text


@run_async
async def test_an_optional_kind_that_is_forbidden_holds_nothing_up(tmp_path, caplog):
    async with serving(tmp_path, Script(status(403, "Forbidden"), page(5, pod("a", 1)))) as client:
        reader = Reader(Watch(client, Selection(PODS._replace(optional=True))))
        assert await reader.take(3) == ["listed", "ADDED ns/a", "listed"]
    assert "until they may be listed" in caplog.text


@run_async
async def test_relist_interrupts_a_quiet_watch_and_outdates_a_listing_under_way(tmp_path):
    async def interrupt(request):
        await asyncio.sleep(0.02)
        watch.relist()
        await hang(request)

    async def outdated(request):
        watch.relist()
        return page(6, pod("a", 6))

    script = Script(page(5), stream(then=interrupt), outdated, page(7, pod("a", 6), pod("b", 7)))
    async with serving(tmp_path, script) as client:
        watch = Watch(client, ALL, silence=600)
        assert await Reader(watch).take(4) == ["listed", "ADDED ns/a", "ADDED ns/b", "listed"]
