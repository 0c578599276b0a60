"""Python values come back from the log as they went in."""

import collections
import dataclasses
import enum
import json
from datetime import date
from decimal import Decimal

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import exactly, values
from tracestore import LimitError, Object, engine
from tracestore.limits import DEPTH_MAX
from tracestore.values import canonical, decode, encode


@tracestore.tool
def echo(value):
    return value


def through_json(value):
    return decode(json.loads(msgspec.json.encode(encode(value))))


@pytest.mark.slow
@settings(max_examples=400)
@given(values)
def test_values_round_trip_exactly(value):
    assert exactly(through_json(value)) == exactly(value)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(values, min_size=1, max_size=8))
def test_values_round_trip_through_the_store_and_sql(store, items):
    with store.run(task=items) as run:
        for item in items:
            echo(item)
        run.state("all", items=items)
        run.output(items)
    trace = store.trace(run.id)
    results = [call.result for call in trace.tool_calls]
    args = [call.args["value"] for call in trace.tool_calls]
    in_sql = store.sql("SELECT result FROM tool_calls WHERE run_id = ? ORDER BY seq", [run.id])
    for got in (results, args, trace.task, trace.output, trace.states[0].data["items"]):
        assert exactly(got) == exactly(items)
    assert exactly([decode(json.loads(text)) for (text,) in in_sql]) == exactly(items)


def test_an_integer_past_what_python_will_print():
    assert through_json(-(10**5000)) == -(10**5000)


def test_plain_values_stay_plain():
    value = {"city": "Zürich", "$ref": "#/x", "n": [1, 2.5, None, True, 2**100]}
    assert encode(value) == value


def test_a_users_own_tag_is_not_taken_for_ours():
    assert through_json({"$py": "bytes", "text": "x"}) == {"$py": "bytes", "text": "x"}


def test_canonical_ignores_order_but_not_type():
    assert canonical(encode({"a": {3, 1}, "b": {1: 2, (): 3}})) == canonical(encode({"b": {(): 3, 1: 2}, "a": {1, 3}}))
    assert len({canonical(encode(value)) for value in (1, 1.0, True, "1", b"1", [1], (1,), {1}, Decimal(1))}) == 9


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Order:
    id: int
    placed: date


class Model(pydantic.BaseModel):
    tags: set[str]


class Point(msgspec.Struct):
    x: float


@pytest.mark.parametrize(
    ("value", "name", "fields"),
    [
        (Colour.RED, "Colour", {"name": "RED", "value": 1}),
        (Order(7, date(2026, 1, 2)), "Order", {"id": 7, "placed": date(2026, 1, 2)}),
        (Model(tags={"a"}), "Model", {"tags": {"a"}}),
        (Point(1.5), "Point", {"x": 1.5}),
        (collections.namedtuple("Pair", "a b")(1, 2), "Pair", {"a": 1, "b": 2}),
        (collections.Counter("aa"), "Counter", {"value": {"a": 2}}),
        (OSError(0, "no", "a.txt"), "OSError", {"filename": "a.txt", "args": (0, "no")}),
        (KeyError("k"), "KeyError", {"args": ("k",)}),
    ],
)
def test_objects_keep_their_type_name_and_fields(value, name, fields):
    got = through_json(value)
    assert (got.type.rpartition(".")[2], got.fields, got.inexact) == (name, fields, False)
    assert encode(got) == encode(value)


def test_objects_work_as_keys_and_give_fields_as_attributes():
    [(key, order)] = through_json({Colour.RED: Order(7, date.min)}).items()
    assert (key.name, order.id) == ("RED", 7)


def test_other_objects_are_inexact_and_hold_no_address():
    class Client:
        def __init__(self):
            self.host, self._socket, self.me = "here", object(), self

    class Broken:
        def __repr__(self):
            raise RuntimeError

    client = through_json(Client())
    assert (client.inexact, client.host, client.me.repr, list(client.fields)) == (
        True,
        "here",
        "<cycle>",
        ["host", "me"],
    )
    assert through_json(iter([])) == Object("list_iterator", repr="<list_iterator object>", inexact=True)
    assert through_json(Broken()).repr == "<unreadable: RuntimeError>"


def test_a_web_of_cycles_is_written_once_and_sharing_alone_stays_exact():
    shared, people = [1], [{"id": number} for number in range(30)]
    for person in people:
        person.update(knows=people[:], shared=shared)
    written = json.dumps(encode(people))
    assert (written.count('"id"'), written.count('"shared": [1]')) == (30, 30)


def test_a_tag_from_a_later_release_is_kept():
    assert decode({"$py": "tensor", "shape": [2]}) == Object("tensor", {"shape": [2]}, inexact=True)


def nested(depth, wrap):
    value = "ASIA, which redaction looks into"
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("wrap", "levels"), [(lambda x: [x], 1), (lambda x: {"k": x}, 1), (lambda x: (x,), 2), (lambda x: {1: x}, 3)]
)
def test_nesting_up_to_the_limit_is_read_back_and_past_it_refused(store, wrap, levels):
    deepest = nested(DEPTH_MAX // levels, wrap)
    with store.run() as run:
        run.output(deepest)
        with pytest.raises(LimitError, match="200 levels"):
            encode(wrap(deepest))
    trace = store.trace(run.id)
    assert (trace.output, trace.cut_short) == (deepest, None)
    assert store.sql("SELECT count(payload) FROM events").fetchall() == [(3,)]
    assert engine.diff(trace, trace, volatile=["x"]).identical


@pytest.mark.slow
def test_a_value_that_unfolds_without_end_is_refused():
    with pytest.raises(LimitError, match="items"):
        encode(nested(60, lambda x: [x, x]))
