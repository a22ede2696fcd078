import asyncio
import gc
import shutil
import weakref
from dataclasses import replace

import pytest

from deepcross.serving import request, server

ITEMS = ["i4", "i0", "i7", "i9"]


@pytest.fixture
def scene(stored, worker, tmp_path):
    """A server of the stored model, whose files may change."""
    for name in ("users.csv", "items.parquet"):
        shutil.copy(stored[1] / name, tmp_path)
    join = {"user": f"{tmp_path}/*.csv", "item": f"{tmp_path}/items.parquet"}
    scene = worker(shutil.copytree(stored[1] / "m", tmp_path / "m"), None, join, times=["price"])
    scene.ask = lambda route, **body: (
        asyncio.run(scene.client.post(route, json=body)) if body else scene.get(route)
    )
    return scene


def renamed_over(path, frame):
    draft = path.with_suffix(".draft")
    frame.to_csv(draft, index=False) if path.suffix == ".csv" else frame.to_parquet(draft)
    draft.replace(path)


@pytest.mark.parametrize("slice_bytes", [1, 10_000])
def test_keys_alone_are_ranked_as_in_python(scene, stored, monkeypatch, slice_bytes):
    monkeypatch.setattr(request, "SLICE_BYTES", slice_bytes)
    columns = {"item": ITEMS, "bid": [1, 3, 2, 0.5]}
    options = {"context": {"user": 3}, "top": 3, "weights": {"like": 2}, "times": "bid"}
    order, scores = stored[0].rank(columns, **options)
    for rows in (columns, [{"item": i, "Bid": b} for i, b in zip(*columns.values(), strict=True)]):
        assert scene.ask("/rank", rows=rows, **options).json() == {
            "order": order.tolist(),
            "scores": pytest.approx(scores.tolist(), abs=1e-6),
            "model_id": stored[0].model_id,
        }
    assert scene.ask("/rank", rows=[], **options).json()["order"] == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"top": "3"}, 422, "top is '3'"),
        ({"weight": {}}, 422, "Did you mean 'weights'"),
        ({"times": ["bid"]}, 422, "must be a column's name"),
        ({"times": "bid"}, 422, "the request, row 2: column 'bid'"),
        ({"context": {}}, 422, "no column 'user' in the request"),
        ({"context": {"user": 3, "item": "i3"}}, 422, "'item' is both in the context and in the"),
        ({"context": {"user": {"id": 3}}}, 422, "the context: column 'user' holds"),
        ({"rows": [{"item": "i1", "price": 2}]}, 422, "'price' is both in the request and in"),
        ({"rows": {"item": ["i1"] * 10_001}}, 413, "10,001 rows"),
    ],
)
def test_a_faulty_request_is_refused(scene, body, status, message):
    training_range = {"context": {"user": 3}, "rows": {"item": ["i1", "i2"], "bid": [1, "free"]}}
    answer = scene.ask("/rank", **training_range | body)
    assert answer.status_code == status
    assert message in answer.json()["error"]


@pytest.mark.parametrize("route", ["/rank", "/predict"])
def test_the_hint_for_an_absent_column_covers_the_context(scene, route):
    for key, hint in (("usr", "Did you mean 'usr'?"), ("who", "The choices are 'who', 'item'.")):
        assert hint in scene.ask(route, rows={"item": ITEMS}, context={key: 3}).json()["error"]


def test_a_context_still_wins_over_a_row_to_predict(scene):
    both = scene.ask("/predict", rows={"item": ["i1"]}, context={"user": 3, "item": "i3"}).json()
    one = scene.ask("/predict", rows=[{"user": 3, "item": "i3"}]).json()
    assert both["predictions"]["click"] == pytest.approx(one["predictions"]["click"], abs=1e-6)


def test_a_forgotten_join_is_named_after_the_address(started, stored, scene):
    with started(stored[1] / "m", "", f"--join=user={stored[1]}/users.csv") as (process, client):
        assert client.get("/health").status_code == 200
        process.terminate()
        (line,) = process.stderr.read().splitlines()
    assert "Training had --join item=items.parquet. Give" in line
    assert list(server._forgotten(scene.service)) == []


def test_changed_tables_are_taken_up_and_a_broken_one_is_not(scene, stored, tmp_path):
    ask, look = scene.ask, scene.look
    whole = (tmp_path / "users.csv").read_text()

    def scores():
        return ask("/rank", rows={"item": ITEMS}, context={"user": 99}).json()["scores"]

    before = scores()
    assert 'deepcross_absent_keys_total{key="user"} 1.0' in ask("/metrics").text
    for broken in (f"{whole}1,a\n", whole.replace("city", "town"), f"{whole}98,{'x' * 2**20}\n"):
        (tmp_path / "users.csv").write_text(f"{broken}99,a\n")
        look()
        assert scores() == before
    assert "deepcross_reload_failures_total 3.0" in ask("/metrics").text
    (tmp_path / "users.csv").write_text(f"{whole}99,a\n")
    look()
    _, expected = stored[0].rank({"item": ITEMS}, context={"user": 99, "city": "a"})
    assert scores() == pytest.approx(expected.tolist(), abs=1e-6)
    assert scores() != before
    assert "deepcross_model_stale 0.0" in ask("/metrics").text


def sizes(scene):
    return [table.size for table in scene.service.scorer.joins.tables]


def test_no_part_of_a_table_that_is_slowly_written_in_place_is_served(scene, tmp_path):
    text = (tmp_path / "users.csv").read_text() + "30,abc\n"
    served = scene.service.scorer
    for length in [*range(0, len(text), 13), len(text) - 2]:
        (tmp_path / "users.csv").write_text(text[:length])
        scene.look()
        assert scene.service.scorer is served
    (tmp_path / "users.csv").write_text(text)
    scene.look()
    assert sizes(scene) == [31, 20]


def test_a_table_that_is_written_one_file_at_a_time_is_served_only_whole(scene, stored, tmp_path):
    (tmp_path / "users.csv").unlink()
    for start, stop in ((0, 20), (20, 28), (28, 30)):
        assert sizes(scene) == [30, 20]
        served = scene.service.scorer
        renamed_over(tmp_path / f"part-{start}.csv", stored[4]["user"][start:stop])
        scene.look()
    assert scene.service.scorer is not served
    assert sizes(scene) == [30, 20]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda users: users[:15], "has lost 15 of its 30 keys"),
        (lambda users: users.assign(city=None), "has 'city' in 0% of its rows"),
    ],
)
def test_a_table_that_has_lost_much_is_taken_up_only_if_asked(
    scene, stored, tmp_path, capsys, change, words
):
    served = scene.service.scorer
    renamed_over(tmp_path / "users.csv", change(stored[4]["user"]))
    scene.look(3)
    assert scene.service.scorer is served
    assert words in capsys.readouterr().err
    assert "deepcross_model_stale 1.0" in scene.ask("/metrics").text
    scene.reloader.insist()
    scene.look(1)
    assert scene.service.scorer is not served
    assert "deepcross_model_stale 0.0" in scene.ask("/metrics").text


def test_only_the_table_that_changed_is_read_and_encoded_again(
    scene, stored, tmp_path, monkeypatch
):
    users, items = scene.service.scorer.joins.tables
    items, kind, counts = weakref.ref(items), type(scene.service.scorer), []
    real = kind.prepare
    monkeypatch.setattr(kind, "prepare", lambda *given: counts.append(given[2]) or real(*given))
    renamed_over(tmp_path / "items.parquet", stored[4]["item"][:18])
    scene.look()
    assert scene.service.scorer.joins.tables[0] is users
    assert max(counts) == 18 + 1
    gc.collect()
    assert items() is None


def test_neither_a_bad_table_nor_a_restless_one_holds_up_a_model(scene, stored, tmp_path):
    other = stored[0].update(stored[2][:200], config={"data": {"join": stored[4]}})
    renamed_over(tmp_path / "users.csv", stored[4]["user"].rename(columns={"city": "town"}))
    for model in (other, stored[0]):
        model.save(tmp_path / "m")
        for _ in range(2):
            renamed_over(tmp_path / "items.parquet", stored[4]["item"])
            scene.look(1)
        assert scene.ask("/health").json()["model_id"] == model.model_id


def test_a_tables_column_multiplies_the_score_only_if_it_is_listed(scene, stored, tmp_path):
    def rank(times, **context):
        return scene.ask("/rank", rows={"item": ITEMS}, context={"user": 3, **context}, times=times)

    users = stored[4]["user"]
    renamed_over(tmp_path / "users.csv", users.assign(email="ann@example.com", age=41))
    scene.look()
    for name in ("email", " AGE", "city"):
        assert rank(name).status_code == 422
        assert "keeps to itself" in rank(name).json()["error"]
    assert rank("age", age=2).json()["scores"] == pytest.approx(
        [2 * score for score in rank(None).json()["scores"]]
    )
    assert rank("price").status_code == 200
    # The user's table still has the column, whatever the candidates bring.
    for name in ("email", "age"):
        rows = {"item": ITEMS, name: [1] * 4}
        error = scene.post("/rank", 422, rows=rows, context={"user": 3}, times=name)
        assert "keeps to itself" in error
    scene.service.served = replace(scene.service.served, times=["email"])
    assert rank("email").status_code == 422
    assert "example" not in rank("email").text


def test_the_description_asks_only_for_what_no_table_gives(scene):
    described = scene.ask("/openapi.json").json()
    assert set(described["components"]["schemas"]["Row"]["properties"]) == {"user", "item"}
    assert "/rank" in described["paths"]
