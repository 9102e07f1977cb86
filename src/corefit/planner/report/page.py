"""What a page holds. `page.html` lays out the answer, and `script/` draws the nodes and pods."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from corefit.hardware.machine import Machine
from corefit.planner.caveats import Caveats

# Each part of a bar has a look of its own, which `page.css` gives it.
Look: TypeAlias = Literal["good", "plain", "poor", "bad", "empty"]


class Part(NamedTuple):
    name: str
    amount: int
    look: Look


class Holder(msgspec.Struct, omit_defaults=True, gc=False):
    """A pod on a node."""

    name: str
    cpus: str = ""  # This is empty for a pod in the shared pool.
    split: bool = False
    devices: str = ""
    certainty: str = "exact"


class Slot(msgspec.Struct, gc=False):
    """A device on a node."""

    resource: str
    id: str
    numa: int | None  # There is none unless it is on exactly one NUMA node.
    holder: str
    healthy: bool


class Tile(NamedTuple):
    """One node."""

    machine: Machine | None  # There is none if its CPUs cannot be named.
    load: int  # This percentage of its CPUs is requested.
    holders: list[Holder]
    reserved: str = ""
    stranded: str = ""
    slots: Sequence[Slot] = ()


class Finding(NamedTuple):
    """Something that is wrong with a pod or a node. Those that read alike share a row."""

    kind: str
    pod: str
    node: str
    reason: str
    remedy: str = ""


class Scorecard(NamedTuple):
    share: str
    meaning: str  # It continues the sentence that the share begins.
    parts: list[Part]
    figures: Mapping[str, str]
    best: bool = False


class View(NamedTuple):
    """One outcome. A comparison has three."""

    name: str
    meaning: str
    score: Scorecard | None
    tiles: Mapping[str, Tile]  # These are by node.
    findings: list[Finding]


class Wants(NamedTuple):
    """What some pods ask for, whatever becomes of them."""

    resources: str
    group: str


class NextStep(NamedTuple):
    text: str
    command: str = ""  # One of corefit's, which the page completes with the same inputs.
    code: str = ""  # This is shown as it is, to be copied.


class Exhibit(NamedTuple):
    """A table. If it has bars, there is one for each row, and all are drawn to one scale."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    bars: Sequence[Sequence[Part]] = ()
    caption: str = ""


class Page(NamedTuple):
    headline: str
    detail: str = ""
    steps: Sequence[NextStep] = ()
    views: Sequence[View] = ()
    wants: Mapping[Wants, Sequence[str]] = {}  # Each has the names of the pods that want it.
    exhibits: Sequence[Exhibit] = ()
    caveats: Caveats | None = None
    notes: Sequence[str] = ()


class Provenance(NamedTuple):
    """How the page was made."""

    command: str
    inputs: str  # These are the options that describe the cluster, as a shell would take them.
    options: str  # These are the rest.
    time: str
    version: str
