import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main
from deepcross.scoring import catalogue, rank

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-2, 2)), max_size=20), st.integers(1, 25))
def test_the_best_come_first_and_ties_keep_their_order(pairs, top):
    scores = np.array([score * (1 + 1e-7 * rounding) for score, rounding in pairs], np.float32)
    order, best = rank.Ranking(top, np.ones(1), None).best(scores)
    assert order.tolist() == sorted(range(len(pairs)), key=lambda at: -pairs[at][0])[:top]
    assert best == pytest.approx(scores[order], rel=1e-6)
    assert (np.diff(best) <= 0).all()


def test_a_long_run_of_near_scores_is_not_one_tie():
    scores = (1 + 5e-7 * np.arange(100)).astype(np.float32)
    order, best = rank.Ranking(100, np.ones(1), None).best(scores)
    assert order[0] >= 97
    assert best == pytest.approx(scores[order], rel=1.1e-6)


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.to_dict("records")])
def test_the_score_is_the_blend_times_the_bid(stored, form):
    model, *_, tables = stored
    rows = tables["item"].assign(**tables["user"].iloc[3], bid=np.arange(20.0))
    click, like = model.predict(rows).T
    expected = (click - 5 * like) * rows.bid.to_numpy()
    order, scores = model.rank(
        form(rows[["item", "bid"]]),
        context={"user": 3},
        weights={"click": 1, "Like": -5},
        times="bid",
    )
    assert order.tolist() == np.argsort(-expected)[:10].tolist()
    assert scores == pytest.approx(expected[order], rel=1e-5)


def test_the_bid_may_be_the_contexts_or_a_tables(stored):
    model, *_, tables = stored
    items, prices = {"item": [*tables["item"].item]}, tables["item"].price.to_numpy()
    clicks = model.predict(items, context={"user": 3})[:, 0]
    for times, expected in ((None, clicks), ("PRICE", clicks * prices), ("boost", clicks * 2)):
        order, scores = model.rank(items, context={"user": 3, "Boost": "2"}, top=99, times=times)
        assert scores == pytest.approx(np.sort(expected)[::-1], abs=1e-6)
        assert scores == pytest.approx(expected[order], abs=1e-6)


@pytest.mark.parametrize("count", [3, 7, 50, 1030, 2100])
def test_equal_candidates_keep_their_order(stored, mixed_model, mixed_log, count):
    order, _ = stored[0].rank({"item": ["i1"] * count}, context={"user": 3}, top=count)
    assert order.tolist() == list(range(count))
    order, _ = mixed_model.rank([{"ad": 7}] * count, context=without(mixed_log[0], "ad"), top=count)
    assert order.tolist() == list(range(count))


def without(row, *names):
    return {name: cell for name, cell in row.items() if name not in names}


def test_an_onnx_file_ranks_as_its_folder_does(mixed_model, mixed_onnx, mixed_log):
    table = [{"k": at, "ad": r["ad"], "title": r["title"]} for at, r in enumerate(mixed_log[:60])]
    exported = deepcross.load(mixed_onnx, config={"data": {"join": {"k": table}}})
    context = without(mixed_log[1], "ad", "title")
    order, scores = exported.rank({"k": list(range(60))}, context=context, top=60)
    expected = mixed_model.predict([row | context for row in table])
    assert scores == pytest.approx(expected[order], abs=1e-5)
    assert (np.diff(scores) <= 0).all()


def test_no_candidates_give_an_empty_ranking(stored):
    assert [len(part) for part in stored[0].rank([], context={"user": 3})] == [0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "top is 0"),
        ({"top": 2.5}, "top is 2.5"),
        ({"weights": {"likes": 1}}, "Did you mean 'like'"),
        ({"weights": {"like": float("nan")}}, "must be a number"),
        ({"weights": {"like": 1, "LIKE": 2}}, "weighed twice"),
        ({"weights": [1, 2]}, "must give a number for one outcome"),
        ({"times": "bids"}, "no column 'bids'"),
        ({"times": "bid"}, "row 2: column 'bid' multiplies the score, but is blank"),
        ({"times": "huge"}, "too large"),
        ({"times": "boost", "context": {"user": 3, "boost": "x"}}, "the context: column 'boost'"),
    ],
)
def test_what_cannot_be_ranked_is_refused(stored, options, message):
    rows = {"item": ["i1", "i2"], "bid": [1, None], "huge": [1, 1e300]}
    with pytest.raises(DeepcrossError, match=message):
        stored[0].rank(rows, **{"context": {"user": 3}} | options)


FORMS = [dict, pd.DataFrame, lambda columns: pd.DataFrame(columns).to_dict("records")]


@pytest.mark.parametrize("count", [2, 2100])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("context", "more", "message"),
    [
        ({"item": "i3"}, {}, r"'item' is both in the context and in the candidates\.\nRemove.*\.$"),
        ({}, {"USER": 4}, "'user' is both"),
        ({"bid": 2}, {}, "'bid' is both"),
        ({"price": 2}, {}, "'price' is both.*The key 'item' brings it from items.parquet"),
        ({}, {"city": "a"}, "'city' is both.*The key 'user' brings it from users.csv"),
    ],
)
def test_a_column_on_both_sides_is_refused(stored, context, more, message, form, count):
    rows = form({name: [cell] * count for name, cell in ({"item": "i1", "bid": 1} | more).items()})
    context = {"user": 3} | context
    stored[0].predict(rows, context=context)  # The plan that it keeps must not serve `rank`.
    with pytest.raises(DeepcrossError, match=message):
        stored[0].rank(rows, context=context, times="bid")


def test_a_column_that_is_not_read_may_be_on_both_sides(mixed_model, mixed_log):
    context = without(mixed_log[0], "ad")
    rows = [{"ad": ad, "click": 1, "position": 2} for ad in ("7", "0")]
    order, scores = mixed_model.rank(rows, context=context)
    assert scores == pytest.approx(mixed_model.predict(rows, context=context)[order], abs=1e-6)


@pytest.mark.parametrize("count", [2, 2100])
@pytest.mark.parametrize("method", ["rank", "predict"])
@pytest.mark.parametrize(
    ("context", "hint"),
    [
        ({"usr": 3}, "Did you mean 'usr'"),
        ({"who": 3, "city": "a"}, "The choices are 'who', 'item', 'city'"),
    ],
)
def test_the_hint_for_an_absent_column_covers_the_context(stored, method, count, context, hint):
    with pytest.raises(DeepcrossError, match=f"no column 'user'.*{hint}"):
        getattr(stored[0], method)({"item": ["i1"] * count}, context=context)


def test_an_absent_time_is_named_as_the_requests(stored, tmp_path):
    events = stored[2].assign(at=1_700_000_000 + 3600 * np.arange(400))
    config = {"data": {"time": "at"}, "features": {"at": {"kind": "time"}}}
    model = deepcross.train(events, label="click", model="logistic", config=config)
    items, context = {"item": ["i1"]}, {"user": 3, "like": 0}
    remedy = "'at' is the event's time. Give the time of the request"
    with pytest.raises(DeepcrossError, match=remedy):
        model.rank(items, context=context)
    ranking = rank.Ranking.of(model._scorer, None, None, None)
    with pytest.raises(DeepcrossError, match=f"one of them.\n{remedy}"):
        catalogue.write_ranks(model._scorer, [context], items, ranking, str(tmp_path / "r.csv"), [])
    with pytest.raises(DeepcrossError, match="no column 'at'") as labelled:
        model.evaluate(stored[2])
    assert "request" not in str(labelled.value)


@pytest.mark.parametrize(
    ("keep", "warned"),
    [([], True), (["user"], True), (["user", "ITEM"], False), (["price"], False)],
)
def test_output_that_names_no_candidate_gets_a_warning(stored, tmp_path, recwarn, keep, warned):
    scorer, sides = stored[0]._scorer, ({"user": [3]}, {"item": ["i1"]})
    ranking = rank.Ranking.of(scorer, None, None, None)
    catalogue.write_ranks(scorer, *sides, ranking, str(tmp_path / "r.csv"), keep)
    assert any("with --keep" in str(warning.message) for warning in recwarn) == warned
    assert list(pd.read_csv(tmp_path / "r.csv")) == [*keep, "rank", "score"]


@pytest.fixture
def run(stored, monkeypatch, capfd):
    monkeypatch.chdir(stored[1])

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(f"rank m {command}".split())
        return ended.value.code, capfd.readouterr().err

    return run


@pytest.mark.parametrize("pairs", [7, 70])
def test_the_command_ranks_for_each_context(stored, run, tmp_path, monkeypatch, pairs):
    model, *_, tables = stored
    monkeypatch.setattr(catalogue, "PAIRS", pairs)
    monkeypatch.setattr(catalogue, "WRITTEN", 20)
    (tmp_path / "a.csv").write_text("Offers\n\nitem,note\ni3,007\ni1,b\n")
    (tmp_path / "b.csv").write_text("item,note\ni8,c\ni5,d\n")
    status, _ = run(
        f"users.csv --candidates {tmp_path}/?.csv --join user=users.csv --join item=items.parquet "
        f"--top 3 --weight like=2 --times price --keep USER --keep note --out {tmp_path}/r.parquet"
    )
    found = pd.read_parquet(tmp_path / "r.parquet")
    assert (status, list(found)) == (0, ["USER", "note", "rank", "score"])
    offers = tables["item"].iloc[[3, 1, 8, 5]].assign(note=["007", "b", "c", "d"])
    pairs = tables["user"].merge(offers, how="cross")
    pairs["score"] = 2 * model.predict(pairs)[:, 1] * pairs.price
    best = pairs.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(3)
    assert found.note.tolist() == best.note.tolist()
    assert found.USER.tolist() == best.user.astype(str).tolist()
    assert found["rank"].tolist() == [1, 2, 3] * 30
    assert found.score.tolist() == pytest.approx(best.score.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("events.csv --candidates items.parquet", "'item' is both in the contexts"),
        ("users.csv --candidates items.parquet --keep citi", "no column 'citi' in users.csv or"),
        ("users.csv --candidates items.parquet --weight like", "is not OUTCOME=W"),
        ("users.csv --candidates items.parquet --keep rank", "would clash"),
        ("users.csv --candidates items.parquet --out users.csv", "users.csv"),
        ("users.csv --candidates {tmp}/ids.csv", "Training had --join item=items.parquet"),
        ("users.csv --candidates {tmp}/prices.csv", "train again with it as a --label, or ignored"),
        ("users.csv --candidates {tmp}/none.csv", "none.csv has no rows"),
    ],
)
def test_the_command_names_what_is_wrong(run, tmp_path, command, message):
    (tmp_path / "ids.csv").write_text("item\ni1\n")
    (tmp_path / "prices.csv").write_text("price\n1\n")
    (tmp_path / "none.csv").write_text("item,price\n")
    status, error = run(command.format(tmp=tmp_path))
    assert status == 2
    assert message in error
