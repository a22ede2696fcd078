import gzip
import json
from datetime import UTC, datetime
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import Labels
from deepcross.data.readers.formats import _tails
from deepcross.data.source import Source
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

SETTINGS = DataSettings(label="click")


def read(data, expect=(), **options):
    source = Source(data, SETTINGS, expect=expect, **options)
    return Batch.concat(source.batches(source.columns))


def ids(data, name="id"):
    return values.ids(read(data, [name]), name).to_pylist()


ROW = st.fixed_dictionaries(
    {
        "click": st.booleans(),
        "user.id": st.none() | st.integers(-5, 2**53),
        "国家 [iso]": st.sampled_from([None, "NA", "007", "a b", 'x,"y";z']),
        "price": st.none() | st.floats(-1e20, 1e20),
        "tags": st.none() | st.lists(st.sampled_from(["a", "B c", "7"]), max_size=3),
        "image": st.none() | st.lists(st.floats(-9, 9, width=32), min_size=2, max_size=2),
        "at": st.none() | st.integers(0, 2**31).map(lambda n: datetime.fromtimestamp(n, UTC)),
    }
)


def every_form(rows, folder):
    table, frame = pa.Table.from_pylist(rows), pd.DataFrame(rows)
    shuffled = frame.set_axis([7] * len(rows))
    shuffled.to_parquet(folder / "a.parquet")
    frame.to_csv(folder / "a.csv.gz")
    frame.to_csv(folder / "b.csv", sep=";", decimal=",", index=False)
    with pa.output_stream(folder / "a.jsonl.zst") as file:
        for row in rows:
            sparse = {key: value for key, value in row.items() if value is not None}
            file.write(json.dumps(row if row is rows[-1] else sparse, default=str).encode() + b"\n")
    nullable = frame.convert_dtypes().astype({"国家 [iso]": "category"})
    in_memory = [rows, table, table.to_batches()[0], table.to_pydict(), shuffled, nullable]
    return [*in_memory, pl.from_arrow(table), *sorted(folder.iterdir())]


def assert_holds(batch, rows):
    def column(name, convert, missing):
        return [missing if row[name] is None else convert(row[name]) for row in rows]

    assert Labels("click", "1", "0").read(batch).tolist() == column("click", int, None)
    for name in ("user.id", "国家 [iso]"):
        assert values.ids(batch, name).to_pylist() == column(name, str, None)
    assert values.lists(batch, "tags", "|").to_pylist() == column("tags", list, [])
    equal = np.testing.assert_array_equal
    equal(values.numbers(batch, "price"), column("price", float, np.nan))
    equal(values.vectors(batch, "image", 2), column("image", list, [np.nan] * 2))
    equal(values.times(batch, "at", "Asia/Tokyo"), column("at", datetime.timestamp, np.nan))


@settings(max_examples=15)
@given(rows=st.lists(ROW, min_size=1, max_size=5))
def test_one_table_gives_the_same_values_in_every_format_and_in_a_mix(tmp_path_factory, rows):
    batches = [read(data, list(rows[0])) for data in every_form(rows, tmp_path_factory.mktemp("t"))]
    for batch in batches:
        assert_holds(batch.take(np.arange(len(rows))[::-1]), rows[::-1])
    assert_holds(Batch.concat(batches), rows * len(batches))


def test_long_ids_stay_distinct_beside_other_types(tmp_path):
    numbers = [2**24 + 1, 2**53 + 1, 2**63 + 1, 2**70 + 1, 7.0, "007", None]
    expected = [*map(str, numbers[:4]), "7", "007", None]
    rows = [{"id": number} for number in numbers]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for data in (rows, tmp_path / "a.jsonl", pd.DataFrame({"id": numbers}, dtype=object)):
        assert ids(data) == expected
    assert ids({"id": np.array([2**63 + 1], np.uint64)}) == expected[2:3]
    assert ids(pl.DataFrame({"id": [2**70 + 1]}, {"id": pl.Int128})) == expected[3:4]


def test_unusual_frame_types_are_read():
    assert ids(pl.DataFrame({"id": ["a", None]}, {"id": pl.Categorical})) == ["a", None]
    assert ids(pd.DataFrame({"id": pd.Categorical([1, "a", None])})) == ["1", "a", None]
    assert ids(pd.DataFrame({"id": ["a", pd.NA, np.nan]}, dtype=object)) == ["a", None, None]
    assert ids(pd.DataFrame({0: [np.int32(4)]}), "0") == ["4"]
    matrix = np.eye(2, dtype=np.float32)
    assert values.vectors(read({"v": matrix}), "v", None).tolist() == [[1, 0], [0, 1]]


def test_reading_a_frame_leaves_it_unchanged():
    frame = pd.DataFrame({"id": ["a", np.nan]}, dtype=object)
    assert ids(frame) == ["a", None]
    assert frame["id"][1] is np.nan


def test_absent_key_is_missing_unless_no_row_has_it():
    assert ids([{"x": 1}, {"id": 2}, {" ID": 3}]) == [None, "2", "3"]
    with pytest.raises(DeepcrossError, match=r"no column 'id' .* model needs\. Did you mean 'ids'"):
        read([{"ids": 1}], ["id"], saved=True)


def test_key_may_be_absent_from_a_whole_json_file(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n')
    (tmp_path / "b.jsonl").write_text('\n{"x": 1, "id": 1.10}\n')
    assert ids(tmp_path) == [None, "1.10"]


def test_json_list_of_numbers_with_a_fraction_is_floats(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"v": [0, 0.5]}\n')
    assert read(tmp_path).columns["v"].to_pylist() == [[0.0, 0.5]]


def test_broken_json_line_is_named_or_counted(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1}\n{"id": \n[2]\n{"id": 3}\n')
    source, counts = Source(tmp_path, SETTINGS, expect=[]), []
    with pytest.raises(DeepcrossError, match=r"a\.jsonl, row 2: .* not a JSON object"):
        list(source.batches(["id"]))
    (batch,) = source.batches(["id"], skipped=counts.append)
    assert (batch.place(1), sum(counts)) == ("a.jsonl, row 4", 2)


def test_names_that_differ_only_in_case_stay_apart():
    batch = read(pa.table({"ID": [1], "id": [2]}), ["id"])
    assert {name: cells.to_pylist() for name, cells in batch.columns.items()} == {
        "ID": [1],
        "id": [2],
    }


def test_no_rows_yield_nothing():
    for data in ([], pd.DataFrame({"id": []}), {"id": []}):
        assert list(Source(data, SETTINGS, expect=["id"]).batches(["id"])) == []


def test_spark_folder_is_read_with_partitions_only_when_listed(tmp_path):
    for folder, number in (("day=01", 1), ("day=a%2Fb", 2), ("day=__HIVE_DEFAULT_PARTITION__", 3)):
        (tmp_path / folder).mkdir()
        pq.write_table(pa.table({"id": [number]}), tmp_path / folder / "part-0.snappy.parquet")
        (tmp_path / folder / ".part-0.snappy.parquet.crc").write_text("x")
    (tmp_path / "_SUCCESS").touch()
    assert list(read(tmp_path).columns) == ["id"]
    assert ids(tmp_path) == ["1", "3", "2"]
    assert ids(tmp_path, "day") == ["01", None, "a/b"]


def test_files_of_several_formats_are_read_in_order(tmp_path):
    (tmp_path / "a[1].csv").write_text("id,x\n1,a\n")
    (tmp_path / "b.tsv").write_text("X\tID\na\t2\n")
    pq.write_table(pa.table({"x": ["a"], "id": [3.0]}), tmp_path / "c.parquet")
    for data in (tmp_path, f"{tmp_path}/*", sorted(tmp_path.iterdir())):
        assert ids(data) == ["1", "2", "3"]


def test_column_absent_from_a_later_file_is_found_before_any_row(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,a\n")
    (tmp_path / "b.csv").write_text("id,y\n1,a\n")
    with pytest.raises(DeepcrossError, match=r"no column 'x' in b\.csv"):
        next(Source(tmp_path, SETTINGS, expect=["id"]).batches(["x"]))


@pytest.mark.parametrize("files", [1, 4])
def test_shares_are_disjoint_and_count_a_malformed_row_once(tmp_path, files):
    for at, part in enumerate(np.array_split(np.arange(70_000), files)):
        (tmp_path / f"{at}.csv").write_text("id,x\n" + "".join(f"{n},a\n" for n in part) + "1\n")
    source, counts = Source(tmp_path, SETTINGS, expect=["id"]), []
    shares = [
        Batch.concat(source.batches(["id"], share=(rank, 3), skipped=counts.append))
        for rank in range(3)
    ]
    assert sorted(values.numbers(Batch.concat(shares), "id")) == list(range(70_000))
    assert sum(counts) == files


def test_wide_rows_come_in_smaller_batches(tmp_path):
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(np.zeros(3000 * 1024), 1024)})
    pq.write_table(table, tmp_path / "a.parquet")
    for data in (table, tmp_path):
        sizes = [len(batch) for batch in Source(data, SETTINGS, expect=[]).batches(["v"])]
        assert sum(sizes) == 3000
        assert max(sizes) <= 2048


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zst", "a.parquet"])
def test_truncated_file_is_refused(tmp_path, name):
    path, numbers = tmp_path / name, [str(n**3) for n in range(30_000)]
    if name == "a.parquet":
        pq.write_table(pa.table({"id": numbers}), path)
    else:
        with pa.output_stream(path) as file:
            file.write("\n".join(["id", *numbers]).encode())
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(DeepcrossError, match=f"(?s){name} cannot be read.*truncated"):
        read(path)


def test_what_is_not_data_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.csv").write_bytes(gzip.compress(b"id\n1\n"))
    (tmp_path / "a.json").write_text('[\n{"id": 1},\n{"id": 2}\n')
    for data, message in [
        (tmp_path / "absent.csv", "matches no file"),
        ("", "path of the data is empty"),
        (tmp_path / "empty", "folder with no data files"),
        (tmp_path / "a.csv", "does not end in .gz"),
        (tmp_path / "a.json", "is not valid JSON: .* line 4"),
        ([pa.table({"id": [1]})] * 2, "Concatenate the frames"),
        ([{"id": 1}, 2], "row 2 is of type int"),
        ([{"id": "\ud800"}], "not valid Unicode"),
        ({"id": "a"}, "put it in a list"),
        ({"id": np.array(7)}, "put it in a list"),
        ({"id": {"a": 1}.values()}, "of type dict_values, not a list"),
        ({"id": [1], "x": [1, 2]}, "'x' has 2 values"),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), "2 columns named 'id'"),
        (pl.LazyFrame({"id": [1]}), "LazyFrame is not read"),
    ]:
        with pytest.raises(DeepcrossError, match=message):
            read(data)


def test_a_glob_passes_over_what_a_folder_does_unless_it_names_it(tmp_path):
    for number, name in enumerate(["a/1", "_temporary/0/2", "a/_old/3", "a/.hidden/4", "a/_5"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(f"id\n{number + 1}\n")
    (tmp_path / "a/empty.csv").touch()
    for data in (tmp_path, f"{tmp_path}/**/*.csv", f"{tmp_path}/**", f"{tmp_path}/*/*"):
        assert ids(data) == ["1"]
    assert ids(f"{tmp_path}/_temporary/*/*.csv") == ["2"]


def test_files_of_one_name_are_told_apart_also_on_two_drives():
    paths = [PureWindowsPath(path) for path in ("C:/u/a/x.csv", "C:/u/b/c/x.csv", "D:/u/d/x.csv")]
    assert _tails(paths[:2]) == [r"a\x.csv", r"b\c\x.csv"]
    assert _tails(paths) == [r"a\x.csv", r"c\x.csv", r"d\x.csv"]


def test_a_long_list_of_absent_columns_says_how_many_it_leaves_out():
    with pytest.raises(DeepcrossError, match=r"'c10', and 4 more\.$"):
        read({"id": [1]}, [f"c{n}" for n in range(15)])


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_are_instants_and_reach_the_year_9999(tmp_path, store_schema):
    moments = [datetime(2024, 3, 5, 14, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table({"at": moments}), tmp_path / "a.parquet", **options)
    found = values.times(read(tmp_path), "at", "Asia/Tokyo")
    assert found.tolist() == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_javas_modified_utf8_is_named_by_its_row_or_counted(tmp_path, use_dictionary):
    emoji = "\ud83d\ude00".encode(errors="surrogatepass")
    table = pa.table({"id": pa.array([b"a", emoji, b"b"]).view(pa.string())})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=use_dictionary)
    for data in (tmp_path, table):
        with pytest.raises(DeepcrossError, match=r"row 2: column 'id' .* modified UTF-8"):
            read(data)
        counts = []
        (batch,) = Source(data, SETTINGS, expect=[]).batches(["id"], skipped=counts.append)
        assert (values.ids(batch, "id").to_pylist(), counts) == (["a", "b"], [1])


def test_a_repeated_long_value_comes_in_batches_of_its_size_as_text(tmp_path):
    codes = pa.array([0] * 5000 + [1] * 5000, pa.int32())
    table = pa.table({"id": pa.DictionaryArray.from_arrays(codes, ["a", "b" * 10_000])})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False)
    for data in (tmp_path, table):
        batches = Source(data, SETTINGS, expect=[]).batches(["id"])
        sizes = [plain(batch.columns["id"]).nbytes for batch in batches]
        assert sum(sizes) > 50_000_000
        assert max(sizes) < 17 << 20


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        (["b" * 10_000], {}),
        ("b" * 10_000, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
    ids=["in lists", "as changes"],
)
def test_so_does_one_that_is_packed_in_another_way(tmp_path, cell, options):
    pq.write_table(pa.table({"a.b": [cell] * 4000}), tmp_path / "a.parquet", **options)
    batches = Source(tmp_path, SETTINGS, expect=[]).batches(["a.b"])
    sizes = [batch.columns["a.b"].nbytes for batch in batches]
    assert sum(sizes) > 40_000_000
    assert max(sizes) < 17 << 20
