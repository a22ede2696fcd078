"""From `/rank` and `/feedback`, through `collect`, to a log that trains."""

import time
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.serving import collect as collecting
from deepcross.serving.collect import collect
from deepcross.serving.store import open_store


@pytest.fixture
def query(rows):
    context = {key: value for key, value in rows[5].items() if key not in ("ad", "price", "ts")}
    return {"context": context, "rows": [{"ad": ad, "price": ad + 0.5} for ad in range(10)]}


def tell(server, answer, position, status=200, **outcomes):
    given = {"request_id": answer["request_id"], "position": position, "outcomes": outcomes}
    return server.post("/feedback", status, **given)


def collected(store, out, wait=0):
    files = collect(open_store(str(store)), out, wait).written
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def test_each_returned_item_is_collected_once_with_its_outcome(
    worker, served, query, any_store, tmp_path
):
    first, second = (worker(served._scorer, any_store) for _ in range(2))
    query["context"] |= {"page": "home", "trace": {"not": "a cell"}}
    began, answer = datetime.now(UTC), first.post("/rank", **query, top=3, explore=0.5)
    tell(second, answer, 1, click=0)
    for server in (first, second, second):
        tell(server, answer, 1, click=True)
    assert collected(any_store, tmp_path, wait=60) == []
    found = collected(any_store, tmp_path)
    assert all(began <= row.pop("ts") <= datetime.now(UTC) for row in found)
    del query["context"]["trace"]
    assert found == [
        query["context"]
        | query["rows"][place]
        | {"request_id": answer["request_id"], "model_id": served.model_id}
        # This model's log counted its positions from 1.
        | {"position": at + 1, "propensity": answer["propensities"][at], "click": int(at == 1)}
        for at, place in enumerate(answer["order"])
    ]
    assert collected(any_store, tmp_path) == []
    later = second.post("/rank", **query, top=2)
    assert [row["request_id"] for row in collected(any_store, tmp_path)] == [
        later["request_id"]
    ] * 2
    assert pq.read_table(tmp_path / "log")["propensity"].to_pylist()[3:] == [1, 1]


def test_a_run_that_is_cut_short_neither_loses_nor_repeats_a_row(
    worker, served, query, tmp_path, monkeypatch
):
    server, real = worker(served._scorer, tmp_path / "s.db"), pq.write_table
    ids = [server.post("/rank", **query, top=1)["request_id"] for _ in range(4)]
    monkeypatch.setattr(collecting, "FILE_CELLS", 1)
    writers = iter([real, real])
    monkeypatch.setattr(pq, "write_table", lambda *given, **_: next(writers)(*given))
    with pytest.raises(StopIteration):
        collected(tmp_path / "s.db", tmp_path / "out")
    monkeypatch.undo()
    assert len(collected(tmp_path / "s.db", tmp_path / "out")) == 2
    assert pq.read_table(tmp_path / "out/log")["request_id"].to_pylist() == ids
    for file in tmp_path.glob("out/log/*.parquet"):
        file.unlink()
    assert collected(tmp_path / "s.db", tmp_path / "out") == []


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_train_and_update_take_the_collected_log(worker, stored, tmp_path):
    model, folder, *_ = stored
    join = {"user": str(folder / "users.csv"), "item": str(folder / "items.parquet")}
    server = worker(model._scorer, tmp_path / "s.db", join)
    items = {"item": [f"i{number}" for number in range(20)]}
    for user in range(20):
        answer = server.post("/rank", context={"user": user}, rows=items, explore=0.3)
        tell(server, answer, user % 3, click=1, like=user % 2)
    found = collected(tmp_path / "s.db", tmp_path)
    assert [sum(row[name] for row in found) for name in ("click", "like")] == [20, 10]
    assert [row["position"] for row in found[:10]] == list(range(10))
    log, config = tmp_path / "log", tmp_path / "settings.yaml"
    updated = model.update(log, config=config, accept_changes=True)
    assert updated.config["features"] == model.config["features"]
    for user in range(15):
        tell(
            server,
            server.post("/rank", context={"user": user}, rows=items),
            0,
            click=1,
            like=user % 2,
        )
    collected(tmp_path / "s.db", tmp_path)
    again = updated.update(log, config=config, accept_changes=True)._scorer.manifest
    assert again.rows == model._scorer.manifest.rows + 200 + 150
    fresh = deepcross.train(log, config=config)
    assert fresh._scorer.constants == {"position": "0"}
    assert set(fresh._scorer.columns) <= {"user", "item", "city", "price", "time", "position"}


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"request_id": "0123abc"}, 404, "No answer has"),
        ({"request_id": None}, 422, "not a string"),
        ({"position": 3}, 422, "that answer has 3 items"),
        ({"position": -1}, 422, "counted from 0"),
        ({"position": True}, 422, "position is true"),
        ({"outcomes": {"clik": 1}}, 422, "Did you mean 'click'?"),
        ({"outcomes": {"click": 2}}, 422, "must be 1 or 0"),
        ({"outcomes": {}}, 422, "one or more"),
        ({"outcome": {}}, 422, "Did you mean 'outcomes'?"),
    ],
)
def test_bad_feedback_is_refused(worker, served, query, tmp_path, change, status, words):
    server = worker(served._scorer, tmp_path / "s.db")
    answer = server.post("/rank", **query, top=3)
    given = {"request_id": answer["request_id"], "position": 0, "outcomes": {"click": 1}}
    assert words in server.post("/feedback", status, **given | change)
    assert server.has("feedback_total 0.0")


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_an_amount_implies_its_click_and_keeps_its_first_value(worker, tmp_path):
    log = [{"ad": n % 3, "click": ["no", "yes"][n % 2], "paid": n % 2 * n} for n in range(100)]
    config = {"data": {"outcomes": {"paid": {"kind": "amount", "after": "click"}}}}
    model = deepcross.train(log, label="click", model="logistic", config=config)
    server = worker(model._scorer, tmp_path / "s.db")
    answer = server.post("/rank", rows={"ad": [0, 1]})
    tell(server, answer, 0, paid=2.5)
    assert "another value of 'paid'" in tell(server, answer, 0, 409, paid=4)
    found = collected(tmp_path / "s.db", tmp_path)
    assert [(row["click"], row["paid"]) for row in found] == [("yes", 2.5), ("no", 0)]


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_a_model_of_lists_is_served_and_each_answer_is_a_list_of_its_log(worker, tmp_path):
    log = [
        {"page": n // 3, "slot": 1 + n % 3, "ad": f"a{n % 7}", "click": n % 4 // 3}
        for n in range(300)
    ]
    config = {"data": {"group": "page"}, "training": {"epochs": 1}}
    deepcross.train(log, label="click", model="logistic", config=config, out=tmp_path / "m")
    answer = worker(tmp_path / "m", tmp_path / "s.db").post("/rank", rows={"ad": ["a1", "a2"]})
    found = [
        (row["page"], row["slot"], row["position"])
        for row in collected(tmp_path / "s.db", tmp_path)
    ]
    assert found == [(answer["request_id"], 1, 0), (answer["request_id"], 2, 1)]


def test_without_a_store_there_is_no_request_id_and_no_feedback(worker, served, query):
    server = worker(served._scorer, None)
    assert set(server.post("/rank", **query)) == {"order", "scores", "model_id"}
    assert "needs a store" in server.post("/feedback", 409)
    assert "from 0 to 1" in server.post("/rank", 422, **query, explore=1.5)


def test_a_context_is_at_the_servers_clock_and_never_long_before_the_model(worker, served, query):
    server = worker(served._scorer, None)

    def at(moment, status=200):
        return server.post(
            "/rank", status, **query | {"context": query["context"] | {"TS": moment}}
        )

    assert server.post("/rank", **query) in (at(time.time()), at(time.time() - 60))
    assert at(None)["order"] in (at(time.time())["order"], at(time.time() - 60)["order"])
    assert "before the model's newest row" in at("2020-01-01", 422)
    assert "1970-01-01" in at(0, 422)


def test_a_time_that_cannot_be_true_is_recorded_as_the_present(worker, served, rows, tmp_path):
    server, began = worker(served._scorer, tmp_path / "s.db"), time.time()
    times = [0, "2099-01-01", None, rows[0]["ts"]]
    answer = server.post("/rank", rows=[rows[0] | {"ts": moment} for moment in times])
    found = (row["ts"].timestamp() for row in collected(tmp_path / "s.db", tmp_path))
    *wrong, right = (moment for _, moment in sorted(zip(answer["order"], found, strict=True)))
    assert all(began <= moment <= time.time() for moment in wrong)
    assert right == rows[0]["ts"]


def test_collect_keeps_a_users_settings_and_names_an_unused_store(worker, served, tmp_path):
    with pytest.raises(DeepcrossError, match="No server has used"):
        collect(open_store(str(tmp_path / "s.db"), 60), tmp_path, 0)
    worker(served._scorer, tmp_path / "s.db")
    (tmp_path / "settings.yaml").write_text("data: {label: mine}")
    with pytest.raises(DeepcrossError, match="not written by collect"):
        collected(tmp_path / "s.db", tmp_path)
