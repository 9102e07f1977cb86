"""YAML as kubectl reads it, within our limits.

Values are built straight from libyaml's events. PyYAML's own loader recurses, cannot bound
aliases, and first builds a tree of nodes some forty times the size of the file.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import yaml

from corefit import limits
from corefit.errors import InputError

_WORDS = {
    spelling: value
    for value, words in ((None, "~ null"), (True, "true yes on"), (False, "false no off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[+-]?(?:0x[0-9a-fA-F]+|0o?[0-7]+|0b[01]+|0|[1-9][0-9]*)")
# Helm writes a million as `1e+06`. `1e3` stays text, which serves for a quantity and for a hash.
_FLOAT = re.compile(r"[+-]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-][0-9]+)?|[0-9]+[eE]\+[0-9]+)")
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TEMPLATE = re.compile(rb"[^#\"']*\{\{")
_BULK_BYTES = 512 << 10  # A smaller file is read before rapidyaml would have been imported.


def to_json(data: bytes) -> list[msgspec.Raw]:
    # Files that were joined with `cat` keep their byte-order marks.
    data = data.replace("\n\ufeff".encode(), b"\n")
    if len(data) > _BULK_BYTES:
        from corefit.documents import bulk_yaml

        # After any fault the file is read again whole, so that the message has the right line.
        with suppress(yaml.YAMLError, ValueError):
            lines = data.replace(b"\r\n", b"\n") if b"\r" in data else data
            return list(map(msgspec.Raw, bulk_yaml.convert(lines, _ValueBuilder().to_json)))
    try:
        return list(map(msgspec.Raw, _ValueBuilder().to_json(data)))
    except yaml.YAMLError as error:
        raise InputError(_describe(error, data)) from None


class _ValueBuilder:
    """It may be given a file in parts, and keeps its anchors and its limits across them."""

    def __init__(self) -> None:
        self.next_event: Callable[[], Any]
        # An anchor keeps its value's size and height, so that no alias has to be walked.
        self.anchors: dict[str, tuple[object, int, int]] = {}
        self.size = 0  # This is roughly the size of the JSON so far.
        self.aliased = 0  # So much of that size came from aliases.
        self.deepest = 0  # This is the greatest depth within the value that is being built.

    def to_json(self, data: bytes) -> list[bytes]:
        self.next_event = yaml.CSafeLoader(data).get_event
        return [msgspec.json.encode(each) for each in self.documents() if each is not None]

    def documents(self) -> Iterator[object]:
        while event := self.next_event():
            if isinstance(event, yaml.DocumentStartEvent):
                yield self.value(self.next_event(), 0)

    def value(self, event: Any, depth: int) -> object:
        if event.anchor is None:
            return self.written(event, depth)
        if isinstance(event, yaml.AliasEvent):
            return self.repeated(event, depth)
        size, deepest, self.deepest = self.size, self.deepest, depth
        value = self.written(event, depth)
        self.anchors[event.anchor] = value, self.size - size, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return value

    def written(self, event: Any, depth: int) -> object:
        if type(event) is yaml.ScalarEvent:
            self.size += len(event.value) + 3
            typed = event.tag in _TYPED if event.tag else not event.style
            return _plain(event.value) if typed else event.value
        self.size += 3
        self.reach(depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self.mapping(depth + 1)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self.value(event, depth + 1))
        return items

    def mapping(self, depth: int) -> dict[str, object]:
        fields: dict[str, object] = {}
        kinds = 0  # Only `kind` may not repeat: charts rely on the last of other keys winning.
        while type(key := self.next_event()) is not yaml.MappingEndEvent:
            name: object
            if type(key) is yaml.ScalarEvent and key.anchor is None:
                name = key.value
                self.size += len(name) + 3
            elif not isinstance(name := self.value(key, depth), str):
                raise _fault(key, "a key must be text")
            value = self.value(self.next_event(), depth)
            if name == "<<" and not getattr(key, "style", ""):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _fault(key, "`<<` takes a mapping, or a list of them")
                    fields |= merged  # As in kubectl, it overrides the keys above it.
                continue
            if depth == 1 and name == "kind" and (kinds := kinds + 1) > 1:
                raise _fault(key, "a second `kind`; put a line of --- between two objects")
            fields[name] = value
        return fields

    def repeated(self, alias: Any, depth: int) -> object:
        if alias.anchor not in self.anchors:
            raise _fault(alias, f"*{alias.anchor} has no finished &{alias.anchor} before it")
        value, size, height = self.anchors[alias.anchor]
        self.reach(depth + height)
        self.size += size
        self.aliased += size
        if self.aliased > limits.ALIASED_BYTES:
            raise InputError(f"aliases expand past the limit of {limits.ALIASED_BYTES >> 20} MiB")
        return value

    def reach(self, depth: int) -> None:
        if depth > self.deepest:
            self.deepest = depth
            if depth > limits.NESTING:
                raise InputError(limits.TOO_DEEP)


@lru_cache(maxsize=1 << 12)
def _plain(text: str) -> object:
    """What a value without quotes means. Dates, `1:30` and a bare `=` are text."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) < 64 and text[0] in "+-.0123456789":
        if _INTEGER.fullmatch(digits := text.replace("_", "")):
            return int(digits, 8 if re.match(r"[+-]?0[0-7]", digits) else 0)
        if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
            return int(number) if number.is_integer() and abs(number) < 1 << 53 else number
    return text


def _fault(event: Any, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _describe(error: yaml.YAMLError, data: bytes) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        line = data.count(b"\n", 0, getattr(error, "position", 0)) + 1
        return f"line {line}: malformed YAML: {str(error).splitlines()[0]}"
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and meets its own limit.
        return limits.TOO_DEEP
    line = error.problem_mark.line + 1
    # Scripts and alert rules have braces too, so only those that stopped the parser count.
    near = data.split(b"\n", line)[max(line - 3, 0) : line]
    for number, each in enumerate(near, line - len(near) + 1):
        if _TEMPLATE.match(each):
            return f"line {number}: this is a template; render it first, with `helm template`"
    problem = ", ".join(filter(None, (error.context, error.problem)))
    if "end of stream" in problem or (
        data.startswith(b"apiVersion: v1\nitems:") and b"\nkind: List" not in data
    ):
        problem += "; the file seems to have been cut off"
    elif data.rfind(b"\nkind: List") > 0 and b"items:" not in data:
        problem = "this is the end of a dump, whose start is missing; save it again"
    elif near[-1].lstrip(b" ").startswith(b"\t"):
        problem = "indented with a tab; use spaces"
    elif "\N{NO-BREAK SPACE}".encode() in b"".join(near):
        problem += "; retype the no-break spaces here or just above, as pasted from a page"
    elif near[-1].startswith(b"```"):
        problem = "remove the Markdown fence"
    elif any(each.lstrip().startswith(b"//") for each in near):
        problem = "a comment starts with #, not //, and JSON has none"
    return f"line {line}: malformed YAML: {problem}"
