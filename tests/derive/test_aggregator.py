"""The aggregator and the replay, against a brute-force oracle."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross.data.batch import Batch
from deepcross.data.readers.records import from_objects
from deepcross.derive import aggregator, replay, sorting
from deepcross.derive.aggregator import TIME, Aggregator
from deepcross.derive.hashes import hash_column
from deepcross.derive.replay import Replay, as_arrays
from deepcross.derive.sorting import Sorted
from deepcross.derive.spec import MICRO, TableSpec, TimeColumn
from deepcross.derive.tables import parse
from deepcross.scoring.objects import Gathered, Origins
from deepcross.settings.events import EventFeature

START, DELAY, MEMORY, PRIOR = 1_700_000_000, 3, 150, 0.25
FEATURES = [
    EventFeature(stat="count", by=["user"], half_life="20s"),
    EventFeature(stat="since_first", by=["user"]),
    EventFeature(stat="since_last", by=["user"]),
    EventFeature(stat="count", by=["user", "item"], half_life="1m", where="kind", equals="cart"),
    EventFeature(stat="since_last", by=["item"], where="click"),
    EventFeature(stat="rate", by=["item"], of="click", half_life="1m"),
    EventFeature(stat="rate", of="click", half_life="10s"),
    EventFeature(stat="mean", by=["user"], of="price", half_life="20s"),
    EventFeature(stat="last", by=["user"], of="price"),
    EventFeature(stat="history", by=["user"], of="item"),
]
SPEC = TableSpec(
    name="log",
    time=TimeColumn(name="t"),
    delay=DELAY,
    forget_after=MEMORY,
    labels={"click": None},
    priors={"click": PRIOR},
    numbers=["price"],
    features=FEATURES,
)
ids = {"user": st.sampled_from(["a", "b", None]), "item": st.sampled_from(["x", "y", "z"])}
event = st.fixed_dictionaries(
    {
        **ids,
        "t": st.integers(START, START + 600),
        "kind": st.sampled_from(["view", "cart"]),
        "click": st.integers(0, 1),
        "price": st.sampled_from([None, 1.5, 20.0]),
    }
)
# The oracle leaves the order of one moment's values open.
events = st.lists(event, min_size=1, max_size=60, unique_by=lambda e: (e["t"], e["user"]))
rows = st.lists(
    st.fixed_dictionaries({**ids, "t": st.integers(START, START + 700)}), min_size=1, max_size=12
)


def oracle(feature, log, row):
    def counts(e):
        same = all(row[name] is not None and e[name] == row[name] for name in feature.by)
        kind = not feature.where or e[feature.where] == (feature.equals or 1)
        valued = feature.stat != "last" or e[feature.of] is not None
        return same and kind and valued and e["t"] < row["t"] - DELAY

    seen, since = [], row["t"] - DELAY
    for e in sorted(filter(counts, log), key=lambda e: -e["t"]):
        if since - e["t"] > MEMORY:
            break
        seen, since = [e, *seen], e["t"]
    half_life = {"10s": 10, "20s": 20, "1m": 60, None: 1}[feature.half_life]
    weights = [0.5 ** ((row["t"] - DELAY - e["t"]) / half_life) for e in seen]
    cells = [e.get(feature.of) for e in seen]
    total = sum(
        w * cell for w, cell in zip(weights, cells, strict=True) if cell and w and feature.half_life
    )
    known = sum(w for w, cell in zip(weights, cells, strict=True) if cell is not None)
    return {
        "count": lambda: sum(weights),
        "rate": lambda: (total + 1) / (sum(weights) + 1 / PRIOR),
        "mean": lambda: total / known if known else math.nan,
        "since_first": lambda: min(row["t"] - seen[0]["t"], MEMORY) if seen else 0,
        "since_last": lambda: min(row["t"] - seen[-1]["t"], MEMORY) if seen else MEMORY,
        "last": lambda: cells[-1] if seen else math.nan,
        "history": lambda: cells[-20:],
    }[feature.stat]()


def parsed(log, spec=SPEC):
    return parse(spec, Batch({name: pa.array([e[name] for e in log]) for name in log[0]}))


def read(state, asked):
    batch = Batch({name: pa.array([row[name] for row in asked], pa.string()) for name in ids})
    hashes = {name: hash_column(batch, name) for name in ids}
    times = np.array([row["t"] * MICRO for row in asked])
    return state.read(hashes, times, list(SPEC.columns))


def assert_as_oracle(state, log, asked):
    found = read(state, asked)
    for name, feature in SPEC.columns.items():
        expected = [oracle(feature, log, row) for row in asked]
        if feature.stat == "history":
            assert [[cell for cell in cells if cell] for cells in found[name]] == expected
        else:
            np.testing.assert_allclose(found[name], expected, 1e-5, 1e-3, err_msg=name)


@given(events, rows, st.integers(1, 20))
def test_events_in_any_order_and_batches_give_the_oracles_features(log, asked, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aggregator, "SMALL_RUN", 2)
        patch.setattr(aggregator, "GROWTH", 2)
        state = Aggregator(SPEC)
        for start in range(0, len(log), size):
            state.add(as_arrays(parsed(log[start : start + size])))
    assert_as_oracle(state, log, asked)


@given(events, rows, st.integers(START, START + 600))
def test_folding_the_past_changes_nothing_for_later_rows(log, asked, time):
    state = Aggregator(SPEC)
    state.add(as_arrays(parsed(log)))
    state.forget_before(time * MICRO)
    assert_as_oracle(state, log, [row | {"t": max(row["t"], time)} for row in asked])


@given(events, st.lists(rows, min_size=1, max_size=3))
def test_a_replay_that_must_fold_reads_rows_in_any_order(log, calls):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "CHUNK_ROWS", 4)
        patch.setattr(replay, "MOST_ENTRIES", 10)
        state = Replay(SPEC, Sorted([parsed([e]) for e in log], TIME, None))
        for asked in calls:
            assert_as_oracle(state, log, asked)


def test_the_order_of_one_moments_events_does_not_matter():
    log = [
        {"t": START, "user": "a", "item": item, "kind": "view", "click": 0, "price": float(price)}
        for price, item in enumerate("xyz")
    ]
    found = []
    for order in (log, log[::-1]):
        state = Aggregator(SPEC)
        for e in order:
            state.add(as_arrays(parsed([e])))
        found.append(read(state, [{"t": START + 9, "user": "a", "item": "x"}]))
    np.testing.assert_equal(*found)


def test_memory_follows_the_live_keys_and_not_the_events():
    spec = SPEC.with_features(FEATURES[:1], forget_after=math.inf)
    state, sizes = Aggregator(spec), []
    for hour in range(4):
        now = START + 3600 * hour
        log = [{"t": now + n // 10, "user": f"{hour} {n % 10}"} for n in range(1000)]
        state.add(as_arrays(parsed(log, spec)))
        state.forget_before((now + 200) * MICRO)
        sizes.append(len(state))
    assert sizes == [10] * 4


@pytest.mark.parametrize("day", ["2024-03-09", "2024-03-10", "2024-11-03"])
def test_a_dated_event_counts_from_the_next_midnight_even_when_the_clocks_change(day):
    zone = ZoneInfo("America/New_York")
    midnight, after = (
        datetime.fromisoformat(str(np.datetime64(day) + n)).replace(tzinfo=zone).timestamp()
        for n in (0, 1)
    )
    spec = TableSpec(name="log", time=TimeColumn(name="t", timezone=zone.key), period=86_400)
    # An event with a time of day is not dated.
    times = np.array([midnight, midnight + 90]) * MICRO
    assert spec.available(times).tolist() == [after * MICRO, times[1] + 1]


def test_a_table_larger_than_memory_is_sorted_on_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(sorting, "IN_MEMORY", 4 << 20)
    times = np.random.default_rng(0).permutation(400_000).astype(float)
    batches = pa.table({TIME: times, "hash a b": -times}).to_batches(50_000)
    found = pa.Table.from_batches(list(Sorted(batches, TIME, tmp_path)))
    assert found.equals(pa.table({TIME: np.sort(times), "hash a b": -np.sort(times)}))
    assert not list(tmp_path.iterdir())


IDS = st.integers() | st.text("a7_ .-", max_size=3) | st.sampled_from(["nan", "True", "7.0", None])


@given(st.lists(IDS, min_size=1, max_size=3))
def test_python_values_hash_as_the_cells_of_a_file_do(cells):
    rows = Gathered(Origins(["id"], [], {}), {"id": cells}, len(cells), "", print)
    expected = hash_column(Batch({"id": from_objects(cells)}), "id")
    np.testing.assert_array_equal(hash_column(rows, "id"), expected)
