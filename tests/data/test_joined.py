import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross.data import values
from deepcross.data.batch import Batch, RowError
from deepcross.data.joined import Join, Joined, Joins
from deepcross.data.spelling import plain
from deepcross.data.tables import load_tables
from deepcross.errors import DeepcrossError, DeepcrossWarning
from deepcross.settings import DataSettings


def joined(rows, join, expect=(), **options):
    settings = DataSettings(join=join)
    joins = Joins(load_tables(settings), **options)
    return Joined(rows, settings, joins, expect=expect, every=not expect)


def cells(source, names=None):
    batch = Batch.concat(source.batches(names or source.columns))
    return {name: plain(column).to_pylist() for name, column in batch.columns.items()}


@given(
    st.lists(st.integers(0, 9) | st.none(), min_size=1),
    st.lists(st.integers(0, 9), min_size=1, unique=True),
)
def test_a_join_is_a_lookup_that_keeps_every_row_in_order(events, keys):
    table = {"k": keys, "v": [key * 10 for key in keys]}
    source = joined({"k": events}, {"k": table}, tell=lambda message: None)
    assert cells(source) == {"k": events, "v": [k * 10 if k in keys else None for k in events]}


@given(
    st.lists(st.integers(-2, 9) | st.sampled_from(["3", "03", 10**12, 10**30]), min_size=1),
    st.lists(st.integers(0, 9) | st.sampled_from(["03", 10**12]), min_size=1, unique=True),
)
def test_python_keys_are_found_only_if_all_are_there(cells, keys):
    (table,) = load_tables(DataSettings(join={"k": {"k": keys, "v": keys}}))
    rows, found = {str(key): at for at, key in enumerate(keys)}, table.find_exactly(cells)
    expected = [rows.get(str(cell)) for cell in cells]
    assert (found is None) if None in expected else (found.tolist() == expected)


def test_keys_are_ids_however_they_are_typed(tmp_path):
    (tmp_path / "users.csv").write_text("Our users\nUser ,age\n7.0,30\n007,40\n,50\n,60\n")
    source = joined({"user": [7, "7", " 7.0", "007"]}, {"user": tmp_path / "users.csv"})
    assert cells(source)["age"] == ["30", "30", "30", "40"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_may_come_from_another_table(order):
    tables = [
        ("video", pd.DataFrame({"video": [1, 2], "author": ["b", "a"]})),
        ("author", [{"author": "a", "fans": 5}, {"author": "b", "fans": 9}]),
    ]
    source = joined({"video": [2, 1, 2]}, dict(tables[::order]), ["fans"])
    assert cells(source, ["fans"]) == {"fans": [5, 9, 5]}


def test_absent_keys_are_told_once_with_their_share():
    source = joined({"k": [1, 2, 3, None]}, {"k": {"k": [1], "v": [5]}})
    with pytest.warns(DeepcrossWarning, match=r"3 of the 4 rows .* \(75.0%\)") as told:
        cells(source), cells(source)
    assert len(told) == 1


def test_each_file_keeps_its_own_decimal_mark(tmp_path):
    (tmp_path / "t.csv").write_text("k;price\n1;1,5\n")
    (tmp_path / "e.csv").write_text('k,tags\n1,"1,5"\n')
    source = joined(tmp_path / "e.csv", {"k": tmp_path / "t.csv"})
    batch = Batch.concat([*source.batches(source.columns)] * 2)
    assert values.numbers(batch, "price").tolist() == [1.5, 1.5]
    assert values.ids(batch, "tags").to_pylist() == ["1,5", "1,5"]


def test_a_faulty_cell_is_placed_in_its_table(tmp_path):
    (tmp_path / "t.csv").write_text("k,price\n1,2\n2,free\n")
    batch = next(joined({"k": [2, 1, 2]}, {"k": tmp_path / "t.csv"}).batches(["price"]))
    with pytest.raises(RowError, match=r"t\.csv, row 3: column 'price'") as fault:
        values.numbers(batch, "price")
    assert fault.value.rows.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("rows", "join", "message"),
    [
        ({"k": [1]}, {"k": {"k": [7, 8, "7.0"], "v": [1, 2, 3]}}, "row 3: .* '7' of .*row 1"),
        ({"k": [1], "V": [1]}, {"k": {"k": [1], "v": [1]}}, "'v' is both in"),
        ({"a": [1], "b": [1]}, {k: {k: [1], "v": [1]} for k in "ab"}, "'v' is both in"),
        ({"user": [1]}, {"user": {"users": [1], "v": [1]}}, "joined by it. Did you mean 'users'"),
        ({"u": [1]}, {"k": {"k": [1], "v": [1]}}, "no column 'k'(.|\n)*It is the key of"),
        ({"k": [1]}, {"k": {"k": [], "v": []}}, "has no rows"),
        ({"k": [1]}, {"k": {"k": [1]}}, "adds nothing"),
    ],
)
def test_a_join_that_cannot_be_meant_is_refused(rows, join, message):
    with pytest.raises(DeepcrossError, match=message):
        joined(rows, join)


def test_a_forgotten_table_and_a_column_that_it_lost_are_named():
    trained = [Join("k", "users.csv", ["age", "city"])]
    with pytest.raises(DeepcrossError, match=r"Training had --join k=users\.csv"):
        joined({"k": [1]}, {}, ["k", "age"], trained=trained)
    with pytest.raises(DeepcrossError, match="no column 'city' in the table for 'k'"):
        joined({"k": [1]}, {"k": {"k": [1], "age": [3]}}, ["age", "city"], trained=trained)


def test_an_offered_table_is_passed_over_for_rows_that_are_joined_already():
    source = joined({"v": [2]}, {"k": {"k": [1], "v": [1]}}, ["v"], offered=True)
    assert cells(source) == {"v": [2]}


@pytest.mark.parametrize(("own", "theirs"), [("ad_id", "id"), ("ga:ad", "id"), ("ad", "ga:id")])
def test_a_tables_key_may_have_another_name(own, theirs):
    ads = {theirs: [7, 8], "size": ["s", "m"]}
    source = joined({"id": [8, 7], own: [7, 8]}, {f"{own}:{theirs}": ads})
    assert cells(source) == {"id": [8, 7], own: [7, 8], "size": ["s", "m"]}
    assert source.remembered()[0].option == f"--join {own}:{theirs}=DATA"
    with pytest.raises(DeepcrossError, match="pass --join ad_id:NAME=DATA"):
        joined({"ad_id": [7]}, {"ad_id": ads})


def test_a_key_with_a_colon_of_its_own_is_not_split():
    source = joined({"ga:id": [7]}, {"ga:id": {"ga:id": [7], "id": ["x"]}})
    assert cells(source) == {"ga:id": [7], "id": ["x"]}


@pytest.mark.parametrize(("optional", "unlisted"), [(["note"], "infer"), ([], "ignore")])
def test_an_ignored_column_may_be_on_both_sides(optional, unlisted):
    settings = DataSettings(join={"k": {"k": [1], "Note": ["b"], "v": [2]}}, unlisted=unlisted)
    rows, joins = {"k": [1], "note": ["a"]}, Joins(load_tables(settings))
    source = Joined(rows, settings, joins, expect=[], optional=optional, every=True)
    assert cells(source) == {"k": [1], "note": ["a"], "v": [2]}


def test_a_tables_objects_give_their_leaves():
    table = {"k": [1], "p": [{"size": "m"}]}
    assert cells(joined({"k": [1]}, {"k": table})) == {"k": [1], "p.size": ["m"]}
    assert cells(joined({"k": [1]}, {"k": table}, ["p"]), ["p"]) == {"p": ['{"size": "m"}']}
