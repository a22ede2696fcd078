import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from deepcross import DeepcrossError
from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.source import Passes, Source
from deepcross.settings import DataSettings

ROWS = [
    {"click": 1, "p": {"ad": "a1", "x": 0.3, "page": {"tags": ["a", "b"]}}},
    {"click": 0, "p": None},
    {"click": 0, "p": {"ad": "a, 2", "x": None, "page": {"tags": ["c"]}}},
]
LEAVES = ["p.ad", "p.x", "p.page.tags"]
JSON_TYPED = pa.schema({"click": pa.int64(), "p": pa.json_()})


def as_json(rows):
    return [row | {"p": row["p"] and json.dumps(row["p"])} for row in rows]


def with_json_leaf(rows):
    return [
        row | {"p": row["p"] and row["p"] | {"page": json.dumps(row["p"]["page"])}} for row in rows
    ]


def written(path, write):
    write(path)
    return path


FORMS = {
    "dicts": lambda path: ROWS,
    "dicts of JSON": lambda path: as_json(ROWS),
    "dicts with JSON in a leaf": lambda path: with_json_leaf(ROWS),
    "struct with JSON in a leaf": lambda path: pl.DataFrame(with_json_leaf(ROWS)),
    "Arrow's JSON type": lambda path: pa.Table.from_pylist(as_json(ROWS)).cast(JSON_TYPED),
    "pandas": lambda path: pd.DataFrame(ROWS),
    "polars": lambda path: pl.DataFrame(ROWS),
    "stream": lambda path: pl.DataFrame(ROWS).lazy().collect_batches(),
    "a.jsonl": lambda path: written(path, pl.DataFrame(ROWS).write_ndjson),
    "a.json": lambda path: written(path, pl.DataFrame(ROWS).write_json),
    "a.parquet": lambda path: written(path, pl.DataFrame(ROWS).write_parquet),
    "a.feather": lambda path: written(path, pl.DataFrame(ROWS).write_ipc),
    "json.csv": lambda path: written(path, pd.DataFrame(as_json(ROWS)).to_csv),
    "printed.csv": lambda path: written(path, pd.DataFrame(ROWS).to_csv),
}


def read(data, expect=(), **options):
    source = Source(data, DataSettings(), expect=expect, passes=Passes(again=not expect), **options)
    return Batch.concat(source.batches(expect or source.columns))


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_each_leaf_is_a_column(form, scored, tmp_path):
    expect = ["click", *LEAVES, "p.absent"] if scored else []
    batch = read(FORMS[form](tmp_path / form), expect, saved=scored)
    assert list(batch.columns) == (expect or ["click", *LEAVES])
    assert values.ids(batch, "p.ad").to_pylist() == ["a1", None, "a, 2"]
    np.testing.assert_array_equal(values.numbers(batch, "p.x"), [0.3, np.nan, np.nan])
    assert values.lists(batch, "p.page.tags", "|").to_pylist() == [["a", "b"], [], ["c"]]
    assert not scored or values.ids(batch, "p.absent").null_count == 3


def test_lists_of_objects_and_maps(tmp_path):
    row = {
        "params": [{"key": "page", "value": {"text": "home"}}],
        "items": [{"id": "a", "brand": {"name": "x"}}, {"id": "b", "brand": None}],
        "map": {"k": 7},
    }
    table = pa.Table.from_pylist([row])
    table = table.set_column(2, "map", pa.array([row["map"]], pa.map_(pa.string(), pa.int8())))
    pq.write_table(table, tmp_path / "a.parquet")
    for data in ([row], tmp_path / "a.parquet", pl.from_arrow(table), pd.DataFrame([row])):
        batch = read(data)
        assert list(batch.columns) == ["params.page.text", "items.id", "items.brand.name", "map.k"]
        found = [values.lists(batch, name, "|").to_pylist()[0] for name in batch.columns]
        assert found == [["home"], ["a", "b"], ["x"], ["7"]]


def test_a_key_that_only_a_late_row_or_another_file_has_is_found(tmp_path):
    pd.DataFrame({"p": ['{"a": 1}'] * 2}).to_csv(tmp_path / "1.csv")
    pd.DataFrame({"p": ['{"a": 2}', '{"b": 3}']}).to_csv(tmp_path / "2.csv")
    assert values.ids(read(tmp_path), "p.b").to_pylist() == [None, None, None, "3"]
    assert "p.b" in read({"p": ['{"a": 1}'] * 2000 + ['{"b": 3}']}).columns


def test_a_struct_that_a_delta_table_gained_is_missing_in_its_older_files(tmp_path):
    write_deltalake(tmp_path, pa.table({"click": [1]}))
    write_deltalake(tmp_path, pa.Table.from_pylist(ROWS), mode="append", schema_mode="merge")
    assert values.ids(read(tmp_path), "p.ad").to_pylist() == [None, "a1", None, "a, 2"]


@pytest.mark.parametrize("data", [ROWS, pl.DataFrame(ROWS)], ids=["dicts", "struct"])
def test_an_object_that_is_asked_for_stays_whole(data):
    assert Source(data, DataSettings(), expect=["p"]).columns == ["click", "p"]
    assert json.loads(values.ids(read(data, ["p"], saved=True), "p")[0].as_py()) == ROWS[0]["p"]


def test_a_plain_column_has_no_leaves():
    assert list(read({"q": ['{"a": 1}', "shoes", "{a,b}"]}).columns) == ["q"]
    with pytest.raises(DeepcrossError, match=r"no column 'price\.usd'"):
        read({"price": [1]}, ["price.usd"], saved=True)


def test_a_broken_object_is_named_or_counted():
    data = {"p": ['{"a": 1}', '{"a": 2}', "null", '{"a": ']}
    with pytest.raises(DeepcrossError, match="row 4: column 'p' holds JSON objects"):
        read(data)
    skipped = []
    (batch,) = Source(data, DataSettings(), expect=["p.a"]).batches(["p.a"], skipped=skipped.append)
    assert (values.ids(batch, "p.a").to_pylist(), skipped) == (["1", "2", None], [1])
