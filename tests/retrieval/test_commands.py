import html
import io
import json

import pandas as pd
import pytest

from deepcross.cli import main

pytestmark = pytest.mark.xdist_group("recommender")
TABLES = "--events log=log.csv --join item=items.csv"


@pytest.fixture
def run(trained, shop, monkeypatch, capfd):
    monkeypatch.chdir(shop)

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        out, err = capfd.readouterr()
        assert ended.value.code == status, err
        return err if status == 2 else out

    return run


def test_recommend_and_similar_write_what_python_gives(run, trained, tmp_path):
    contexts = pd.DataFrame({"slot": ["a", "b"], "user": ["u1", "new"]})
    contexts.to_csv(tmp_path / "users.csv", index=False)
    out = run(f"recommend model {tmp_path}/users.csv {TABLES} --top 3 --keep slot --repeats")
    expected = trained.recommend(contexts, top=3, keep=["slot"], repeats=True).to_pandas()
    assert list(expected) == ["user", "slot", "item", "rank", "score"]
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected, check_dtype=False)
    run(f"similar model --top 2 --out {tmp_path}/similar.parquet")
    assert pd.read_parquet(tmp_path / "similar.parquet").equals(trained.similar(top=2).to_pandas())
    assert "because of i" in run(f"explain model {tmp_path}/users.csv {TABLES} --each")
    assert "input" in run(f"recommend model test.csv {TABLES} --out log.csv", 2)
    assert "cannot predict rows" in run("predict model test.csv", 2)


def test_the_gate_fails_a_model_that_the_trending_items_beat(run, tmp_path):
    assert "better" in run(f"evaluate model test.csv {TABLES} --fail-if-worse")
    same = json.loads(run(f"evaluate model test.csv {TABLES} --baseline model --json --top 5"))
    assert (same["top"], same["baseline"]["ndcg"], same["worse"]) == (5, same["ndcg"], False)
    log = pd.read_csv("log.csv")
    favourite = log["item"].value_counts().index[0]
    users = log.query("item != @favourite")["user"].unique()
    rows = pd.DataFrame({"time": "2024-01-01 00:00:00", "user": users, "item": favourite})
    rows.to_csv(tmp_path / "rush.csv", index=False)
    assert "worse" in run(f"evaluate model {tmp_path}/rush.csv {TABLES} --fail-if-worse", 3)


def test_the_report_shows_the_metrics_beside_the_simple_lists(run, tmp_path):
    result = json.loads(run(f"report model test.csv {TABLES} --out {tmp_path}/r.html --json"))
    page, metrics = (tmp_path / "r.html").read_text(), result["evaluate"]
    for each in (metrics, metrics["popular"], metrics["trending"]):
        assert f"NDCG {each['ndcg']:.4f}" in page
    assert "95% interval {:.1%} to {:.1%}".format(*metrics["intervals"]["recall"]) in page
    assert "probabilit" not in page
    assert "NDCG at 10" in run("summary model")


def test_the_report_quotes_no_cell_in_a_warning(loaded, shop, tmp_path):
    model = loaded()
    model._scorer.manifest.warnings.append("Column 'colour' holds 'Ann Lee'.")
    model.report(shop / "test.csv", tmp_path / "r.html")
    assert "Column 'colour' holds (hidden)." in html.unescape((tmp_path / "r.html").read_text())
