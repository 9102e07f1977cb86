"""The code in CONTRIBUTING.md works."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import corefit
from tests.docs.manual import blocks
from tests.hardware.samples import GROUPS, described, groups
from tests.scheduler.objects import node, pod


def source(defining, language="python"):
    (text,) = (each for each in blocks("CONTRIBUTING.md", language) if defining in each)
    return text


def recipe(defining):
    exec(source(defining), names := {})
    return SimpleNamespace(**names)


def test_a_rule_takes_one_new_file_and_one_line(tmp_path):
    rules = shutil.copytree(Path(corefit.__file__).parent, tmp_path / "corefit") / "engine/rules"
    (rules / "maintenance.py").write_text(source("class Maintenance"))
    listing, last = rules / "__init__.py", '    "require:Require",\n'
    listing.write_text(listing.read_text().replace(last, last + source("maintenance:", "text")))
    due = node("a")
    due["metadata"]["labels"]["example.com/maintenance"] = "due"
    given = "\n".join(map(json.dumps, [due, pod("db", 2, pinned=True), pod("web")]))
    command = [sys.executable, "-m", "corefit", "plan", "-f", "-", "-o", "json"]
    done = subprocess.run(command, input=given, cwd=tmp_path, capture_output=True, text=True)
    db, web = json.loads(done.stdout)["results"]
    assert db["message"] == "0/1 nodes are available: 1 node(s) were due for maintenance."
    assert web["node"] == "a"


def test_the_reader():
    reader, text = recipe("def recognises"), "CORELIST 0,4/1,5 2,6/3,7"
    assert reader.recognises(text)
    assert groups(described(reader.parse(text))) == GROUPS
