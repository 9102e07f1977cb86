import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from corefit.documents.yaml import to_json
from corefit.errors import InputError


def read(text):
    (document,) = to_json(text.encode())
    return msgspec.json.decode(document)


# What `kubectl label --local -o json` 1.34 makes of each.
AS_KUBECTL = (
    {text: text for text in ("=", "<<", "1:30", "2025-01-01", "0x", "_1", "1e3Gi", "1e999")}
    | {"010": 8, "0o10": 8, "0x1F": 31, "0b11": 3, "1_000": 1000, "+1": 1, "1e+06": 10**6}
    | {"3.0": 3, "1.": 1, ".5": 0.5, "-.5": -0.5, "1_0.5": 10.5}
    | {"on": True, "Off": False, "~": None, "Null": None}
    | {"!!str 3": "3", '!!int "3"': 3, "!Ref x": "x", "'3'": "3"}
)


@pytest.mark.parametrize("text", AS_KUBECTL)
def test_values_mean_what_they_mean_to_kubectl(text):
    value = read(f"a: {text}")["a"]
    assert (value, type(value)) == (AS_KUBECTL[text], type(AS_KUBECTL[text]))


@pytest.mark.parametrize("text", ["y", "n", "1e3", "08", ".inf", ".nan", "9" * 5000], ids=range(7))
def test_doubtful_values_stay_text(text):
    assert read(f"{text[:9]}: {text}") == {text[:9]: text}


@pytest.mark.parametrize(
    ("text", "merged"),
    [
        ("{<<: *a, z: 5}", {"x": 1, "z": 5}),
        ("{<<: [*a, *b], z: 5}", {"x": 1, "w": 2, "z": 5}),
        ("{z: 5, <<: *a}", {"x": 1, "z": 1}),
        ("{'<<': 1, q: 1, q: 2}", {"<<": 1, "q": 2}),
    ],
)
def test_merge_keys(text, merged):
    found = read(f"a: &a {{x: 1, z: 1}}\nb: &b {{x: 2, w: 2}}\nm: {text}")
    assert (found["m"], found["a"]) == (merged, {"x": 1, "z": 1})


_TEXT = st.text("ab 01.-:#'\"\n=<~é", max_size=6)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
)


@settings(max_examples=60)
@given(_VALUES, st.booleans())
def test_what_another_writer_wrote_is_read_back(value, flow):
    twice = {"first": value, "again": value}  # by an alias
    assert read(yaml.safe_dump(twice, default_flow_style=flow)) == twice


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Pod\nspec: {}\nkind: Pod", "line 3: .*put a line of --- between"),
        ("a:\n  name: {{ .Values.name }}", "line 2: this is a template; .*helm template"),
        ("a: 1\n{{- if .Values.b }}\nb: 1", "line 2: this is a template"),
        ("a: |\n  {{ $labels.pod }}\nb: 1\nc: 1\nd: 1\ne: ]", "line 6: malformed"),
        ("a:\n\tb: 1", "line 2: .*tab; use spaces"),
        ("a:\N{NO-BREAK SPACE}1\nb: 2", "no-break spaces"),
        ("```yaml\na: 1\n```", "line 1: .*Markdown fence"),
        ("a: 1\nb: \x1b[0m", "line 2: .*control characters"),
        ('// note\n{\n"a": 1}', "a comment starts with #"),
        ("a: *b", r"\*b has no finished &b"),
        ("a: &a [*a]", r"\*a has no finished &a"),
        ("<<: 3", "takes a mapping"),
    ],
)
def test_faults_name_their_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_aliases_count_towards_depth():
    chain = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    with pytest.raises(InputError, match="limit of 200"):
        read(f"a0: &a0 0\n{chain}")
