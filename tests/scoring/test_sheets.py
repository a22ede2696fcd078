import csv
import warnings

import openpyxl
import pyarrow as pa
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


@pytest.mark.parametrize("value", ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", '=A("b,c")'])
def test_a_formula_is_written_exactly_with_one_warning(tmp_path, value):
    with pytest.warns(DeepcrossWarning, match=r"'note' holds .* formula.*\.xlsx") as told:
        write(tmp_path / "s.csv", ["plain"], [None, value], [value])
    assert len(told) == 1
    with (tmp_path / "s.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["note", "plain", "", value, value]


def test_standard_output_and_a_header_are_warned_of_too(capfd):
    with pytest.warns(DeepcrossWarning, match="is named '=x'"):
        write(None, ["a"], name="=x")
    assert capfd.readouterr().out == "=x,rank,score\na,1,0.1\n"


def test_signed_numbers_and_other_formats_get_no_warning(tmp_path):
    with warnings.catch_warnings(action="error"):
        write(tmp_path / "s.csv", ["-5", "+1.5", "-1e-3", "-,5", "-", "a=b", "me@x"], [-1])
        write(tmp_path / "s.parquet", ["=1+1"])
        write(tmp_path / "s.xlsx", ["=1+1"])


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
