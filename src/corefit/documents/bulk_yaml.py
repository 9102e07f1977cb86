"""Large YAML, converted to JSON by rapidyaml wherever that gives just what kubectl would.

rapidyaml follows YAML 1.2, where `yes` is text and `010` is ten, and does not bound aliases. So it
is given only lines of the plain kind that kubectl writes, and any object that has another kind of
line goes to the exact reader. It is given a slice at a time, since its tree is many times the size
of the text.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
import ryml  # type: ignore[import-untyped]

_SLICE_BYTES = 128 << 10
_SEPARATOR = re.compile(rb"\n---(?=\n)")
_ITEMS = re.compile(rb"\nitems:\n(?=- )")
_END_OF_ITEMS = re.compile(rb"\n(?=[^-\s#])")
_PLACEHOLDER = b"the items of this list"

_PRINTABLE = bytes(range(32, 127)) + b"\n"
_BLOCK = re.compile(rb"\|[-+]?\n( ++)\S.*+\n(?:\1.*+\n|\n)*+")
_BLOCK_HEADER = re.compile(rb"( *+(?:- )*+)[\w./-]++: ")
_LEADING_COMMENTS = re.compile(rb"(?:---\n)?(?:#.*\n)*")
# A line holds a key, a value or both. The value is a form that both versions of YAML agree on, or
# text that neither could take for anything else. rapidyaml overlooks some faults of indentation,
# so only kubectl's steps of two spaces are plain.
_PLAIN_LINES = re.compile(
    rb"""(?: (?:\ \ )*+ (?:-\ )*+ (?! "?(?i:-?\.?inf(?:inity)?|\.?nan)"?: )
        (?: (?: [\w./] (?:[^\s:]++|:(?=\S))*+ (?<!["']) | "[\w./-]*+" ) : (?:\ |$) )?+
        (?: \{\} | \[\] | \|[-+]? | true | false | null | 0 | -?[1-9][0-9]{0,17}
          | " (?:[^"\\\n]++|\\.)*+ ["\\]? | ' (?:[^'\n]++|'')*+ '?
          | (?! (?i: yes|no|on|off|true|false|null|-?\.?inf(?:inity)?|\.?nan
                   | -?[0-9_]*+\.?[0-9_]*+(?:e[-+]?[0-9_]*+)? | -?0_*+[xob][0-9a-f_]++
                ) \ *+ $ | \.\.\. )
            (?:[\w/$(.]|--?\w) (?:[^:\#\n]++|:(?=\S)|(?<!\ )\#)*+
          | ) \n
    )*+""",
    re.VERBOSE | re.MULTILINE,
)
# It also takes a key that is indented too far after such an entry, which kubectl refuses.
_DEEPER_AFTER_ENTRY = re.compile(rb"\n( *+)(?:- )++[\"'{\[].*+\n(?: *+\n)*+\1 ")
_STANDARD_ERROR = threading.Lock()


def convert(data: bytes, exactly: Callable[[bytes], list[bytes]]) -> Iterator[bytes | bytearray]:
    """The JSON of each document. `exactly` gives the same for any part that is in doubt."""
    converter = _SliceConverter(exactly)
    ends = [found.start() + 1 for found in _SEPARATOR.finditer(data)]
    for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
        if end - start > _SLICE_BYTES and (items := _ITEMS.search(data, start, end)):
            yield converter.list_document(data, start, items.end(), end)
        else:
            yield from converter.document(data[start:end])


class _SliceConverter:
    def __init__(self, exactly: Callable[[bytes], list[bytes]]) -> None:
        self.exactly = exactly
        self.tree = ryml.Tree()

    def document(self, text: bytes) -> list[bytes]:
        # The exact reader refuses a second `kind`, and leaves out an empty document.
        is_object = text.count(b"\nkind: ") + text.startswith(b"kind: ") == 1
        found = self.natively(_LEADING_COMMENTS.sub(b"", text, count=1)) if is_object else None
        return [found] if found else self.exactly(text)

    def list_document(self, data: bytes, start: int, first: int, end: int) -> bytearray:
        """A List's items are the lines from `first` that are indented or start with a dash."""
        after = _END_OF_ITEMS.search(data, first, end)
        last = after.end() if after else end
        (shell,) = self.exactly(b"%b- %b\n%b" % (data[start:first], _PLACEHOLDER, data[last:end]))
        head, tail = shell.split(b'"%b"' % _PLACEHOLDER)
        whole = bytearray(head)
        while first < last:
            cut = data.find(b"\n- ", first + _SLICE_BYTES, last) + 1 or last
            whole += self.items(data[first:cut])
            whole += b"," if cut < last else tail
            first = cut
        return whole

    def items(self, text: bytes) -> bytes:
        """Their JSON, without brackets. A slice in doubt is halved until the doubt is alone."""
        if found := self.natively(text):
            return found[1:-1]
        if cut := (text.find(b"\n- ", len(text) // 2) + 1 or text.rfind(b"\n- ") + 1):
            return self.items(text[:cut]) + b"," + self.items(text[cut:])
        (found,) = self.exactly(text)
        return found[1:-1]

    def natively(self, text: bytes) -> bytes | None:
        if not _is_plain(text):
            return None
        self.tree.clear()
        self.tree.clear_arena()
        try:
            with _silenced():
                ryml.parse_in_arena(text, self.tree)
                found = ryml.emit_json_in_place(self.tree, bytearray(2 * len(text) + 64))
            return msgspec.json.format(bytes(found), indent=-1)
        except (ryml.ExceptionBasic, IndexError, msgspec.DecodeError):
            return None


def _is_plain(text: bytes) -> bool:
    if text.translate(None, _PRINTABLE) or not text.endswith(b"\n"):
        return False
    text = _BLOCK.sub(_without_block, text)
    # Objects of one kind share most of their lines, so each line is judged only once.
    lines = b"\n".join(set(text.split(b"\n"))) + b"\n"
    return bool(_PLAIN_LINES.fullmatch(lines)) and not _DEEPER_AFTER_ENTRY.search(text)


def _without_block(block: re.Match[bytes]) -> bytes:
    """A block of text may hold anything. It is one only if it is indented further than its key."""
    text, start = block.string, block.start()
    header = _BLOCK_HEADER.fullmatch(text, text.rfind(b"\n", 0, start) + 1, start)
    return b"|\n" if header and len(block[1]) > len(header[1]) else block[0]


@contextmanager
def _silenced() -> Iterator[None]:
    """rapidyaml prints each error before it raises it, and has no setting to stop that."""
    with _STANDARD_ERROR, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        kept = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
