"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from corefit.hardware import synthetic
from corefit.planner.report.page import Finding, Holder, Page, Tile, View, render
from tests.agent.node_files import Node
from tests.planner.questions import ALIGNED, MACHINE, node, pod, running, workload

# With CPU 0 reserved, the kubelet gives `wide` CPUs 1-4, which are in two caches.
SPLIT = [node("n1"), node("n2"), pod("wide", 4, nodeSelector={"kubernetes.io/hostname": "n2"})]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        ).new_page()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def visit(browser, file):
    """Opens the file. Any error, dialog or request for something else fails the test."""
    events = []
    listeners = {
        kind: lambda event: events.append(event)
        for kind in ("pageerror", "console", "dialog", "request")
    }
    for kind, listener in listeners.items():
        browser.on(kind, listener)
    yield lambda: browser.goto(file.as_uri()) and browser
    for kind, listener in listeners.items():
        browser.remove_listener(kind, listener)
    assert [getattr(event, "url", event) for event in events] == [file.as_uri()]


@pytest.fixture
def report(ask, file, visit):
    def run(command, objects, *options, **settings):
        ask(command, objects, "--report", file, *options, **settings)
        return visit()

    return run


def each(page, selector, expression="e.innerText"):
    return page.eval_on_selector_all(selector, f"all => all.map(e => {expression})")


def test_a_plan_opens_on_the_node_with_a_split_pod(report):
    page = report("plan", [*SPLIT, pod("huge", 99)])
    assert page.inner_text("h1").startswith("1 of 2 pending pods would be placed.")
    assert page.inner_text("#node-name") == "Node n2"
    assert each(page, ".tile.has-split[value]") == ["n2\n27%"]
    assert each(page, "#node .box > p")[:3] == ["socket 0 · NUMA 0", "L3 0", "L3 1"]
    assert each(page, "#node .core .held", "e.title") == [
        f"CPU {n}: default/wide" for n in (1, 2, 3, 4)
    ]
    assert each(page, "#node .reserved", "e.title") == ["CPU 0: reserved"]
    assert each(page, "#findings td:nth-child(-n+2)") == [
        "1 pending",
        "0/2 nodes are available: 2 Insufficient cpu.",
        "1 split",
        "Container main spans 2 L3 caches; its 4 CPUs would fit in 1.",
    ]


def test_search_keys_and_links_choose_a_node(report):
    page = report("plan", [*SPLIT, running("old", 2, "n1")])
    page.fill("#search", "OLD")
    assert page.inner_text("#fleet-count") == "1 of 2 nodes"
    assert (page.inner_text("#node-name"), page.inner_text("#findings")) == (
        "Node n1",
        "Nothing matches.",
    )
    page.fill("#search", "")
    page.dispatch_event("#findings li button", "click")
    assert page.inner_text("#node-name") == "Node n2"
    page.press("[aria-pressed]", "ArrowLeft")
    assert page.inner_text("#node-name") == "Node n1"


def test_pods_with_one_reason_share_a_row(report):
    page = report("plan", [node("n1"), workload("huge", 5, 99)], machine=None)
    assert "topology is unknown" in page.inner_text("#node")
    assert len(each(page, "#findings tr")) == 1
    page.dispatch_event("text=and 3 more pods", "click")
    assert each(page, "#findings li") == [f"default/huge-{n}" for n in range(5)]


def test_with_nothing_pending_running_pods_are_still_judged(report):
    page = report("plan", [node("n1"), running("old", 4, "n1")])
    assert page.inner_text("h1").startswith("No pod is pending.")
    assert "Already running. Container main spans 2 L3 caches" in page.inner_text("#findings")


def test_a_comparison_shows_each_way_and_what_was_assumed(report):
    page = report("compare", [pod("a", 5), pod("b", 5), pod("c", 5)], "--nodes", 1, config=ALIGNED)
    assert each(page, ".summary h2") == ["stock", "scheduler", "cachefit"]
    assert each(page, "#findings > div", "e.querySelector('td').innerText") == [
        "1 rejected",
        "1 pending",
        "1 pending",
    ]
    assert "added nodes are assumed to have 4 GiB a CPU" in page.inner_text("main")


def test_an_audit_marks_a_cpu_that_is_given_twice(corefit, tmp_path, file, visit):
    (root := tmp_path / "worker").mkdir()
    Node(root).checkpoint("0-1,4-5", db={"server": "2,6"}, web={"server": "2-3"})
    assert corefit("audit", "--root", root, "--report", file).exit_code == 1
    page = visit()
    assert page.inner_text("#node-name") == "Node worker"
    (title,) = each(page, "#node .twice", "e.title")
    assert title.startswith("CPU 2: ")
    assert page.is_hidden("#fleet-section")


def test_names_stay_text(file, visit):
    name = "</script><img src=x onerror=alert(1)><!--{{7*7}}'\""
    tile = Tile(synthetic.parse(MACHINE), "", 5, [Holder(name, "1"), Holder(f"\u202e{name}", "")])
    tiles, finding = {name: tile, "__proto__": tile}, Finding("pending", name, name, name)
    view = View("", "", {"ideal": 1, "split": 0}, {name: name}, tiles, [finding])
    file.write_text(render(Page("plan", name, [view], [name])))
    page = visit()
    assert not each(page, "img")
    for place in "h1", "dt", ".tile[value]", "#node-name", ".holders", "td:nth-child(2)", "td li":
        assert name in page.inner_text(place), place
    assert "\\u{202e}" in page.inner_text(".holders")


def test_light_and_dark(report):
    page, colours = report("plan", SPLIT), []
    for scheme in "dark", "light":
        page.emulate_media(color_scheme=scheme)
        colours += each(page, "body", "getComputedStyle(e).backgroundColor")
    assert colours == ["rgb(14, 17, 22)", "rgb(246, 247, 249)"]


def test_5000_nodes_are_in_view_at_once(file, visit):
    tiles = dict.fromkeys(map("node-{:04}".format, range(5000)), Tile(None, "", 50, []))
    file.write_text(
        render(Page("plan", "", [View("", "", {"ideal": 0, "split": 0}, {}, tiles, [])], []))
    )
    page = visit()
    assert each(page, ".map", "[e.children.length, e.scrollHeight < innerHeight]") == [[5000, True]]
    page.fill("#search", "node-499")
    assert page.inner_text("#fleet-count") == "10 of 5,000 nodes"
