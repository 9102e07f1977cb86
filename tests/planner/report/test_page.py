"""Pages, as a reader uses them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
import yaml
from click.testing import CliRunner

from corefit.cli import main
from corefit.hardware import synthetic
from corefit.planner.report.page import (
    Exhibit,
    Finding,
    Holder,
    NextStep,
    Page,
    Provenance,
    Slot,
    Tile,
    View,
    Wants,
)
from corefit.planner.report.render import render
from tests.agent.node_files import Node
from tests.planner.questions import ALIGNED, HOSTNAME, MACHINE, Asker, node, pod, running, workload
from tests.planner.report.reading import each, focused, is_in_view, words
from tests.planner.small_cluster import SECRET, fill

ORIGIN = Provenance("plan", "", "", "", "")


def on(name):
    return {"nodeSelector": {HOSTNAME: name}}


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """With CPU 0 reserved, the kubelet splits a first pod of 4 CPUs over two caches."""
    folder = tmp_path_factory.mktemp("comparison")
    wide = [pod(f"wide-{n}", 4, metadata={"namespace": "prod"}) for n in (100, 10, 1)]
    objects = [node("n1"), node("n2"), node("n3"), *wide, workload("huge", 60, 99)]
    ask = Asker(lambda *args, stdin: CliRunner().invoke(main, map(str, args), stdin), folder)
    ask("compare", objects, "--report", folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Of 300 nodes, two have split pods, and another has stranded CPUs."""
    machine = synthetic.parse(MACHINE)
    tiles = {f"n{n:03}": Tile(machine, n // 3, []) for n in range(300)}
    tiles["n100"] = Tile(machine, 9, [Holder("one", "3-4", True)])
    tiles["n200"] = Tile(machine, 9, [Holder(f"p{n}", f"{n},{n + 4}", True) for n in range(4)])
    tiles["n250"] = Tile(machine, 9, [], stranded="1-3")
    path = tmp_path_factory.mktemp("fleet") / "report.html"
    path.write_text(render(Page("300 nodes", views=[View("", "", None, tiles, [])]), ORIGIN))
    return path


def test_a_comparison_says_what_was_compared_which_is_best_and_what_to_do(visit, comparison):
    page = visit(comparison)
    command, made = page.inner_text("#origin code"), page.inner_text("#origin p")
    assert command.startswith(f"corefit compare -f - --machine '{MACHINE}' --kubelet-config ")
    assert re.fullmatch(rf"Run on [-\d]+ at [:\d]+ UTC by corefit {version('corefit')}\.", made)
    assert words(page, ".score h2") == ["stock", "scheduler", "cachefit best of the three"]
    assert "3 of 63 pods are placed well, against 0 with stock" in page.inner_text("h1")
    assert is_in_view(page, "#next li")
    assert "Give the kubelets prefer-align-cpus-by-uncorecache" in page.inner_text("#next li")
    assert page.inner_text("#next pre") == command.replace("compare", "advise", 1)
    page.click("#words summary")
    assert {"Placed", "Pending", "Pinned"} < set(each(page, "#words dt"))
    assert "are the unplaced ones" in page.inner_text("#words")


def test_the_headline_is_over_all_pods_and_credits_fewer_rejections(report):
    page = report("compare", [pod("a", 5), pod("b", 5), pod("c", 5)], "--nodes", 1, config=ALIGNED)
    assert words(page, ".share") == ["66% of all 3 pods are placed well"] * 3
    assert page.inner_text("h1").startswith("corefit's scheduler does best: 2 of 3 pods")
    assert "corefit's scheduler has 1 fewer pod rejected" in page.inner_text(".lede")
    assert "Install corefit's scheduler" in page.inner_text("#next")
    assert each(page, "#findings .kind") == ["1 rejected"]
    assert "added nodes are assumed to have 4 GiB a CPU" in page.text_content("#caveats")


def test_the_worst_nodes_come_first_by_the_chosen_measure(visit, fleet):
    page = visit(fleet)
    assert words(page, "#ranking a")[:3] == ["n200 4", "n100 1", "n297 0"]
    assert page.inner_text("#subject") == "Node n200"
    colours = each(page, "#map a", "getComputedStyle(e).backgroundColor")
    assert (len(colours), len(set(colours[:3]))) == (300, 3)
    page.select_option("#measure", label="stranded CPUs")
    assert words(page, "#ranking a")[0] == "n250 3"
    assert each(page, "#outcomes .stranded", "e.title") == [f"CPU {n}: stranded" for n in (1, 2, 3)]


def test_a_search_finds_that_very_pod_under_each_way(visit, comparison):
    page = visit(comparison, "#node=n3")
    page.fill("#search", "prod/wide-1")
    assert words(page, "#hits a") == [f"prod/wide-{n} pod" for n in (1, 10, 100)]
    assert is_in_view(page, "#hits a")
    page.keyboard.press("Enter")
    assert page.inner_text("#subject") == "Pod prod/wide-1"
    assert is_in_view(page, "#subject") and page.is_hidden("#results")
    outcomes = [re.fullmatch(r"(\w+) On n\d CPUs \d+-\d+", e) for e in words(page, ".outcome h3")]
    assert [found[1] for found in outcomes] == ["stock", "scheduler", "cachefit"]
    assert each(page, ".outcome", "e.querySelectorAll('.held:not(.faded)').length") == [4, 4, 4]
    page.fill("#search", "INSUFFICIENT")
    assert page.inner_text("#found") == "180 results"
    assert words(page, "#hits a")[0] == "default/huge-0 pending (stock)"


def test_a_pending_pod_has_what_it_asked_for_why_it_waits_and_a_remedy(visit, comparison):
    page = visit(comparison)
    page.click("#findings >> text=default/huge-0")
    assert "Asks for cpu 99, memory 1Gi; CPUs of its own" in page.inner_text("#outcomes")
    assert "0/3 nodes are available: 3 Insufficient cpu." in page.inner_text(".outcome")
    remedy = page.inner_text(".outcome .remedy")
    assert "The nearest miss is n1" in remedy and "Ask for less, or add nodes" in remedy


def test_a_findings_link_shows_that_node_under_that_way(visit, comparison):
    page = visit(comparison)
    page.check("[value=scheduler]")
    link = page.locator("#findings a[href*=node]").last
    name = link.inner_text()
    link.click()
    assert page.inner_text("#subject") == f"Node {name}"
    assert page.inner_text(".outcome h3").startswith("scheduler")
    assert is_in_view(page, "#subject") and is_in_view(page, ".outcome .split")


def test_the_address_holds_the_view_and_back_undoes_a_step(visit, comparison):
    def view():
        chosen = each(page, "#ways :checked, #measure", "e.value")
        return *chosen, page.inner_text("#subject")

    page = visit(comparison)
    page.check("[value=cachefit]")
    page.select_option("#measure", "load")
    before = view()
    page.click("#ranking li:last-child a")
    after = view()
    assert before != after and after[:2] == ("cachefit", "load")
    address = page.evaluate("location.hash")
    page.evaluate("new Promise(done => { onpopstate = done; history.back(); }).then(() => 0)")
    assert view() == before
    visit(comparison, address)
    assert view() == after and is_in_view(page, "#subject")


def test_the_keyboard_reaches_results_and_nodes_and_focus_shows(visit, fleet):
    page, place = visit(fleet), "[e.offsetLeft, e.offsetTop]"
    press = page.keyboard.press
    press("Tab")
    page.keyboard.type("n10")
    press("ArrowDown")
    press("Tab")
    assert focused(page, "getComputedStyle(e).outlineStyle") == "solid"
    press("Enter")
    assert (focused(page), is_in_view(page, "#subject")) == ("Node n101", True)

    page.focus("#measure")
    press("Tab")
    left, top = focused(page, place)
    press("ArrowDown")
    assert focused(page, "getComputedStyle(e).outlineStyle") == "solid"
    assert focused(page, place)[0] == left and focused(page, place)[1] > top
    press("ArrowUp")
    press("ArrowRight")
    press("Enter")
    assert focused(page) == "Node n100"


def test_a_narrow_screen_is_readable_and_a_long_list_opens_in_full(visit, comparison):
    page = visit(comparison)
    page.set_viewport_size({"width": 400, "height": 800})
    assert min(each(page, ".reason", "e.offsetWidth")) > 300
    for _ in range(2):
        page.click(".finding .more:visible")
    assert each(page, ".finding:first-child a") == [f"default/huge-{n}" for n in range(60)]
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_plan_draws_who_holds_each_cpu(report):
    starter = pod("starter", 1, initContainers=pod("", 3)["spec"]["containers"], **on("n1"))
    starter["spec"]["initContainers"][0]["name"] = "setup"
    page = report("plan", [node("n1"), node("n2"), pod("wide", 4, **on("n2")), starter])
    assert page.inner_text("h1") == "2 of 2 pending pods would be placed."
    assert page.inner_text("#subject") == "Node n2"
    assert each(page, ".box > p")[:3] == ["socket 0 · NUMA 0", "L3 0", "L3 1"]
    assert each(page, ".core .held", "e.title") == [f"CPU {n}: default/wide" for n in (1, 2, 3, 4)]
    assert each(page, ".core .reserved", "e.title") == ["CPU 0: reserved"]
    assert each(page, ".reason")[:2] == [
        "Container main spans 2 L3 caches; its 4 CPUs would fit in 1.",
        "Once its init containers end, nothing can use 2 of its CPUs.",
    ]


def test_with_nothing_pending_running_pods_are_still_judged(report):
    page = report("plan", [node("n1"), running("old", 4, "n1")])
    assert page.inner_text("h1").startswith("No pod is pending.")
    assert "Already running. Container main spans 2 L3 caches" in page.inner_text("#findings")


def test_what_is_unknown_skipped_or_grouped_is_shown(report):
    group = {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}
    gang = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    gang |= {"metadata": {"name": "train"}, "spec": {"minMember": 2}}
    hook = pod("probe", 1, metadata={"annotations": {"helm.sh/hook": "test"}})
    members = [pod(name, 2, metadata=group) for name in "ab"]
    page = report("plan", [node("n1"), gang, hook, *members], machine=None)
    assert "topology is unknown" in page.inner_text("#certainty")
    assert "topology is unknown" in page.inner_text("#outcomes")
    assert "Pod default/probe: it is a Helm test hook" in page.text_content("#skipped")
    assert "not planned" in page.inner_text("#next")
    assert words(page, "tbody tr") == ["default/train 2 of 2 placed, on 1 node"]
    page.click(".holders a")
    assert "Group default/train" in page.inner_text("#outcomes")
    assert "certainty: unknown" in page.inner_text(".outcome h3")


def test_devices_are_drawn_in_their_numa_node(corefit, file, visit):
    gpus = "-f", "examples/gpus/jobs.yaml", "--pools", "examples/gpus/pools.yaml"
    corefit("plan", *gpus, "--report", file)
    page = visit()
    beside = """[e.title.split(": ")[1], [...e.closest(".box").querySelectorAll(".core .held")]
        .map(cpu => cpu.title.split(": ")[1])]"""
    held = each(page, ".device.held", beside)
    assert held and all(holder in neighbours for holder, neighbours in held)
    assert "nvidia.com/gpu" in page.inner_text(".holders")


def test_names_stay_text(file, visit):
    name = "</script><img src=x onerror=alert(1)><!--{{7*7}}'\"&#%"
    holders = [Holder(name, "1"), Holder(f"\u202e{name}")]
    tile = Tile(synthetic.parse(MACHINE), 5, holders, slots=[Slot(name, name, 0, name, True)])
    view = View(name, name, None, {name: tile, "__proto__": tile}, [Finding(*[name] * 5)])
    exhibits = [Exhibit(name, [name], [[name]])]
    steps, wants = [NextStep(name, code=name)], {Wants(name, name): [name]}
    shown = Page(f"\u202e{name}", name, steps, [view], wants, exhibits, notes=[name])
    file.write_text(render(shown, Provenance(*[name] * 5)))
    page = visit()
    for place in "h1", "#origin", "#next", "tbody", ".reason", "#ranking", ".holders", ".slots":
        assert name in page.inner_text(place), place
    assert "\\u{202e}" in page.inner_text(".holders") and "\\u{202e}" in page.inner_text("h1")
    page.click("#findings a")
    assert page.inner_text("#subject") == f"Pod {name}"
    assert not each(page, "img")


def test_the_accessibility_checker_finds_nothing_in_light_or_dark(visit, comparison, violations):
    page = visit(comparison)
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert violations(page) == []
    page.evaluate("document.documentElement.style.colorScheme = 'dark'")
    page.fill("#search", "prod/wide-1")
    page.keyboard.press("Enter")
    page.fill("#search", "n1")
    assert violations(page) == []


def test_the_page_follows_the_systems_light_or_dark(visit, fleet):
    page, colours = visit(fleet), []
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be told what the system prefers")
    for scheme in "dark", "light":
        page.emulate_media(color_scheme=scheme)
        colours += each(page, "body", "getComputedStyle(e).backgroundColor")
    assert colours == ["rgb(14, 17, 22)", "rgb(246, 247, 249)"]


def test_an_audit_marks_a_cpu_that_is_given_twice(corefit, tmp_path, file, visit, violations):
    (root := tmp_path / "worker").mkdir()
    Node(root).checkpoint("0-1,4-5", db={"server": "2,6"}, web={"server": "2-3"})
    assert corefit("audit", "--root", root, "--report", file).exit_code == 1
    page = visit()
    assert page.inner_text("#subject") == "Node worker"
    (title,) = each(page, "#outcomes .twice", "e.title")
    assert title.startswith("CPU 2: ")
    assert "Recreate the pod whose CPU is given twice." in words(page, "#next li")
    assert page.is_hidden("#fleet")
    assert violations(page) == []


def test_defrag_shows_the_moves_and_a_pod_before_and_after(corefit, file, visit):
    inputs = "-f", "examples/fragmented.yaml", "--pools", "examples/small-pool.yaml"
    found = json.loads(corefit("defrag", *inputs, "-o", "json", "--report", file).stdout)
    move = found["moves"][0]
    page = visit(address=f"#pod={move['pod']}")
    assert page.inner_text("#next pre").splitlines() == "\n".join(found["commands"]).splitlines()
    assert each(page, "tbody th") == [each["pod"] for each in found["moves"]]
    assert each(page, ".outcome h3 a") == [move["from"], move["to"]]
    assert "The moves above make room for it." in page.inner_text("#findings")
    page.check("[value=after]")
    assert found["helped"][0] not in page.inner_text("#findings")


def test_capacity_plots_each_loss_to_one_scale(report, violations):
    nodes = [node(f"n{n:02}") for n in range(12)]
    bare = [running(name, 1, "n07", owner=None) for name in "abc"]
    page = report("capacity", [*nodes, *bare, running("web", 1, "n03")], "--survive", "node")
    assert page.inner_text("h1").startswith("A loss leaves up to 3 pods down")
    assert "Run them from a Deployment" in page.inner_text("#next")
    losses = ".exhibit:first-of-type"
    assert words(page, f"{losses} tbody tr")[0].startswith("n07 0 3 no controller")
    bars = each(page, f"{losses} .plot i", "[e.className, e.style.width]")
    assert bars == [["bad", "100%"], ["plain", "33.33%"]]
    assert len(each(page, f"{losses} tbody tr:visible")) == 10
    page.click(f"{losses} .more")
    assert len(each(page, f"{losses} tbody tr:visible")) == 12
    assert violations(page) == []


def test_advise_plots_its_options_and_gives_the_configuration(corefit, file, visit):
    asked = "-f", "-", "--machine", MACHINE, "-o", "json", "--report", file
    answer = corefit("advise", *asked, stdin=json.dumps(workload("db", 3, 4)))
    options = json.loads(answer.stdout)["options"]
    page = visit()
    assert page.inner_text("h1").startswith(f"Use {options[0]['nodes']} node")
    assert yaml.safe_load(page.inner_text("#next pre")) == options[0]["kubeletConfig"]
    assert len(each(page, ".plot .good")) == len(options)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.cluster
def test_a_live_cluster_has_a_page_without_its_secrets(corefit, cluster, file, visit):
    fill(cluster)
    live = "--kubeconfig", cluster.kubeconfig, "--machine", MACHINE
    with ThreadPoolExecutor() as elsewhere:  # This thread's event loop is Playwright's.
        elsewhere.submit(corefit, "plan", *live, "--report", file).result()
    page = visit(address="#pod=default/db")
    assert f"--kubeconfig {cluster.kubeconfig}" in page.inner_text("#origin")
    assert words(page, ".outcome h3")[0].startswith("On a2 ")
    assert "default/huge" in page.inner_text("#findings")
    assert SECRET not in file.read_text()
