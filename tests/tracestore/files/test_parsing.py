"""Input past a limit is refused before it is parsed, and punctuation in a text does not count."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracestore import InputError
from tracestore.engine.scenarios.mocks import read_mocks
from tracestore.engine.support import data_files
from tracestore.errors import LimitError
from tracestore.files import parsing
from tracestore.importers import stream


def doubling(first, template):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {template.replace('X', f'*a{n}')}\n" for n in range(40))


REFUSED = {
    "key.toml": (".".join("a" * 30_000) + "=1", "levels deep"),
    "quoted.toml": ("[" + " . ".join(['"a"'] * 30_000) + "]", "levels deep"),
    "arrays.toml": ("a=" + "[" * 30_000, "levels deep"),
    "tables.toml": ("a=" + "{a.a.a.a=" * 30 + "1" + "}" * 30, "levels deep"),
    "wide.toml": ("a=[" + "1," * 2_000_001 + "]", "2,000,000 values"),
    "deep.yaml": ("[" * 1_000_000, "levels deep"),
    "aliases.yaml": (doubling("[x]", "[X, X]"), "2,000,000 values"),
    "keys.yaml": (doubling("[x]", "{[X, X]: 1}"), "2,000,000 values"),
    "merges.yaml": (doubling("{x: 1}", "{<<: [X, X]}"), "2,000,000 values"),
    "text.yaml": (doubling("x" * 100_000, "[X, X]"), "64 MiB"),
    "loop.yaml": ("&a [*a]", "levels deep"),
    "tag.yaml": ("a: !!bool perhaps", "tag"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_written_file_past_a_limit_is_refused(name):
    text, cause = REFUSED[name]
    Path(name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        data_files.DataFile(Path(name))


@settings(max_examples=40)
@given(st.text(alphabet="\"'\\#.=\n[a"))
def test_dots_in_toml_texts_and_comments_are_no_key(text):
    dots, literal = "." * 70, text.replace("'", "")
    written = f'a = {json.dumps(text + dots)} # {dots}\nb = \'\'\'x{literal}{dots}\'\'\'\nc = """x"{dots}""""\n'
    assert parsing.parse_toml(written) == {"a": text + dots, "b": f"x{literal}{dots}", "c": f'x"{dots}"'}
    with pytest.raises(LimitError):
        parsing.parse_toml(written + "a." * 70)


def test_json_is_limited_by_its_values_in_each_record(monkeypatch):
    for module in (parsing, stream):
        monkeypatch.setattr(module, "ITEMS_MAX", 1000)

    def records(text):
        return list(stream.JsonStream(text[at : at + 50] for at in range(0, len(text), 50)).records())

    within, wide = {"a": [0] * 900, "b": '\\",[{' * 2000}, json.dumps({"tools": [[]] * 5000})
    assert records(f"{json.dumps(within)}\n" * 3) == [within] * 3
    Path("mocks.json").write_text(wide)
    for read in (lambda: records(wide), lambda: stream.plain_json(wide.encode()), lambda: read_mocks("mocks.json")):
        with pytest.raises(LimitError, match="more than 1,000 values"):
            read()
