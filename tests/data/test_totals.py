import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.data.places.files import Lines
from deepcross.data.source import Source
from deepcross.settings import DataSettings

COUNTED = DataSettings(label="clicks", impressions="shown")
HEADER = "campaign,ad,shown,clicks"
A, B = ['A,a1,"1,400",9', "A,a2,600,1"], ["B,b1,50,2", "B,b2,30,0"]


def kept(data, form=COUNTED):
    source = Source(data, form, expect=[*filter(None, [form.label, form.impressions])])
    return [number for batch in source.batches(["clicks"]) for number in batch.numbers()]


def lines_kept(lines, folder, form=COUNTED):
    (folder / "report.csv").write_text("\n".join([HEADER, *lines]))
    return [lines[number - 2] for number in kept(folder / "report.csv", form)]


@pytest.mark.parametrize(
    "lines",
    [
        [*A, *B, "Total: Search,,900,3", 'Total: Account, --,"9,000",70', "Total: Display,,0,0"],
        [*A, *B, "x,Total : compte,9000,70"],
        [*A, *B, "Grand Total,x,2080,12"],
        [*A, *B, "合計,,2500,15"],
        [*A, *B, ",,2080,12"],
        [",,2100,12", *A, *B],
        [*A, "A Total,,2000,10", *B, "B Total,,80,2", "Grand Total,,2080,12"],
        [*A, "A,,2000,10", *B, "B,,80,2"],
        [",,2080,12", "A,All,2000,10", *A, "B,All,80,2", *B],
        ["A,NULL,2000,10", "B,NULL,80,2", *A, *B, "Total: Account,,9000,70"],
    ],
)
def test_totals_and_subtotals_are_left_out_with_a_warning(lines, tmp_path):
    with pytest.warns(DeepcrossWarning, match=f"total rows, .*: {len(lines) - 4}, from row"):
        assert lines_kept(lines, tmp_path) == [*A, *B]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "line",
    ["Total,t1,1500,3", "C,total gym,9000,70", "C,Total: Recall,5,0", "C,,9000,70", "C,,2080,11"],
)
def test_a_row_that_only_resembles_a_total_is_kept(line, tmp_path):
    assert lines_kept([*A, *B, line], tmp_path) == [*A, *B, line]


@pytest.mark.parametrize(
    "summary",
    [
        ["Total,,2085,13", "Average,,417,2.6"],
        ["Total,,2085,13", "Avg.,,417,2.6", "Max,,1400,9"],
        ["Total: Account,,9000,70", "Daily average,,300,2"],
        [",,2085,13", "Mittelwert,,417,2.6"],
    ],
)
def test_other_summary_rows_go_with_the_total_and_an_ad_of_such_a_name_stays(summary, tmp_path):
    ads = [*A, *B, "Max,m1,5,1"]
    with pytest.warns(DeepcrossWarning, match="total rows"):
        assert lines_kept([*ads, *summary], tmp_path) == ads


def test_an_average_above_the_total_does_not_hide_it(tmp_path):
    with pytest.warns(DeepcrossWarning, match="total rows, .*: 2, from row 6"):
        assert lines_kept([*A, *B, "Average,,520,3", "Total,,2080,12"], tmp_path) == [*A, *B]


COPYRIGHT = "©2024 Some Corporation. All rights reserved. "


@pytest.mark.parametrize("block", [1, 10_000])
@pytest.mark.parametrize(
    "footer",
    [
        ["", f'"{COPYRIGHT}"'],
        [",,,", f"{COPYRIGHT},,,"],
        ["", '"Made on May 3, 2024"', COPYRIGHT, ""],
    ],
)
def test_notes_below_a_report_are_no_rows(footer, block, tmp_path, monkeypatch):
    monkeypatch.setattr(Lines.blocks, "__defaults__", (block,))
    assert lines_kept([*A, "", *B, *footer], tmp_path) == [*A, *B]


@pytest.mark.parametrize("ending", [[COPYRIGHT], ["", COPYRIGHT, *B], ["", "B"], ["", "B b c,b1"]])
def test_any_other_short_row_is_refused(ending, tmp_path):
    with pytest.raises(DeepcrossError, match=f"row {4 + (not ending[0])}: . cells where"):
        lines_kept([*A, *ending], tmp_path)


def test_in_a_long_report_one_blank_name_marks_a_total_that_counts_deleted_ads(tmp_path):
    lines = [f"A,a{row},100,2" for row in range(60)]
    with pytest.warns(DeepcrossWarning, match="total rows"):
        assert lines_kept(["0,,6500,130", *lines], tmp_path) == lines


def test_a_log_of_single_impressions_loses_only_its_total(tmp_path):
    lines = [f"A,{'a' * (row % 2)},1,1" for row in range(9)]
    with pytest.warns(DeepcrossWarning, match="total rows"):
        assert lines_kept([*lines, ",,9,9"], tmp_path, DataSettings(label="clicks")) == lines


@pytest.mark.parametrize("above", [False, True])
def test_subtotals_are_found_across_batches(above):
    random = np.random.default_rng(0)
    ads = pd.DataFrame({"group": np.arange(3000) // 7, "ad": np.arange(3000)})
    ads = ads.assign(shown=random.integers(9, 999, 3000), clicks=random.integers(9, size=3000))
    groups = ads.groupby("group", as_index=False)[["shown", "clicks"]].sum()
    parts = [groups, ads] if above else [ads, groups]
    report = pd.concat(parts).sort_values("group", kind="stable")
    with pytest.warns(DeepcrossWarning, match="total rows"):
        assert kept(report) == (np.flatnonzero(report["ad"].notna()) + 1).tolist()


@pytest.mark.filterwarnings("error::deepcross.DeepcrossWarning")
@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(10, 300))
def test_ordinary_rows_with_blanks_are_all_kept(seed, rows):
    random = np.random.default_rng(seed)
    shown = random.geometric(0.01, rows)
    report = {name: random.choice(["", "All", "x", "Total"], rows) for name in "abc"}
    assert len(kept(report | {"shown": shown, "clicks": random.binomial(shown, 0.1)})) == rows
