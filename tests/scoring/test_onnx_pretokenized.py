import numpy as np
import pyarrow as pa
import pytest

import deepcross
from deepcross.features.pretokenized import padded
from deepcross.scoring import onnx
from deepcross.scoring.predict import predict

FEATURES = {
    "query": {"kind": "text"},
    "title": {"kind": "text"},
    "genres": {"kind": "tags", "separator": ","},
}


def test_rows_are_padded_to_the_longest():
    assert padded(pa.array([[7], [1, 2], [], [3]])[1:]).tolist() == [[1, 2], [-1, -1], [3, -1]]
    assert padded(pa.array([["z"], ["a", "b"], ["a"]])[1:]).tolist() == [["a", "b"], ["a", ""]]


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_pretokenized_cells_score_the_same(mixed_log, tmp_path, monkeypatch):
    config = {"data": {"unlisted": "ignore"}, "features": FEATURES, "model": {"matches": []}}
    model = deepcross.train(mixed_log[:300], label="click", model="logistic", config=config)
    model.export(tmp_path / "model.onnx")
    loaded, types = deepcross.load(tmp_path / "model.onnx"), set()
    odd = {"title": "7.0", "query": "NULL", "genres": " a ,, 1.0,x"}
    rows = [*mixed_log[:40], mixed_log[0] | odd, mixed_log[1] | dict.fromkeys(odd)]
    plain = predict(loaded._scorer, rows, {})
    assert plain.predictions.std() > 1e-3

    monkeypatch.setattr(onnx, "LONG", -1)
    monkeypatch.setattr(onnx, "padded", lambda lists: types.add(lists.type) or padded(lists))
    for data in (rows, pa.Table.from_pylist(rows)):
        pretokenized = predict(loaded._scorer, data, {})
        np.testing.assert_allclose(pretokenized.predictions, plain.predictions, atol=1e-6)
        np.testing.assert_allclose(pretokenized.anomalies, plain.anomalies, atol=1e-3)
    assert types == {pa.list_(pa.int64()), pa.list_(pa.string())}
    for some, context in ((rows, {"query": "red Shoes!", "genres": ["a", "b"]}), (rows[-1:], None)):
        expected = model.predict(some, context=context)
        assert loaded.predict(some, context=context) == pytest.approx(expected, abs=1e-6)
