import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning

AMOUNT, COUNTED = {"outcomes": {"y": {"kind": "amount"}}}, {"impressions": "shown"}


def log(bad, **cells):
    """600 rows, of which the last `bad` have these cells."""
    rows = pd.DataFrame({"ad": list("abc") * 200, "y": [0.0, 1.0] * 300, "shown": 10.0})
    for name, value in cells.items():
        rows.loc[600 - bad :, name] = value
    return rows


def train(rows, **data):
    config = {"data": data, "model": {"name": "logistic"}, "training": {"epochs": 1}}
    return deepcross.train(rows, label="y", config=config)


@pytest.mark.parametrize("bad_rows", ["error", "skip"])
@pytest.mark.parametrize(
    ("rows", "data", "cause"),
    [
        (log(200, y=-1), AMOUNT, r"refunds.*\n.* 33.3% of the rows"),
        (log(3, y=-100), AMOUNT, "of the total 'y'"),
        (log(100, y=2), {}, "kind=amount"),
        (log(200, y=np.nan), COUNTED, r"y\.blank=zero"),
        (log(5, shown=1000.5), COUNTED, "of the total 'shown'"),
        (log(10, y=11), COUNTED, "cannot exceed"),
    ],
)
def test_skipping_that_would_bias_is_neither_advised_nor_allowed(rows, data, cause, bad_rows):
    with pytest.raises(DeepcrossError, match=cause) as refusal:
        train(rows, bad_rows=bad_rows, **data)
    assert "skip" not in str(refusal.value)


@pytest.mark.parametrize(("cell", "data"), [(-1, AMOUNT), (2, {}), (np.nan, COUNTED)])
def test_a_few_faulty_rows_may_be_skipped_as_advised(cell, data):
    with pytest.raises(DeepcrossError, match=r"--set data\.bad_rows=skip"):
        train(log(6, y=cell), **data)
    with pytest.warns(DeepcrossWarning, match=r"bad_rows\): 6\."):
        train(log(6, y=cell), bad_rows="skip", **data)


@pytest.mark.parametrize("bad_rows", ["error", "skip"])
def test_malformed_rows_count_too(tmp_path, bad_rows):
    (tmp_path / "log.csv").write_text("ad,y\n" + "a,0\nb,1\n" * 200 + "c,d,1\n" * 50)
    with pytest.raises(DeepcrossError, match=r"(?s)cells.*50 invalid rows hold 11.1%") as refusal:
        train(tmp_path / "log.csv", bad_rows=bad_rows)
    assert "=skip" not in str(refusal.value)
