"""Write a page as one file that loads nothing."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib import resources

import jinja2
import msgspec

from corefit.controllers.skipped import notes_on
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine
from corefit.planner.caveats import Caveats, in_brief
from corefit.planner.report.page import Finding, Page, Provenance, Tile

# Each module comes after those that it imports.
_MODULES = "dom", "data", "address", "machine", "detail", "findings", "fleet", "search", "main"
_IMPORT = re.compile(r"^import .*\n", re.MULTILINE)
# These could hide or reorder the text around them. Line breaks and tabs are left alone.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069]")


def render(page: Page, origin: Provenance) -> str:
    # A module cannot import from the file that it is in, so they are joined into one.
    script = "\n".join(_IMPORT.sub("", _read(f"script/{name}.js")) for name in _MODULES)
    caveats = page.caveats or Caveats()
    said = {*caveats.assumptions, *notes_on(caveats.skipped)}
    return _template().render(
        page=page,
        origin=origin,
        assumed=list(in_brief(caveats.assumptions)),
        skipped=caveats.skipped,
        notes=[each for each in dict.fromkeys(page.notes) if each not in said],
        data=_data(page),
        style=_read("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_visible
    )
    # Jinja's `tojson` then makes the text safe to put in a script.
    environment.policies["json.dumps_function"] = _json
    return environment.from_string(_read("page.html"))


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _visible(value: object) -> object:
    if type(value) is not str:  # Markup is ours, or has been through `tojson`.
        return value
    return _UNSEEN.sub(lambda found: f"\\u{{{ord(found[0]):x}}}", value)


def _json(data: object, **_: object) -> str:
    return msgspec.json.encode(data).decode()


def _data(page: Page) -> object:
    """It has the types of `script/data.js`. Nodes refer to their kind of machine by number."""
    numbers: dict[Machine | None, int] = {}

    def numbered(tile: Tile) -> object:
        return tile._asdict() | {"machine": numbers.setdefault(tile.machine, len(numbers))}

    names = sorted({name for view in page.views for name in view.tiles})
    views = [
        {
            "name": view.name,
            "groups": _alike(view.findings),
            "tiles": [numbered(view.tiles[name]) for name in names],
        }
        for view in page.views
    ]
    return {
        "nodes": names,
        "views": views,
        "wants": [wants._asdict() | {"pods": pods} for wants, pods in page.wants.items()],
        "machines": [machine and _boxes(machine.cores, _levels(machine)) for machine in numbers],
    }


def _alike(findings: Sequence[Finding]) -> object:
    """Findings that read alike share their words, which are most of their size."""
    groups: dict[tuple[str, str, str], list[tuple[str, str]]] = {}
    for kind, pod, node, reason, remedy in findings:
        groups.setdefault((kind, reason, remedy), []).append((pod, node))
    return [
        {"kind": kind, "reason": reason, "remedy": remedy, "subjects": subjects}
        for (kind, reason, remedy), subjects in groups.items()
    ]


class _Box(msgspec.Struct, omit_defaults=True):
    labels: list[str]  # There are several where a socket is also a NUMA node, say.
    boxes: "list[_Box]" = []
    cores: list[list[int]] = []


def _levels(machine: Machine) -> list[dict[int, str]]:
    """For each kind of group, the label of each CPU's. The kind with the fewest is outermost."""
    kinds: dict[str, list[tuple[int, CpuSet]]] = {
        "socket": list(machine.sockets),
        "NUMA": [(node.id, node.cpus) for node in machine.numa if node.cpus],
        "L3": list(machine.l3),
    }
    return [
        {cpu: f"{kind} {number}" for number, cpus in groups for cpu in cpuset.members(cpus)}
        for kind, groups in sorted(kinds.items(), key=lambda item: len(item[1]))
        if groups
    ]


def _boxes(cores: Sequence[CpuSet], levels: list[dict[int, str]]) -> list[_Box]:
    if not levels:
        return [_Box([], cores=[cpuset.members(core) for core in cores])]
    groups: dict[str, list[CpuSet]] = {}
    for core in cores:
        groups.setdefault(levels[0].get(cpuset.lowest(core), ""), []).append(core)
    boxes = []
    for label, own in groups.items():
        inner = _boxes(own, levels[1:])
        boxes.append(box := inner[0] if len(inner) == 1 else _Box([], inner))
        box.labels[:0] = [label] if label else []
    return boxes
