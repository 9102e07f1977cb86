"""What a page shows, and how it is written. `page.js` draws the fleet and the nodes from data."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Literal, NamedTuple

import jinja2
import msgspec

from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine


class Holder(NamedTuple):
    name: str
    cpus: str  # This is empty for a pod in the shared pool.
    split: bool = False


class Tile(NamedTuple):
    """One node."""

    machine: Machine | None  # There is none if its CPUs cannot be named.
    reserved: str
    load: int  # This percentage of its CPUs is requested.
    holders: list[Holder]


class Finding(NamedTuple):
    kind: str
    pod: str
    node: str
    reason: str


class View(NamedTuple):
    """One outcome. A comparison has three."""

    name: str
    meaning: str
    parts: dict[Literal["ideal", "split", "unpinned", "unplaced"], int]
    figures: dict[str, str]
    tiles: Mapping[str, Tile]  # These are by node.
    findings: list[Finding]


class Page(NamedTuple):
    command: str
    headline: str
    views: Sequence[View]
    notes: Sequence[str]
    counted: str = "pods"


def render(page: Page) -> str:
    files = resources.files(__package__)
    html, style, script = (
        files.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    # Jinja's `tojson` then makes the text safe to put in a script.
    environment.policies["json.dumps_function"] = _json
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.from_string(html).render(
        page=page, data=_data(page.views), style=style, script=script, digest=digest
    )


def _json(data: object, **_: object) -> str:
    return msgspec.json.encode(data).decode()


def _data(views: Sequence[View]) -> object:
    """Each kind of machine is described once, and nodes refer to it by number."""
    numbers: dict[Machine | None, int] = {}
    names = sorted({name for view in views for name in view.tiles})
    shown = [
        {
            "name": view.name,
            "findings": view.findings,
            "tiles": [
                (numbers.setdefault(tile.machine, len(numbers)), *tile[1:])
                for tile in map(view.tiles.__getitem__, names)
            ],
        }
        for view in views
    ]
    machines = [machine and _boxes(machine.cores, _levels(machine)) for machine in numbers]
    return {"nodes": names, "views": shown, "machines": machines}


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
