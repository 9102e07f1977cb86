"""rapidyaml must never change an answer or a message."""

import random

import msgspec
import pytest

from corefit.documents import bulk_yaml, yaml
from corefit.errors import InputError

ITEM = """\
- kind: Pod
  metadata:
    annotations:
      note: |-
        [{"a": yes}]
        on
      other: 'it''s
        long'
    labels: {}
    name: web-0
  spec:
    args:
    - --port=80
    - "1.0"
    env:
    - name: a
      value: "b"
    - c
    cpu: 100m
    ip: 10.0.0.1
    priority: -5
    ready: true
"""
ODD = [
    *("yes", "No", "OFF", "True", "~", "NULL", "null", "y", "", "=", "<<", "-", "--", "---", "..."),
    *("010", "08", "0x1F", "0o7", "0b1", "1_0", "+1", "-0", "1.", ".5", "3.0", "1e3", "1e+06"),
    *(".inf", "inf", "-inf", "nan", "1e", "1-2", "1:30", "1.2.3", "9" * 30, "2025-01-01", "0x"),
    *('"inf"', "'nan'", "'-.inf'", '"1e3"', "'true'", '"null"', "Infinity", "# a", "\n# a", "\n\n"),
    *("&a x", "*a", "!!str 3", "[on]", "{a: 1.0}", "? a", "a: b", "a #b", "- on", "|", ">", "|+"),
    *(r'"\u00e9\t\x01\e"', r'"\q"', '"', "'", "'a' b", "é", "\t", "\x01", " ", "\n", "\n  ", "a\\"),
    *("[" * 201 + "]" * 201, "- " * 201, "<<: {a: 1}", "kind: A", "\n---\n", "\n- ", "\r\n", ":"),
]


def outcome(text):
    try:
        return repr([msgspec.json.decode(each) for each in yaml.to_json(text.encode())])
    except InputError as error:
        return str(error)


@pytest.fixture
def both(monkeypatch):
    monkeypatch.setattr(bulk_yaml, "_SLICE_BYTES", 400)

    def both(text):
        monkeypatch.setattr(yaml, "_BULK_BYTES", 1 << 30)
        exact = outcome(text)
        monkeypatch.setattr(yaml, "_BULK_BYTES", 0)
        return exact, outcome(text)

    return both


def dump(items):
    return f"apiVersion: v1\nitems:\n{items}kind: List\n"


def stream(items):
    return items.replace("\n  ", "\n").replace("- kind", "---\n# Source: a\nkind")


def mutated(rng):
    lines = ITEM.split("\n")
    for _ in range(rng.randint(1, 2)):
        line = lines[number := rng.randrange(len(lines))]
        key, _, value = line.rpartition(" ")
        odd = rng.choice(ODD)
        choices = f"{key} {odd}", f"{line} {odd}", f"{line}{odd}", f"    {odd}: {value}"
        moved = f"{key}\n{' ' * 8}{odd}", f" {line}", line[1:], f"  {line}", line[2:]
        lines[number] = rng.choice([*choices, *moved])
    return rng.choice([dump, stream])(ITEM * 2 + "\n".join(lines) + ITEM * rng.randrange(2))


def test_odd_lines_give_the_same_values_and_messages(both, capfd):
    rng = random.Random(1)
    for _ in range(600):
        exact, bulk = both(text := mutated(rng))
        assert bulk == exact, text
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", [dump, stream])
def test_only_the_object_in_doubt_is_read_slowly(form):
    slowly = []

    def exactly(text):
        slowly.append(text)
        return yaml._ValueBuilder().to_json(text)

    text = form(ITEM * 300 + ITEM.replace("true", "yes") + ITEM * 300).encode()
    assert b"".join(bulk_yaml.convert(text, exactly)).count(b'"ready":true') == 601
    assert b"".join(slowly).count(b"web-0") == 1


def test_aliases_are_bounded_across_slices(both):
    bomb = "".join(f"{ITEM}- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    assert set(both(dump(f"- &a0 x\n{bomb}"))) == {"aliases expand past the limit of 64 MiB"}
