import gzip
import io
import json
import tarfile
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import Labels
from deepcross.data.readers import records
from deepcross.data.source import Source
from deepcross.settings import DataSettings

ROWS = [
    {"click": 1, "ad": "007", "user": 12345678901, "price": 0.1, "at": datetime(2024, 3, 5, 14)},
    {"click": 0, "ad": "a, b::c", "user": 7, "price": None, "at": datetime(2024, 3, 6)},
]
FRAME = pd.DataFrame(ROWS, index=[5, 3])


def read(data, **settings):
    source = Source(data, DataSettings(label="click", **settings), expect=["click"])
    return Batch.concat(source.batches(source.columns))


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._day.csv", "litter")
        for name, content in members.items():
            archive.writestr(f"export/day.{name}", content)


def workbook(path, copies=1):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    for number in range(copies):
        sheet = book.create_sheet(f"Day {number}")
        for row in [["Ad report"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
            sheet.append(row)
    book.save(path)


def ipc_stream(path):
    table = pa.Table.from_pylist(ROWS)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "day.xlsx": workbook,
    "day.json": lambda path: path.write_text(json.dumps(ROWS, default=str, indent=2)),
    "day.json.gz": lambda path: FRAME.to_json(path, orient="records", date_format="iso"),
    "day.parquet.gz": lambda path: FRAME.to_parquet(path, compression="gzip"),
    "pandas.feather": FRAME.to_feather,
    "polars.arrow": pl.DataFrame(ROWS).write_ipc,
    "stream.arrow": ipc_stream,
    "csv.zip": lambda path: zipped(path, csv=FRAME.to_csv()),
    "parquet.zip": lambda path: zipped(path, parquet=FRAME.to_parquet()),
    "day.dat": lambda path: path.write_text(
        "click::ad::user::price::at\n1::007::12345678901::0.1::2024-03-05 14:00\n"
        '0::"a, b::c"::7::::2024-03-06\n'
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_values(name, tmp_path):
    WRITERS[name](tmp_path / name)
    batch = read(tmp_path / name)
    assert list(batch.columns) == list(ROWS[0])
    assert Labels("click", "1", "0").read(batch).tolist() == [1, 0]
    assert values.ids(batch, "ad").to_pylist() == ["007", "a, b::c"]
    assert values.ids(batch, "user").to_pylist() == ["12345678901", "7"]
    np.testing.assert_array_equal(values.numbers(batch, "price"), [0.1, np.nan])
    seconds = [row["at"].replace(tzinfo=UTC).timestamp() for row in ROWS]
    assert values.times(batch, "at", "UTC").tolist() == seconds


@pytest.mark.parametrize("name", ["day.xlsx", "day.json", "pandas.feather", "csv.zip"])
def test_a_truncated_file_gets_a_message(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DeepcrossError, match=f"{name} (cannot be read|is not valid JSON)"):
        read(path)


def test_double_colons_with_no_header(tmp_path):
    (tmp_path / "ratings.dat").write_text("1::Heat, The (1995)::1\n2::Up|Down::0\n3::1\n")
    with pytest.raises(DeepcrossError, match=r"row 3: 2 cells where .* in '3::1'"):
        read(tmp_path / "ratings.dat", columns=["user", "title", "click"])


def test_sheets_that_are_left_out_are_named_and_rows_keep_their_numbers(tmp_path):
    workbook(tmp_path / "days.xlsx", copies=2)
    with pytest.warns(DeepcrossWarning, match=r"Only the sheet 'Day 0' .* not 'Day 1'"):
        assert read(tmp_path / "days.xlsx").numbers().tolist() == [4, 5]


def test_a_merged_cell_is_the_value_of_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"campaign": list("AAB"), "ad": list("xyz"), "click": [1, 0, 1]})
    frame.set_index(["campaign", "ad"]).to_excel(tmp_path / "day.xlsx")
    assert values.ids(read(tmp_path / "day.xlsx"), "campaign").to_pylist() == list("AAB")


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("day.csv"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"+1 3:1 11:0.5\n-1 5:1\n", "libsvm"),
        ("a.txt", b"2 qid:10 1:0.03 2:0 #docid = 7\n0 qid:10 1:1 2:1e-3\n", "libsvm"),
        ("a.txt", b"1 0:12:1 1:40:0.5\n0 0:3:1 1:9:1\n", "libffm"),
        ("a.txt", b"1 |user u1 age:30 |ad a7\n-1 2.0 'tag|user u2 |ad a9\n", "Vowpal Wabbit"),
        ("a.bin", tarred(), "tar archive"),
        ("a.tar.gz", gzip.compress(tarred()), "tar archive"),
        ("a.tgz", gzip.compress(tarred()), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_refused_by_name(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DeepcrossError, match=message):
        read(tmp_path / name)


def test_limits_of_archives_and_arrays(tmp_path, monkeypatch):
    zipped(tmp_path / "two.zip", csv="click\n1", tsv="click\n0")
    with pytest.raises(DeepcrossError, match=r"2 data files, not one: 'export/day.csv'"):
        read(tmp_path / "two.zip")
    monkeypatch.setattr(records, "MAX_ARRAY_BYTES", 20)
    WRITERS["day.json"](tmp_path / "day.json")
    with pytest.raises(DeepcrossError, match="Write it as JSON Lines"):
        read(tmp_path / "day.json")


def test_a_decimal_zero_is_the_label_and_the_id_zero(tmp_path):
    cells = pa.array([Decimal(0), Decimal(1)], pa.decimal128(38, 9))
    pq.write_table(pa.table({"click": cells}), tmp_path / "day.parquet")
    batch = read(tmp_path / "day.parquet")
    assert Labels("click", "1", "0").read(batch).tolist() == [0, 1]
    assert values.ids(batch, "click").to_pylist() == ["0", "1"]
