"""YAML as kubectl reads it, within our limits."""

import re
from typing import Any

import msgspec
import yaml

from corefit import limits
from corefit.errors import InputError

_STRING = "tag:yaml.org,2002:str"
_TEMPLATE = re.compile(rb"^[^#\"'\n]*\{\{", re.MULTILINE)


class _Loader(yaml.CSafeLoader):
    """Keeps as text what kubectl keeps as text: dates, and a bare `=` or `<<`."""


for _tag in ("timestamp", "value", "merge"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.yaml_constructors[_STRING])


def to_json(data: bytes) -> list[msgspec.Raw]:
    try:
        _check_limits(data)
        loaded = yaml.load_all(data, _Loader)
        return [msgspec.Raw(msgspec.json.encode(each)) for each in loaded if each is not None]
    except InputError:
        raise
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise InputError(_describe(error, data)) from None


def _describe(error: Exception, data: bytes) -> str:
    if found := _TEMPLATE.search(data):
        line = data.count(b"\n", 0, found.end()) + 1
        return f"line {line}: this is a template; render it first, with `helm template`"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        return f"line {error.problem_mark.line + 1}: malformed YAML: {problem}"
    return f"malformed YAML: {str(error).splitlines()[0]}"


def _check_limits(data: bytes) -> None:
    """Measure depth and aliases on the event stream, since the loader recurses and expands."""
    size = aliased = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    event: Any
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = length = len(event.value) + 3
            size += length
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            size += 3
            if len(open_collections) > limits.NESTING:
                raise InputError(f"nested deeper than the limit of {limits.NESTING}")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchored[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            size += (length := anchored.get(event.anchor, 0))
            if (aliased := aliased + length) > limits.ALIASED_BYTES:
                raise InputError(
                    f"aliases expand past the limit of {limits.ALIASED_BYTES >> 20} MiB"
                )
