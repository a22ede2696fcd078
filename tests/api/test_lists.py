"""`data.group`, from training to each way of scoring."""

import json

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.api.checks import for_training
from deepcross.cli import main
from deepcross.data.limits import MAX_LIST_ROWS
from deepcross.training.job import encode, surveyed
from deepcross.training.setup import opened

GROUP = {"data": {"group": "page"}, "model": {"hidden": [16]}, "training": {"epochs": 6}}
QUICK = GROUP | {"training": {"epochs": 2}}


def pages(count, seed=0, size=8):
    """Shoppers like the offer of middling price, whatever a page's level, and the top places."""
    random = np.random.default_rng(seed)
    offset, place = random.normal(size=(count, size)), np.arange(size) + 1
    appeal = -3 * np.abs(offset - offset.mean(1, keepdims=True)) - 0.2 * place
    clicked = (appeal + random.gumbel(size=appeal.shape)).argmax(1)
    page = np.arange(count).repeat(size)
    return pd.DataFrame(
        {
            "page": [f"p{seed}-{number}" for number in page],
            "ts": 1_700_000_000 + 6000 * (page + 1000 * seed) + np.tile(place, count) * 15,
            "site": np.array(["news", "mail", "shop"])[page % 3],
            "offer": [f"o{number}" for number in random.integers(30, size=len(page))],
            "price": np.exp(6 + random.uniform(-3, 3, (count, 1)) + 0.2 * offset).ravel().round(2),
            "slot": np.tile(place, count),
            "click": (clicked[:, None] == place - 1).ravel().astype(int),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lists")


@pytest.fixture(scope="module")
def model(folder):
    return deepcross.train(pages(1000), label="click", config=GROUP, out=folder / "model")


@pytest.fixture(scope="module")
def exported(model, folder):
    model.export(folder / "model.onnx")
    return deepcross.load(folder / "model.onnx")


@pytest.fixture(scope="module")
def alone():
    config = GROUP | {"data": {}, "features": {"page": {"kind": "ignore"}}}
    return deepcross.train(pages(1000), label="click", config=config)


@pytest.fixture(scope="module")
def test():
    return pages(300, seed=1)


def status(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def candidates(count, seed=2):
    rows = pages(1, seed, count)
    return rows[["offer", "price"]], {"site": "news", "ts": int(rows.ts[0])}


def test_list_features_order_what_rows_alone_cannot_and_stay_calibrated(model, alone, test):
    found = model.evaluate(test, baseline=alone)
    assert found["mrr"] > found["baseline"]["mrr"] + 0.08
    assert found["calibration_ratio"] == pytest.approx(1, abs=0.05)
    assert model.valid["mrr"] == pytest.approx(found["mrr"], abs=0.08)
    assert alone.evaluate(test, group="page", baseline=model)["worse"]
    summary = model.summary()
    assert "price" in summary["list_features"]
    assert "page" not in [column["name"] for column in summary["columns"]]


def test_a_score_depends_on_the_rows_list_but_not_on_its_order_or_other_lists(model, alone, test):
    scores = model.predict(test)
    mixed = test.sample(frac=1, random_state=0).sort_values("page", kind="stable")
    assert model.predict(mixed) == pytest.approx(scores[mixed.index], abs=1e-6)
    assert model.predict(test[8:16].to_dict("records")) == pytest.approx(scores[8:16], abs=1e-6)
    shared = {"page": "any"}
    one = model.predict(test[8:16].drop(columns="page"), context=shared)
    assert one == pytest.approx(scores[8:16], abs=1e-6)
    assert np.abs(model.predict(test[8:11]) - scores[8:11]).max() > 0.01
    assert alone.predict(test[8:11]) == pytest.approx(alone.predict(test)[8:11], abs=1e-6)


def test_lists_stay_whole_across_files(model, test, tmp_path):
    test[:13].to_csv(tmp_path / "a.csv", index=False)
    test[13:].to_csv(tmp_path / "b.csv", index=False)
    scores = model.predict([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert scores == pytest.approx(model.predict(test), abs=1e-6)


@pytest.mark.parametrize("count", [1, 8, 3000])
def test_rank_takes_the_candidates_as_one_list_at_the_top_position(model, exported, count):
    rows, context = candidates(count)
    expected = model.predict(rows.assign(page="one", slot=1, **context))
    for scorer, given in ((model, rows), (model, rows.assign(slot=5, page=1)), (exported, rows)):
        order, scores = scorer.rank(given, context=context, top=count)
        assert scores == pytest.approx(expected[order], abs=1e-5)


def test_scores_of_500_candidates_lie_where_those_of_a_trained_list_do(model, test):
    rows, context = candidates(500)
    order, scores = model.rank(rows, context=context, top=500)
    usual = model.predict(test.assign(slot=1))
    assert scores.mean() == pytest.approx(usual.mean(), rel=0.25)
    assert scores.max() < usual.max() * 1.1
    offsets = np.abs(np.log(rows.price) - np.log(rows.price).mean()).to_numpy()
    assert offsets[order[:50]].mean() < offsets.mean() / 2


def test_the_rank_command_ranks_each_context_by_itself(model, folder, tmp_path):
    rows, context = candidates(20)
    contexts = pd.DataFrame([context, context | {"site": "shop"}])
    for name, table in (("contexts", contexts), ("offers", rows)):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = tmp_path / "contexts.csv", "--candidates", tmp_path / "offers.csv"
    out = tmp_path / "out.csv"
    assert status("rank", folder / "model", *files, "--keep=offer", "--out", out) == 0
    expected = [model.rank(rows, context=each)[1] for each in contexts.to_dict("records")]
    assert pd.read_csv(out).score.tolist() == pytest.approx(np.concatenate(expected), abs=1e-6)


def test_predict_uses_the_logged_position_and_a_listed_one_is_an_ordinary_column(model, test):
    assert model.config["features"]["slot"]["rank_as"] == "1"
    assert (
        model.predict(test.assign(slot=1)).mean() > 1.5 * model.predict(test.assign(slot=8)).mean()
    )
    config = QUICK | {"features": {"slot": {"kind": "numeric"}}}
    listed = deepcross.train(test, label="click", config=config)
    rows, context = candidates(8)
    with pytest.raises(DeepcrossError, match="no column 'slot'"):
        listed.rank(rows, context=context)


@pytest.mark.parametrize(
    ("numbers", "top"),
    [
        (lambda rows: rows.slot - 1, "0"),
        (lambda rows: 9 - rows.slot, "1"),
        (lambda rows: rows.slot + 8 * (rows.site == "mail"), "1"),
        (lambda rows: rows.slot // 3, None),
        (lambda rows: rows.index, None),
        (lambda rows: rows.slot**2, None),
    ],
)
def test_only_a_column_that_numbers_each_list_is_the_position(test, tmp_path, numbers, top):
    rows = test.assign(slot=numbers(test))
    seen = deepcross.inspect(rows, label="click", config=GROUP, out=tmp_path / "found.yaml")
    assert ("Taking 'slot' for the position" in str(seen["notes"])) == bool(top)
    found = deepcross.settings.read_yaml((tmp_path / "found.yaml").read_bytes(), "found")
    assert found["features"]["slot"].get("rank_as") == top


def test_the_onnx_file_tells_lists_apart_by_value(model, exported, folder, test):
    import onnxruntime

    expected = model.predict(test)
    assert exported.predict(test) == pytest.approx(expected, abs=1e-5)
    mixed = test.sample(frac=1, random_state=0)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    kinds = {"tensor(string)": object, "tensor(double)": np.float64}
    feed = {i.name: mixed[i.name].to_numpy(kinds[i.type]) for i in session.get_inputs()}
    assert session.run(["probability"], feed)[0] == pytest.approx(expected[mixed.index], abs=1e-5)


@pytest.mark.parametrize("name", ["deepfm", "mlp"])
def test_other_networks_score_lists_with_a_joined_table_as_they_validated(test, name):
    offers = pd.DataFrame({"offer": test.offer.unique()}).assign(stars=lambda t: t.index / 7)
    config = QUICK | {"data": {"group": "page", "join": {"offer": offers}, "notice_time": False}}
    train = pages(600)
    trained = deepcross.train(train, valid=test, label="click", model=name, config=config)
    assert trained.summary()["list_features"]
    found = trained.evaluate(test)
    for key in ("log_loss", "ndcg", "mrr"):
        assert found[key] == pytest.approx(trained.valid[key], abs=1e-4)


@pytest.mark.parametrize("data", [{"time": "ts"}, {}, {"notice_time": False}])
def test_the_split_and_the_folds_cut_no_list(test, data):
    config = for_training(None, {"data": {"group": "page"} | data}, "click", None)
    with opened(test, None, config, False) as job:
        log = encode(job, surveyed(job))
        for shards in (log.train, log.valid):
            (rows,) = shards
            assert (np.diff(rows.starts, append=len(rows)) == 8).all()
            assert not np.ptp(rows.metadata["fold"].reshape(-1, 8), axis=1).any()
        assert log.valid.rows == pytest.approx(240, abs=8)


def test_scattered_and_overlong_lists_are_refused(model, test):
    scattered = pd.concat([test[1:], test[:1]])
    for call in (
        lambda: deepcross.train(scattered, label="click", config=GROUP),
        lambda: model.predict(scattered),
        lambda: model.predict(test.iloc[[0, 8, 1]].to_dict("records")),
    ):
        with pytest.raises(DeepcrossError, match="'p1-0' has come before in 'page'"):
            call()
    rows, context = candidates(MAX_LIST_ROWS + 1)
    with pytest.raises(DeepcrossError, match="at most 10,000 rows"):
        model.rank(rows, context=context)


def test_lists_of_one_row_get_a_warning(test):
    with pytest.warns(deepcross.DeepcrossWarning, match="has a 'page' of its own"):
        deepcross.inspect(test[:200].assign(page=range(200)), label="click", config=GROUP)


def test_explanations_take_in_the_list(model, test):
    assert [each["name"] for each in model.explain(test)["features"][:2]] == ["price", "slot"]
    rows = test[:13]
    found = model.explain(rows, each=True)["rows"]
    logits = [row["base"] + sum(row["contributions"].values()) for row in found]
    assert 1 / (1 + np.exp(-np.array(logits))) == pytest.approx(model.predict(rows), abs=1e-5)


def test_the_report_shows_the_lists_metrics_beside_a_random_order(model, test, tmp_path):
    shown = model.report(test, tmp_path / "report.html")["evaluate"]
    page = (tmp_path / "report.html").read_text()
    assert shown["mrr"] == model.evaluate(test)["mrr"]
    assert f">{shown['mrr']:.3f}<" in page
    assert f"A random order gets {np.mean(1 / np.arange(1, 9)):.3f}" in page


def test_small_whole_labels_are_grades_and_the_gate_judges_their_order(test, tmp_path, capsys):
    rows = test.assign(grade=test.click * (1 + (test.slot < 3))).drop(columns="click")
    graded = deepcross.train(rows, label="grade", config=QUICK, out=tmp_path / "model")
    assert graded.config["data"]["outcomes"]["grade"]["kind"] == "amount"
    assert graded.predict(rows).mean() == pytest.approx(rows.grade.mean(), rel=0.15)
    assert "ndcg" in graded.update(rows.assign(price=rows.price + 1)[-400:]).valid
    # A perfect order, on a scale whose RMSE is far worse than the model's.
    rows.assign(best=rows.grade * 100).to_csv(tmp_path / "rows.csv", index=False)
    command = ["evaluate", tmp_path / "model", tmp_path / "rows.csv", "--baseline-column=best"]
    assert status(*command, "--top=3", "--fail-if-worse", "--json") == 3
    out, err = capsys.readouterr()
    assert json.loads(out)["baseline"]["ndcg"] == 1
    assert "NDCG at 3 of 'grade'" in err
    with pytest.raises(DeepcrossError, match="a label has two values"):
        deepcross.train(rows, label="grade")


def test_an_update_keeps_the_lists_and_resumes(model, test, tmp_path):
    def stop(metrics):
        if metrics["epoch"] == 2:
            raise KeyboardInterrupt

    given = {"config": {"training": {"epochs": 3}}, "out": tmp_path / "newer"}
    unbroken = model.update(test, **given)
    assert unbroken.summary()["list_features"] == model.summary()["list_features"]
    with pytest.raises(KeyboardInterrupt):
        model.update(test, callbacks=[stop], **given)
    seen = []
    assert (
        model.update(test, resume=True, callbacks=[seen.append], **given).model_id
        == unbroken.model_id
    )
    assert [metrics["epoch"] for metrics in seen] == [2, 3]


def test_backtest_compare_and_tune_measure_whole_lists(test):
    result = deepcross.backtest(test, label="click", every="5d", config=QUICK)
    assert all(period["rows"] % 8 == 0 for period in result["periods"])
    assert result["updated"]["ndcg"] > 0
    models = deepcross.compare(test, label="click", models="mlp,dcn", config=QUICK)["models"]
    assert all(0 < each["mrr"] <= each["ndcg"] for each in models)
    assert "mrr" in deepcross.tune(test, label="click", minutes=1e-6, config=QUICK).valid


def sessions(seconds):
    """Clicks are chance, so whatever predicts them is a leak. `so_far` counts the earlier ones."""
    random, place = np.random.default_rng(0), np.tile(np.arange(4), 1500)
    rows = pd.DataFrame({"page": np.arange(6000) // 4, "click": random.integers(2, size=6000)})
    rows["ts"] = 1_700_000_000 + 20_000 * rows.page + seconds * place
    rows["user"], rows["ad"] = [f"u{n % 50}" for n in rows.page], random.choice(list("abc"), 6000)
    return rows.assign(so_far=rows.groupby("page").click.cumsum() - rows.click + 0.5)


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_a_running_total_in_a_session_gets_no_list_features_unless_asked(capsys):
    def auc(**model):
        config = GROUP | {"model": model, "features": {"so_far": {"kind": "numeric"}}}
        return deepcross.train(sessions(600), label="click", config=config, progress=True).valid[
            "auc"
        ]

    assert auc() < 0.56
    assert "Some lists last 30m" in capsys.readouterr().err
    assert auc(list_features=4) > 0.65


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_event_features_of_rows_at_different_times_get_no_list_features(monkeypatch):
    def auc():
        rows = sessions(10).drop(columns="so_far")
        feature = {"stat": "count", "by": ["user"], "half_life": "10m"}
        clicks = {"data": rows[rows.click == 1][["ts", "user"]], "features": [feature]}
        config = GROUP | {"data": {"group": "page", "time": "ts", "events": {"clicks": clicks}}}
        return deepcross.train(rows, label="click", config=config).valid["auc"]

    assert auc() < 0.56
    monkeypatch.setattr("deepcross.training.job.list_seconds", lambda log, time: 0)
    assert auc() > 0.65
