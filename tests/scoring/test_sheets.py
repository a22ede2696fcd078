import csv
import warnings

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.scoring.writers import write_tables

RESULTS = pa.schema([("rank", pa.int32()), ("score", pa.float32())])


def write(path, *parts, name="note"):
    tables = (
        pa.table([part, [1] * len(part), pa.array([0.1] * len(part), pa.float32())], names)
        for names in [[name, *RESULTS.names]]
        for part in parts
    )
    return write_tables(tables, [name], RESULTS, path, [])


def first_column(path):
    with path.open(newline="") as file:
        return [
            row[0] for row in csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
        ]


FORMULAS = [
    *("=1+1", "+A1", "-A1", "-2+3", "@SUM(1)", "\t=1", "\r=1", " =1", '=A("b,c")'),
    *("-SUM(A1:A9)", "-1\n+A1", "\uff1d1+1"),
]


@pytest.mark.parametrize("name", ["s.csv", "s.tsv"])
def test_a_formula_is_written_as_text_with_one_warning(tmp_path, name):
    with pytest.warns(DeepcrossWarning, match=r"'note' has '=1\+1'.* formula.*\.parquet") as told:
        write(tmp_path / name, ["plain"], [None, *FORMULAS], ["=2"])
    assert len(told) == 1
    escaped = [f"'{value}" for value in FORMULAS]
    assert first_column(tmp_path / name) == ["note", "plain", "", *escaped, "'=2"]


def test_standard_output_and_a_header_stay_text_too(capfd):
    with pytest.warns(DeepcrossWarning, match="'=x'"):
        write(None, ["=a"], name="=x")
    assert capfd.readouterr().out == "'=x,rank,score\n'=a,1,0.1\n"


def test_ids_and_numbers_are_unchanged_and_parquet_is_exact(tmp_path):
    numbers = ["-5", "+1.5", "-1e-3", "-,5", "-1,234.5", "-5%", "-$3", "-inf", "+15550143"]
    texts = ["-", "a=b", "me@x", "007", "u-17", "-Xy3_k9-Qw0", "'quoted"]
    with warnings.catch_warnings(action="error"):
        write(tmp_path / "s.csv", numbers, texts, [-1], [-2.5e-9])
        write(tmp_path / "s.parquet", FORMULAS)
    assert first_column(tmp_path / "s.csv") == ["note", *numbers, *texts, "-1", "-2.5e-9"]
    assert pq.read_table(tmp_path / "s.parquet")["note"].to_pylist() == FORMULAS


def test_a_workbook_holds_kept_values_as_text_and_results_as_numbers(tmp_path):
    notes = ["=1+1", "{=A1}", "007", "1e5", " a\nb ", "<r>&</r>", "#N/A", "http://localhost", "😀"]
    assert write(tmp_path / "s.xlsx", notes, [2**63 - 1, None], name="=x") == len(notes) + 2
    header, *rows = openpyxl.load_workbook(tmp_path / "s.xlsx").active.rows
    assert [cell.value for cell in header] == ["=x", "rank", "score"]
    assert [row[0].value for row in rows] == [*notes, "9223372036854775807", None]
    assert {row[0].data_type for row in [header, *rows[:-1]]} == {"s"}
    assert {(row[1].value, row[2].value) for row in rows} == {(1, 0.1)}
    assert list(tmp_path.iterdir()) == [tmp_path / "s.xlsx"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("notes", "message"),
    [(["a"] * 4, "holds 3 rows"), (["a" * 32_768], "32,767 char"), (["😀" * 16_384], "32,767")],
)
def test_what_a_sheet_cannot_hold_is_refused_and_never_cut(tmp_path, monkeypatch, notes, message):
    monkeypatch.setattr("deepcross.scoring.sheets.MAX_ROWS", 4)
    with pytest.raises(DeepcrossError, match=message):
        write(tmp_path / "s.xlsx", notes)
    assert not list(tmp_path.iterdir())
    assert write(tmp_path / "s.xlsx", ["a" * 32_767] * 3) == 3
