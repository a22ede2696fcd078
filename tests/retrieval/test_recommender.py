import pickle

import numpy as np
import pandas as pd
import pytest
import yaml

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.retrieval.recommender import check_tables

pytestmark = pytest.mark.xdist_group("recommender")
QUICK = {"model": {"hidden": [16]}, "training": {"epochs": 2, "learning_rate": 0.02}}
USERS = {"user": [f"u{n}" for n in range(20)]}


def shelves(items):
    return np.array([int(item.removeprefix("i")) // 20 for item in items])


def items_for(model, user, **options):
    return model.recommend([{"user": user}], **options)["item"].to_pylist()


def test_users_get_new_items_of_their_own_shelf(trained, shop):
    found, log = trained.recommend(USERS).to_pandas(), pd.read_csv(shop / "log.csv")
    assert list(found) == ["user", "item", "rank", "score"]
    assert found["rank"].tolist() == [*range(1, 11)] * 20
    assert found["user"].tolist() == np.repeat(USERS["user"], 10).tolist()
    assert (found.groupby("user")["score"].diff().dropna() <= 0).all()
    assert np.mean(shelves(found["item"]) == np.arange(20).repeat(10) % 10) > 0.8
    assert found.merge(log, on=["user", "item"]).empty
    assert not trained.recommend(USERS, repeats=True, top=200).to_pandas().merge(log).empty


def test_a_saved_or_pickled_model_gives_the_same_lists(trained, loaded, shop):
    assert loaded().recommend(USERS).equals(trained.recommend(USERS))
    assert pickle.loads(pickle.dumps(trained)).recommend(USERS).equals(trained.recommend(USERS))
    files = [file for file in (shop / "model").rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".parquet", ".safetensors", ".txt", ".yaml"}
    assert yaml.safe_load((shop / "model" / "settings.yaml").read_text())["data"]["user"] == "user"


def test_later_events_and_the_order_of_files_change_no_list(loaded, shop):
    log, test = (pd.read_csv(shop / name) for name in ("log.csv", "test.csv"))
    contexts = log[["user", "time"]][1000::40]
    for context in contexts[:3].to_dict("records"):
        earlier = loaded(log[log["time"] < context["time"]]).recommend([{"user": context["user"]}])
        assert earlier.equals(loaded().recommend([context]))
    shuffled = pd.concat([test, log, log[:50]]).sample(frac=1, random_state=0)
    assert loaded(shuffled).recommend(contexts).equals(loaded().recommend(contexts))


def test_a_new_user_gets_what_is_trending_until_their_first_event(loaded, shop):
    log = pd.read_csv(shop / "log.csv")
    rush = pd.DataFrame({"time": log["time"].max(), "user": range(40), "item": "i199"}).astype(str)
    assert items_for(loaded(pd.concat([log, rush])), "new")[0] == "i199"
    first = pd.DataFrame([{"time": log["time"].max(), "user": "new", "item": "i61"}])
    assert np.mean(shelves(items_for(loaded(pd.concat([log, first])), "new")) == 3) > 0.6


def test_the_item_table_is_the_catalogue(trained, loaded, shop):
    gone, items = items_for(trained, "u3")[:3], pd.read_csv(shop / "items.csv")
    new = pd.DataFrame([{"item": "i1000", "tags": "shelf3|brand1", "colour": "red"}])
    model = loaded(items=pd.concat([items[~items["item"].isin(gone)], new]))
    (reason,) = model.explain([{"user": "u3", "item": "i1000"}], each=True)["rows"]
    assert shelves([reason["because"]]) == 3
    of_its_shelf = {"user": [f"u{n}" for n in range(3, 300, 10)]}
    assert model.recommend(of_its_shelf, top=25)["item"].to_pylist().count("i1000") > 15
    assert len(everything := items_for(model, "u3", top=1000, repeats=True)) == 198
    assert not {*gone} & {*everything, *model.similar()["similar"].to_pylist()}
    assert (shelves(model.similar(["i1000"], top=3)["similar"].to_pylist()) == 3).all()


def test_a_score_depends_on_neither_a_filter_nor_the_other_users(trained):
    def scores(contexts, **options):
        rows = trained.recommend(contexts, **options).to_pylist()
        return {row["item"]: row["score"] for row in rows if row["user"] == "u3"}

    together = scores(USERS)
    alone = scores(
        {"user": ["u3"]}, exclude=[f"i{n}" for n in range(200) if f"i{n}" not in together]
    )
    assert alone == pytest.approx(together, abs=1e-5)


def test_filters_leave_the_list_full(trained):
    first = items_for(trained, "u3")
    assert not {*first} & {*(rest := items_for(trained, "u3", exclude=first))}
    assert len(rest) == 10
    found = items_for(trained, "u3", where={"colour": ["red"], "tags": ["shelf7", "shelf8"]})
    assert sorted(found) == [f"i{n}" for n in range(140, 180, 4)]
    assert items_for(trained, "u3", where={"colour": "pink"}) == []


def test_similar_items_need_no_events_and_no_table(trained, shop):
    found = deepcross.load(shop / "model").similar(top=5)
    assert found.equals(trained.similar(top=5))
    found = found.to_pandas()
    assert list(found) == ["item", "similar", "rank", "score"]
    assert len(found) == 1000
    assert (found["item"] != found["similar"]).all()
    assert np.mean(shelves(found["item"]) == shelves(found["similar"])) > 0.9


def test_the_metrics_are_those_of_the_recommended_lists(trained, shop):
    test = pd.read_csv(shop / "test.csv")
    result, wanted = trained.evaluate(test, top=5), test.groupby("user")["item"].agg(set)
    lists = trained.recommend({"user": list(wanted.index)}, top=5).to_pandas()
    recalls, ndcgs, gains = [], [], 1 / np.log2(np.arange(2, 7))
    for user, own in lists.groupby("user"):
        hits = own["item"].isin(wanted[user]).to_numpy()
        recalls.append(hits.sum() / len(wanted[user]))
        ndcgs.append(hits @ gains / gains[: len(wanted[user])].sum())
    assert (result["recall"], result["ndcg"]) == pytest.approx((np.mean(recalls), np.mean(ndcgs)))
    assert result["coverage"] == lists["item"].nunique() / 200
    assert result["recall"] <= result["retrieved"] <= 1
    for metrics in (result, trained.valid):
        assert metrics["ndcg"] > 2 * max(metrics["popular"]["ndcg"], metrics["trending"]["ndcg"])
        assert not metrics["worse"]
    assert "auc" not in {*trained.valid, *trained.history[0]}
    with pytest.warns(DeepcrossWarning, match="may flatter it"):
        trained.evaluate(pd.read_csv(shop / "log.csv")[-20:])


def test_each_item_is_explained_by_an_earlier_one(trained, shop):
    rows = trained.explain([{"user": "u3"}, {"user": "new"}], each=True)["rows"]
    own = set(pd.read_csv(shop / "log.csv").query("user == 'u3'")["item"])
    assert [row["item"] for row in rows[:10]] == items_for(trained, "u3")
    for row in rows[:10]:
        assert row["because"] in own
        assert row["base"] + sum(row["contributions"].values()) == pytest.approx(
            row["score"], abs=1e-3
        )
    assert [row["because"] for row in rows[10:]] == [None] * 10
    (row,) = trained.explain([{"user": "u3", "item": "i199"}], each=True)["rows"]
    assert (row["item"], row["rank"] > 10) == ("i199", True)


def test_an_update_learns_new_items_and_refuses_old_rows(trained, shop):
    new = pd.read_csv(shop / "test.csv")
    pairs = [(f"n{n}", item) for n in range(12) for item in ("i0", "novel")]
    new = pd.concat(
        [new, pd.DataFrame(pairs, columns=["user", "item"]).assign(time=new["time"].max())]
    )
    items = pd.concat([pd.read_csv(shop / "items.csv"), pd.DataFrame({"item": ["novel"]})])
    newer = trained.update(
        new, config={"data": {"join": {"item": items}}, "training": {"epochs": 1}}
    )
    assert newer.model_id != trained.model_id
    assert newer.similar(["novel"], top=1)["similar"].to_pylist() == ["i0"]
    with pytest.raises(DeepcrossError, match="already learned"):
        newer.update(new)


def test_training_takes_earlier_events_but_no_later_ones_and_no_title_into_the_ranker(shop):
    log, items = pd.read_csv(shop / "log.csv"), pd.read_csv(shop / "items.csv")
    titles = [
        f"a fine thing from shelf {shelf}, model {n}" for n, shelf in enumerate(items["tags"])
    ]
    data = {"events": {"log": log}, "join": {"item": items[["item"]].assign(title=titles)}}
    model = deepcross.train(log[500:1000], user="user", item="item", config=QUICK | {"data": data})
    assert model.recommender.spec.events == 1000
    assert "title" not in model.recommender.scorer.columns
    assert "like the last item" in model.recommender.scorer.columns
    with pytest.raises(DeepcrossError, match="training had --join item"):
        check_tables(model.recommender.scorer, [])


def test_lists_are_measured_without_the_events_that_the_delay_holds_back(shop, tmp_path):
    log = pd.read_csv(shop / "log.csv")
    config = QUICK | {"data": {"events": {"log": {"delay": "1d"}}}}
    deepcross.train(log[:1000], user="user", item="item", config=config, out=tmp_path / "m")
    start, hours = pd.Timestamp(log["time"][999]), pd.to_timedelta([1, 2, 26], "h")
    rows = pd.DataFrame({"time": start + hours, "user": "new", "item": ["i1", "i2", "i3"]})
    model = deepcross.load(tmp_path / "m", config={"data": {"events": {"log": rows}}})
    assert [model.evaluate(rows[at : at + 1])["new_users"] for at in (1, 2)] == [1, 0]


def test_too_many_invalid_events_are_not_skipped(shop):
    log = pd.read_csv(shop / "log.csv")
    log.loc[::4, "time"] = "soon"
    config = {"data": {"time": "time", "bad_rows": "skip"}}
    with pytest.raises(DeepcrossError, match=r"\d+ of the [\d,]+ rows .* are invalid"):
        deepcross.train(log, user="user", item="item", config=config)


def test_a_log_with_no_time_and_kinds_of_event():
    """A purchase is followed by the next item, and a view by any."""
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        item = random.integers(150)
        for kind in random.choice(["view", "purchase"], 6):
            rows.append({"user": user, "item": int(item), "kind": str(kind)})
            item = (item + 1) % 150 if kind == "purchase" else random.integers(150)
    model = deepcross.train(rows, user="user", item="item", config=QUICK)
    spec = model.recommender.spec
    weights = dict(zip(spec.signals[0].values, spec.signals[0].weights, strict=True))
    assert (spec.order, spec.repeats) == ("user", False)
    assert weights["purchase"] > 2 * weights["view"]
    # After a view, only chance finds the held-out item. A leak would give a recall near 1.
    expected, error = 0.5 + 0.5 * 10 / 145, 0.5 / np.sqrt(model.valid["lists"])
    assert model.valid["recall"] == pytest.approx(expected, abs=3 * error)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, _: model.export("model.onnx"), "cannot be exported"),
        (lambda model, _: model.predict(USERS), "cannot predict rows"),
        (lambda model, _: model.rank(USERS), "cannot rank given rows"),
        (lambda model, _: model.recommend(USERS, top=0), "from 1 to 1,000"),
        (lambda model, _: model.recommend([{"usr": "u1"}]), "Did you mean 'usr'"),
        (lambda model, _: model.recommend(USERS, where={"color": "red"}), "Did you mean 'colour'"),
        (lambda model, _: model.similar(["nothing"]), "'nothing' was not in the training log"),
        (lambda model, shop: model.evaluate(shop / "test.csv", by="user"), "takes no by"),
        (lambda _, shop: deepcross.load(shop / "model").recommend(USERS), "--events log=DATA"),
        (
            lambda _, shop: deepcross.load(
                shop / "model", config={"data": {"events": {"log": shop / "log.csv"}}}
            ),
            "training had --join item=items.csv",
        ),
        (lambda _, shop: deepcross.train(shop / "log.csv", user="user"), "both --user and --item"),
        (lambda *_: deepcross.train(USERS, user="user", item="i", label="y"), "there is no label"),
        (lambda *_: deepcross.train(USERS | {"i": [1] * 20}, user="user", item="i"), "too few"),
        (
            lambda model, shop: deepcross.backtest(shop / "log.csv", config=model.config),
            "only train",
        ),
    ],
)
def test_what_cannot_work_is_refused(trained, shop, call, message):
    with pytest.raises(DeepcrossError, match=message):
        call(trained, shop)
