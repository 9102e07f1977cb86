"""A machine as text: a row for each L3 cache, and in it a mark for each CPU, core by core."""

import string
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from types import MappingProxyType

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from corefit.cli.output import printable
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine, NumaNode

_LETTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "bright_cyan", "bright_green")
_GAP = "  "
_NARROWEST_MARKS = 24


def draw(
    machine: Machine, holders: Mapping[str, CpuSet] = MappingProxyType({}), reserved: CpuSet = 0
) -> RenderableType:
    """Each holder gets a letter, in the order given, and a line in the key."""
    keys = _keys(machine, holders, reserved)
    marks = {cpu: key.mark for key in keys for cpu in cpuset.members(key.cpus)}
    legend = [key.line() for key in keys if key.cpus]
    return Group(Text(_headline(machine), "bold"), "", _Rows(machine, marks), "", *legend)


@dataclass(frozen=True)
class _Key:
    mark: Text
    meaning: str
    cpus: CpuSet
    listed: bool = True

    def line(self) -> Text:
        cpus = f": {cpuset.show(self.cpus)}" if self.listed else ""
        return Text.assemble(self.mark, f" {printable(self.meaning)}{cpus}")


def _keys(machine: Machine, holders: Mapping[str, CpuSet], reserved: CpuSet) -> list[_Key]:
    """Where several apply to a CPU, the last is drawn."""
    keys = [
        _Key(Text("."), "one CPU; the threads of a core are drawn together", machine.online, False),
        _Key(Text(","), "efficiency core", machine.slow),
        _Key(Text("~"), "isolated", machine.isolated),
        _Key(Text("#", "dim"), "reserved", reserved),
    ]
    held = twice = 0
    for (name, cpus), letter, colour in zip(holders.items(), cycle(_LETTERS), cycle(_COLOURS)):
        keys.append(_Key(Text(letter, f"bold {colour}"), name, cpus))
        twice |= held & cpus
        held |= cpus
    return [*keys, _Key(Text("!", "bold red"), "more than one holder", twice)]


def _headline(machine: Machine) -> str:
    counts = {
        "CPU": machine.online.bit_count(),
        "core": len(machine.cores),
        "L3 cache": len(machine.l3),
        "NUMA node": len(machine.numa),
        "socket": len(machine.sockets),
    }
    parts = [f"{count or 'no'} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
    if memory := sum(node.memory or 0 for node in machine.numa):
        parts.append(_size(memory))
    return ", ".join(parts)


@dataclass(frozen=True)
class _Rows:
    """Laid out when printed, to fit the width. A row wraps between cores, never inside one."""

    machine: Machine
    marks: Mapping[int, Text]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        rows = _rows(self.machine)
        header = ("socket", "NUMA", "L3")
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

        def line(place: tuple[str, ...], marks: Text, cpus: str) -> Text:
            ids = _GAP.join(map(str.rjust, place, widths))
            text = Text.assemble(ids, _GAP, marks, " " * (width - len(marks)), _GAP, cpus)
            text.rstrip()
            return text

        room = options.max_width - sum(widths) - 4 * len(_GAP)
        listed = max(len(_short_list(cpuset.union(cores))) for cores in rows.values())
        longest = max(len(cores) + cpuset.union(cores).bit_count() - 1 for cores in rows.values())
        width = max(len("cores"), min(longest, max(room - listed, _NARROWEST_MARKS)))

        yield Text(line(header, Text("cores"), "CPUs").plain, "dim")
        for place, cores in rows.items():
            per_line = max(1, (width + 1) // (max(map(int.bit_count, cores)) + 1))
            if len(cores) + cpuset.union(cores).bit_count() - 1 <= width:
                per_line = len(cores)
            lines = -(-len(cores) // per_line)
            per_line = -(-len(cores) // lines)  # as even as they can be
            for start in range(0, len(cores), per_line):
                some = cores[start : start + per_line]
                marks = Text(" ").join(map(self._core, some))
                yield line(("",) * 3 if start else place, marks, _short_list(cpuset.union(some)))

    def _core(self, core: CpuSet) -> Text:
        return Text.assemble(*(self.marks[cpu] for cpu in cpuset.members(core)))


def _rows(machine: Machine) -> dict[tuple[str, ...], list[CpuSet]]:
    """Cores by the ids of their socket, NUMA node and L3. Any of the three may span the others."""
    ids = [
        {cpu: group.id for group in level for cpu in cpuset.members(group.cpus)}
        for level in (machine.sockets, machine.numa, machine.l3)
    ]
    rows = defaultdict(list)
    for core in machine.cores:
        rows[tuple(level.get(cpuset.lowest(core), -1) for level in ids)].append(core)
    return {tuple("-" if n < 0 else str(n) for n in place): rows[place] for place in sorted(rows)}


def _short_list(cpus: CpuSet) -> str:
    """The kernel's list form, with evenly spaced CPUs abridged: `0,2,..,38`."""
    parts = cpuset.show(cpus).split(",")
    if len(parts) != cpus.bit_count():
        return ",".join(parts)
    numbers, parts = cpuset.members(cpus), []
    while numbers:
        run = 2
        while run < len(numbers) and numbers[run] - numbers[run - 1] == numbers[1] - numbers[0]:
            run += 1
        parts += (
            [*map(str, numbers[:2]), "..", str(numbers[run - 1])] if run > 4 else [str(numbers[0])]
        )
        numbers = numbers[run if run > 4 else 1 :]
    return ",".join(parts)


def draw_memory(machine: Machine) -> RenderableType | None:
    """What is known of each NUMA node besides its CPUs, or None if nothing is."""
    nodes = machine.numa
    columns = {
        "NUMA": [str(node.id) for node in nodes],
        "CPUs": [str(node.cpus.bit_count()) for node in nodes],
        "memory": ["" if node.memory is None else _size(node.memory) for node in nodes],
        "huge pages": [_hugepages(node) for node in nodes],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    distances = [_distances(node, nodes) for node in nodes]
    if len(columns) == 2 and not any(distances) and all(node.cpus for node in nodes):
        return None
    padded = [[title, *cells] for title, cells in columns.items()]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in padded]
    if any(distances):
        padded.append(["distance: to nodes", *distances])
    title, *lines = (_GAP.join(cells).rstrip() for cells in zip(*padded, strict=True))
    return Group(Text(title, "dim"), *map(Text, lines))


def _hugepages(node: NumaNode) -> str:
    return ", ".join(f"{pages} x {_size(size)}" for size, pages in node.hugepages if pages)


def _distances(node: NumaNode, nodes: tuple[NumaNode, ...]) -> str:
    """Other nodes by their distance, which stays short where a matrix would not."""
    at: dict[int, int] = defaultdict(int)
    for other, distance in zip(nodes, node.distances, strict=False):
        if other.id != node.id:
            at[distance] |= 1 << other.id
    return _GAP.join(f"{distance}: {cpuset.show(at[distance])}" for distance in sorted(at))


def _size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    amount = f"{count / 1024**power:.1f}".removesuffix(".0")
    return f"{amount} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
