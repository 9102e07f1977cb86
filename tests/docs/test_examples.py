"""What the manual shows is what the product does."""

import doctest
import re
import shlex

import click
import pytest
import yaml

from corefit.agent import config as agent_config
from corefit.cli import main
from tests.agent.node_files import Node
from tests.docs.manual import PAGES, ROOT, blocks, column, inline, tokens

OFFLINE = {"topology", "pin", "plan", "explain", "compare", "capacity", "advise", "defrag"}
LIVE = {"--cluster", "--kubeconfig", "--context"}


def joined(block):
    return block.replace("\\\n", "")


def transcripts():
    """Each command of a `console` block, and the output shown under it."""
    for page in PAGES:
        for block in blocks(page, "console"):
            for each in re.split(r"^\$ ", joined(block), flags=re.MULTILINE)[1:]:
                yield page, *each.split("\n", 1)


def uses():
    """The arguments of `corefit`, wherever they appear, and whether they are a whole command."""
    for page in PAGES:
        lines = [line for block in blocks(page, "sh") for line in joined(block).splitlines()]
        lines += [line for where, line, _ in transcripts() if where == page]
        phrases = [each.content for each in inline(page, "code_inline")]
        messages = column(page, "Message")
        for line in lines + [each for each in phrases if each not in messages]:
            for found in re.findall(r"(?:^|sudo |\| |-- )corefit ([a-z][^|>]*)", line):
                yield page, shlex.split(found, comments=True), line in lines


def is_offline(words):
    return words[0] in OFFLINE and not LIVE & set(words)


def unpadded(text):
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())


def assert_shown(result, shown):
    printed = unpadded(result.stdout)
    if not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
        assert printed == shown, result.stderr


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize(
    ("line", "shown"),
    [pytest.param(*rest, id=page) for page, *rest in transcripts() if rest[0][:5] != "sudo "],
)
def test_a_command_prints_what_is_shown(corefit, line, shown):
    program, *words = shlex.split(line)
    assert program == "corefit"
    assert is_offline(words)
    assert_shown(corefit(*words), shown)


def test_the_audit_is_as_shown(corefit, tmp_path):
    node = Node(tmp_path / "node")
    node.checkpoint("0,4", cache={"redis": "1,5,7"}, db={"setup": "2-3,6", "server": "2,6"})
    node.run("cache", redis="1,5,7")
    node.run("db", setup=None, server="2,6")
    (shown,) = (shown for _, line, shown in transcripts() if line == "sudo corefit audit")
    assert_shown(corefit("audit", "--root", node.root), shown)


@pytest.mark.parametrize(
    ("words", "whole"), [pytest.param(*rest, id=page) for page, *rest in uses()]
)
def test_a_command_has_real_options_and_runs_if_its_files_are_examples(corefit, words, whole):
    command = main.get_command(None, words[0])
    assert command
    given, extra, _ = command.make_parser(click.Context(command)).parse_args(words[1:])
    assert set(extra) <= {"..."}
    for each in command.params:
        value = given.get(each.name)
        if isinstance(each.type, click.Choice) and isinstance(value, str):
            assert value in each.type.choices
        if whole and each.required:
            assert isinstance(value, str | list), f"{each.name} is required"
    if whole and is_offline(words) and any(word.startswith("examples/") for word in words):
        result = corefit(*words)
        assert result.exit_code in (0, 1), result.stderr


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=page) for page in PAGES for text in blocks(page, "yaml")]
)
def test_yaml_parses_and_a_configuration_is_accepted(corefit, text):
    match yaml.safe_load(text):
        case {"kind": "KubeSchedulerConfiguration"}:
            result = corefit("plan", "-f", "examples/cluster.yaml", "--config", "-", stdin=text)
            assert result.exit_code == 0, result.stderr
        case {"burst": _} | {"cachefit": _}:
            assert agent_config.parse(text.encode()) != agent_config.parse(b"{}")
        case other:
            assert isinstance(other, dict | list)


def test_the_kubelets_option_places_the_pods_that_need_one_cache(corefit):
    config = yaml.safe_load((ROOT / "examples/kubelet.yaml").read_text())
    config["cpuManagerPolicyOptions"]["prefer-align-cpus-by-uncorecache"] = "true"
    line = next(line for page, line, _ in transcripts() if page == "docs/l3.md")
    words = shlex.split(line.replace("examples/kubelet.yaml", "-"))[1:]
    assert "Placed 4 of 4" in corefit(*words, stdin=yaml.safe_dump(config)).stdout


def test_the_readmes_figures_are_those_of_the_pages_that_give_their_method():
    readme = "\n".join(each.content for each in tokens("README.md"))
    figures = set(
        re.findall(r"[\d.]+%|\d+ ms", readme.split("\nFigures\n")[1].split("\nLimits\n")[0])
    )
    pages = "".join(p.read_text() for p in ROOT.glob("docs/*.md"))
    assert figures
    assert {each for each in figures if f" {each}" not in pages} == set()
