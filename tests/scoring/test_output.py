import csv
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.scoring.output import write_scores

NOTES = ["007", "", " padded ", 'a,"b"\nc', "tab\there", "NA", "1.0"]


@pytest.fixture(scope="module")
def model():
    rows = {"y": [0, 1, 1] * 20, "x": np.linspace(0, 1, 60)}
    return deepcross.train(rows, label="y", config={"training": {"epochs": 1}})


@pytest.fixture
def rows(tmp_path):
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("a,note", "x"), *((n, i / 7) for i, n in enumerate(NOTES))])
    return tmp_path / "rows.csv"


def read(path):
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        return [table.column_names, *zip(*table.to_pydict().values(), strict=True)]
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".TSV" else ","))


@pytest.mark.parametrize("name", ["s.csv", "s.TSV", "s.csv.gz", "s.csv.GZ", "s.parquet"])
def test_kept_cells_and_scores_come_out_exactly_and_in_order(model, rows, name):
    write_scores(model._scorer, [rows], rows.with_name(name), ["a,note"])
    header, *lines = read(rows.with_name(name))
    assert header == ["a,note", "probability"]
    assert [note for note, _ in lines] == NOTES
    assert [np.float32(score) for _, score in lines] == list(model.predict(rows))


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_header_alone_gives_a_header_alone(model, rows, name):
    rows.write_text("x\n")
    write_scores(model._scorer, [rows], rows.with_name(name), ["x"])
    assert read(rows.with_name(name)) == [["x", "probability"]]


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("rows.csv", [], "would overwrite the input"),
        ("s.jsonl", [], "not written as .jsonl"),
        ("s.xlsx.gz", [], "A workbook compresses itself"),
        ("s.csv.xz", [], "not written as .xz"),
        ("s.parquet.gz", [], "Parquet compresses itself"),
        ("s.csv", ["probability"], "would clash"),
        ("s.csv", ["note"], "no column 'note'"),
    ],
)
def test_refusal_writes_nothing(model, rows, name, keep, message):
    before = rows.read_bytes()
    with pytest.raises(DeepcrossError, match=message):
        write_scores(model._scorer, [rows], rows.with_name(name), keep)
    assert [file.read_bytes() for file in rows.parent.iterdir()] == [before]


def test_fault_in_a_later_file_leaves_earlier_scores_as_they_were(model, rows):
    later, out = rows.with_name("later.csv"), rows.with_name("s.csv")
    later.write_text("x\n1\nfree\n")
    out.write_text("yesterday")
    with pytest.raises(DeepcrossError, match=r"later\.csv, row 3"):
        write_scores(model._scorer, [rows, later], out, [])
    assert out.read_text() == "yesterday"


@pytest.mark.parametrize("name", ["upper.csv", "upper.jsonl", "upper.parquet"])
@pytest.mark.parametrize("header", ["x", "X"])
def test_a_model_column_is_kept_under_another_spelling(model, tmp_path, name, header):
    path, out = tmp_path / name, tmp_path / "s.csv"
    if path.suffix == ".parquet":
        pq.write_table(pa.table({header: [0.5]}), path)
    else:
        path.write_text(f"{header}\n0.5\n" if path.suffix == ".csv" else f'{{"{header}": 0.5}}')
    write_scores(model._scorer, [path], out, ["X"])
    names, (kept, score) = read(out)
    assert (names, kept) == (["X", "probability"], "0.5")
    assert np.float32(score) == model.predict({"x": [0.5]})[0]


def test_a_kept_id_never_changes_to_fit_the_type_of_an_earlier_file(model, tmp_path):
    first, later, out = (tmp_path / name for name in ("a.parquet", "b.csv", "s.parquet"))
    pq.write_table(pa.table({"id": [7], "x": [0.5]}), first)
    later.write_text("id,x\n8,0.5\n")
    write_scores(model._scorer, [first, later], out, ["id"])
    assert pq.read_table(out)["id"].to_pylist() == [7, 8]
    later.write_text("id,x\n007,0.5\n")
    with pytest.raises(DeepcrossError, match="'id' is int64 at first, and later string"):
        write_scores(model._scorer, [first, later], out, ["id"])
    write_scores(model._scorer, [later, first], out, ["id"])
    assert pq.read_table(out)["id"].to_pylist() == ["007", "7"]
