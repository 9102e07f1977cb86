"""Parts of an object in which any field could bear on placement, so that none may be skipped."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from corefit import documents
from corefit.objects.meta import Fields

T = TypeVar("T")


class Closed(Fields, frozen=True, forbid_unknown_fields=True):
    """Read these with `read_spec`."""


def read_spec(document: bytes, into: type[T]) -> tuple[T, tuple[str, ...]]:
    """An object's spec, and the path of each field in it that we do not know."""
    try:
        return msgspec.json.decode(document, type=into), ()
    except msgspec.ValidationError:
        fields = msgspec.json.decode(document)
    unknown = tuple(_take_unknown(fields, _layout(into), "spec"))
    return documents.decode(msgspec.json.encode(fields), into, field="spec"), unknown


_layout: Callable[[type], inspect.Type] = cache(inspect.type_info)


def _take_unknown(value: Any, layout: inspect.Type, path: str) -> Iterator[str]:
    match layout, value:
        case inspect.UnionType(types=(first, _)), _:  # an optional field
            yield from _take_unknown(value, first, path)
        case inspect.VarTupleType(item_type=inner), list():
            for index, item in enumerate(value):
                yield from _take_unknown(item, inner, f"{path}[{index}]")
        case inspect.DictType(value_type=inner), dict():
            for name, item in value.items():
                yield from _take_unknown(item, inner, f"{path}[{name}]")
        case inspect.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for name in list(value):
                if name in known:
                    yield from _take_unknown(value[name], known[name], f"{path}.{name}")
                elif value.pop(name) is not None:
                    yield f"{path}.{name}"
