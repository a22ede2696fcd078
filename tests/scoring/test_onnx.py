"""`deepcross.load` of an exported file behaves as the model that it came from."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main
from deepcross.features.kinds.base import Column
from deepcross.features.kinds.numeric import Numeric
from deepcross.scoring import onnx as runner
from deepcross.scoring.plan import Plan, used_context
from deepcross.scoring.predict import predict
from deepcross.settings.recipe import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


@pytest.fixture(scope="module")
def loaded(mixed_onnx):
    return deepcross.load(mixed_onnx)


def outcome(model, rows, context=None):
    """The probabilities with the counts of anomalous values, or else the message."""
    try:
        probabilities, anomalies = predict(
            model._scorer, rows, used_context(model._scorer, context or {})
        )
    except DeepcrossError as error:
        return str(error)
    return [*probabilities.ravel().tolist(), *(anomalies / len(rows)).ravel()]


odd_cells = st.sampled_from(
    [
        *(None, "", " ", "nan", "NA", "free", "7", " 7.0", "007", "-3", "1e-07", "1,234", "1.5"),
        *(
            "7|0",
            "a, b",
            "[7, 0]",
            "['a', 'b']",
            "Nan!",
            "İzmir Café",
            "2024-10-06 02:15",
            "\ud800",
        ),
        *(0, 7, 7.0, -0.0, 1e-7, 10**17, 10**30, np.nan, np.inf, True, np.int64(7), b"7", {"a": 1}),
        *(1_700_000_000, 1_700_000_000_000, "1700000000.5", "9999-01-01", "0001-01-02"),
        *(1.7e15, "2024-10-06 02:15:00", "2024-02-30T00:00:00Z", "2024-03-05T14:00:00+25:00"),
        *([], [None], [7, 0], ["a", "ç"], ["7|0"], ["a, b"], ["a,", " b"], (7, 0), [[7]]),
        *([0.5, 1, 2], [0.5, None, 2], [np.nan] * 3, [1e300, 0, 0], np.ones(3), "0.5 1 2"),
    ]
)


@settings(max_examples=60)
@given(st.data())
def test_any_cell_gives_the_same_score_or_the_same_message(loaded, mixed_model, mixed_log, data):
    changes = st.dictionaries(st.sampled_from([*mixed_log[0]]), odd_cells, max_size=2)
    rows = [row | data.draw(changes) for row in mixed_log[: data.draw(st.integers(1, 2))]]
    context = data.draw(st.none() | changes)
    expected = outcome(mixed_model, rows, context)
    assert outcome(loaded, rows, context) == pytest.approx(expected, abs=1e-5)


def test_ordinary_dicts_do_not_go_through_arrow(loaded, mixed_model, mixed_log, monkeypatch):
    times = [
        1_700_000_000,
        1_700_003_600_500,
        "2024-03-05T14:59:59.9Z",
        "2024-03-05 14:00:00-03:30",
    ]
    rows = [
        {"ad": ad, "ts": ts, "price": "3.5e+01", "history": [7, "0", True]}
        for ad, ts in zip((7, -3.0, "é", None), times, strict=True)
    ]
    context = {name: cell for name, cell in mixed_log[0].items() if name not in rows[0]}
    context |= {"devices": "d1|d2", "position": 3}
    expected = mixed_model.predict(rows, context=context)
    monkeypatch.delattr(Column, "parse")
    monkeypatch.delattr(Numeric, "parse")
    monkeypatch.delattr(Plan, "open")
    assert loaded.predict(rows, context=context) == pytest.approx(expected, abs=1e-5)


def test_an_absent_column_is_named(loaded, mixed_log):
    with pytest.raises(DeepcrossError, match="'price'"):
        loaded.predict([{name: cell for name, cell in mixed_log[0].items() if name != "price"}])


def test_no_rows_give_no_probabilities(loaded):
    assert loaded.predict([]).shape == (0,)


def test_many_rows_keep_their_order_over_threads_and_long_cells(
    loaded, mixed_model, mixed_log, monkeypatch
):
    table = pa.Table.from_pylist([*mixed_log, mixed_log[0] | {"query": "red " * 2000}])
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    assert loaded.predict(table) == pytest.approx(mixed_model.predict(table), abs=1e-5)


def test_evaluate_uses_the_logged_position(loaded, mixed_model, mixed_log):
    found = loaded.evaluate(mixed_log[:300], baseline=mixed_model)
    assert found["log_loss"] == pytest.approx(found["baseline"]["log_loss"], abs=1e-6)
    first = loaded.evaluate([row | {"position": 1} for row in mixed_log[:300]])
    assert abs(first["log_loss"] - found["log_loss"]) > 1e-5


def test_threads_share_it(loaded, mixed_log):
    requests = [mixed_log[start : start + 1 + start % 5] for start in range(32)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(loaded.predict, requests))
    assert all(map(np.array_equal, together, map(loaded.predict, requests)))


def test_a_worker_process_needs_only_its_pickle(mixed_onnx, mixed_log, tmp_path):
    (copy := tmp_path / "model.onnx").write_bytes(mixed_onnx.read_bytes())
    model = deepcross.load(copy, config={"data": {"label": "clicked"}})
    copy.unlink()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = pool.submit(model.predict, mixed_log[:5]).result()
    assert np.array_equal(found, model.predict(mixed_log[:5]))
    assert pickle.loads(pickle.dumps(model)).evaluate([mixed_log[0] | {"clicked": 1}])["positives"]


def test_the_predict_command_takes_it(mixed_model, mixed_onnx, mixed_log, tmp_path, capsys):
    rows = pa.Table.from_pylist(mixed_log[:9]).drop_columns(["click", "position"])
    pyarrow.parquet.write_table(rows, tmp_path / "rows.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(mixed_onnx), str(tmp_path / "rows.parquet")])
    _, *printed = capsys.readouterr().out.split()
    assert list(map(float, printed)) == pytest.approx(mixed_model.predict(rows), abs=1e-5)


def test_what_needs_the_folder_says_so(loaded, tmp_path):
    for attempt in (loaded.save, loaded.export, loaded.update, loaded.explain):
        with pytest.raises(DeepcrossError, match="Load the folder"):
            attempt(tmp_path / "out")


def test_a_file_that_is_no_whole_export_gets_one_message(mixed_onnx, tmp_path):
    path, whole = tmp_path / "model.onnx", mixed_onnx.read_bytes()
    with pytest.raises(DeepcrossError, match="Cannot read the model"):
        deepcross.load(path)
    foreign = onnx.ModelProto(ir_version=10).SerializeToString()
    for content in (b"", b"click,ad\n1,7\n", foreign, whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(content)
        with pytest.raises(DeepcrossError, match=r"not a whole ONNX file|is damaged"):
            deepcross.load(path)


@pytest.mark.parametrize(("ahead", "message"), [(0, "is damaged"), (1, "Upgrade deepcross")])
def test_an_unknown_operator_is_damage_unless_the_format_is_newer(
    mixed_onnx, tmp_path, ahead, message
):
    model = onnx.load(mixed_onnx)
    model.graph.node[-1].op_type = "NotInventedYet"
    (entry,) = (entry for entry in model.metadata_props if entry.key == runner.MANIFEST)
    entry.value = entry.value.replace(f'"format":{FORMAT}', f'"format":{FORMAT + ahead}', 1)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(DeepcrossError, match=message):
        deepcross.load(tmp_path / "model.onnx")
