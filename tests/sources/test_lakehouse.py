import importlib.util
import json
import string
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.data.batch import Batch
from deepcross.data.source import Source
from deepcross.settings import DataSettings

pytestmark = pytest.mark.xdist_group("stores")


def rows_of(data):
    source = Source(data, DataSettings(), expect=[])
    return pa.table(Batch.concat(source.batches(source.columns)).columns).to_pylist()


def test_a_delta_table_trains_and_scores_on_its_live_rows(log, tmp_path):
    for table in (log.table, log.table[:1000], log.table):
        write_deltalake(tmp_path, table, mode="overwrite")
    assert log.train(tmp_path).predict(tmp_path) == pytest.approx(log.scores, abs=1e-6)


def test_partitions_later_columns_and_deletes_are_those_of_the_table(tmp_path):
    first = pa.table({"site": ["a b/%", None, "c"], "id": [1, 2, 3], "day": [5, 5, 6]})
    write_deltalake(tmp_path, first, partition_by=["site", "day"])
    later = pa.table({"site": ["c"], "id": [4], "day": [7], "price": [0.5]})
    write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    DeltaTable(tmp_path).delete("id = 3")
    assert sorted(rows_of(tmp_path), key=lambda row: row["id"]) == [
        {"site": "a b/%", "id": 1, "day": 5, "price": None},
        {"site": None, "id": 2, "day": 5, "price": None},
        {"site": "c", "id": 4, "day": 7, "price": 0.5},
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("deleting", [[], [0], [1, 3]])
def test_deletion_vectors_remove_their_rows_and_keep_the_order(deleting, tmp_path):
    table, allowed = tmp_path / "a é", {"delta.enableDeletionVectors": "true"}
    for day in range(4):
        rows = pa.table({"id": range(10 * day, 10 * day + 5), "site": [f"a b/%{day % 2}"] * 5})
        write_deltalake(table, rows, mode="append", partition_by=["site"], configuration=allowed)
    # deltalake deletes by rewriting files, so this vector is made from the protocol: a Roaring
    # bitmap of rows 0, 1 and 2, in Z85.
    bitmap = struct.pack("<IQIIIHHI3H", 1681511377, 1, 0, 12346, 1, 0, 2, 16, 0, 1, 2)
    z85 = (string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#").encode()
    words = struct.unpack(">10I", bitmap + bytes(2))
    inline = bytes(z85[word // 85**at % 85] for word in words for at in range(4, -1, -1)).decode()
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 38, "cardinality": 3}
    for commit in (table / f"_delta_log/{day:020}.json" for day in deleting):
        actions = [json.loads(line) for line in commit.read_text().splitlines()]
        next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
        commit.write_text("\n".join(map(json.dumps, actions)))
    live = [10 * day + row for day in range(4) for row in range(3 * (day in deleting), 5)]
    assert [row["id"] for row in rows_of(table)] == live


def test_a_table_with_column_mapping_is_read_newest_file_first(tmp_path):
    mapped = {"delta.columnMapping.mode": "name"}
    for day in range(6):
        write_deltalake(tmp_path, pa.table({"id": [day]}), mode="append", configuration=mapped)
    assert rows_of(tmp_path) == [{"id": day} for day in reversed(range(6))]


def test_a_delta_table_with_no_rows_gives_no_scores(log, tmp_path):
    write_deltalake(tmp_path, log.table)
    DeltaTable(tmp_path).delete()
    assert len(log.model.predict(tmp_path)) == 0


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ("metadata/v1.metadata.json", "an Iceberg table.*\n.*Arrow stream.*to_arrow_batch_reader"),
        (".hoodie/hoodie.properties", r"a Hudi table.*\n.*Arrow stream.*hudi_table\.read\(\)"),
        ("_delta_log/0.json", "a Delta table.*\nGive the table's own folder"),
    ],
)
def test_no_folder_or_glob_reaches_the_files_of_a_table(mark, message, tmp_path):
    table, file = tmp_path / "table", tmp_path / "table/data/day=1/part.parquet"
    for path in (table / mark, file):
        path.parent.mkdir(parents=True)
        pq.write_table(pa.table({"id": [1]}), path)
    itself = [] if "delta" in mark else [table]
    for data in (*itself, tmp_path, table / "data", table / "**/*.parquet", file.parent):
        with pytest.raises(DeepcrossError, match=f"table is {message}"):
            rows_of(data)
    with pytest.warns(DeepcrossWarning, match="rows that were deleted or replaced"):
        assert rows_of(file) == [{"id": 1}]


def test_a_folder_called_metadata_makes_no_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/more.csv").write_text("id,x\n1,a\n")
    assert rows_of(tmp_path) == [{"id": "1", "x": "a"}]


def test_a_damaged_table_or_an_absent_library_gets_a_message(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / f"{0:020}.json").write_text("{")
    with pytest.raises(DeepcrossError, match=r"The Delta table .* cannot be read"):
        rows_of(tmp_path)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(DeepcrossError, match=r'pip install ".\[delta\]"'):
        rows_of(tmp_path)


def test_a_percent_sign_in_a_tables_path_is_no_escape(tmp_path):
    for name, value in [("a b", 1), ("other", 2)]:
        write_deltalake(tmp_path / name, pa.table({"id": [value]}))
    assert rows_of((tmp_path / "other").rename(tmp_path / "a%20b")) == [{"id": 2}]


def test_only_the_files_that_a_spark_stream_committed_are_read(tmp_path):
    (tmp_path / "sink/day=1").mkdir(parents=True)
    (tmp_path / "sink/_spark_metadata").mkdir()
    (tmp_path / "sink2").mkdir()
    pq.write_table(pa.table({"id": [9]}), tmp_path / "sink2/part.parquet")
    for number in range(5):
        pq.write_table(pa.table({"id": [number]}), tmp_path / f"sink/day=1/part {number}.parquet")
    # The compaction dropped file 0 as expired, and the batch of file 4 never finished.
    for batch, numbers in {"8": [0], "9.compact": [1, 2], "10": [3], ".11.tmp": [4]}.items():
        entries = [
            json.dumps({"path": f"s3a://moved/day=1/part%20{number}.parquet", "action": "add"})
            for number in numbers
        ]
        (tmp_path / "sink/_spark_metadata" / batch).write_text("\n".join(["v1", *entries]))
    for data in ("sink", "sink/day=1", "sink/*/*.parquet"):
        assert [row["id"] for row in rows_of(tmp_path / data)] == [1, 2, 3]
    assert [row["id"] for row in rows_of(tmp_path)] == [1, 2, 3, 9]
