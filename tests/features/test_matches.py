import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepcross
from deepcross.data.batch import Batch
from deepcross.features.comparisons import ByIds, ByTimes, ByVectors
from deepcross.features.kinds import KINDS
from deepcross.features.tokens import tokens_of

ROWS = 2500
QUICK = {"training": {"epochs": 3}}


def read(kind, name, cells, state=None, **settings):
    form = KINDS[kind](name, KINDS[kind].Settings(kind=kind, **settings), state or {}).form
    return form, {name: form.read(Batch({name: pa.array(cells)}))}


def words(*texts):
    items, keys = tokens_of(*read("text", "t", list(texts))).words
    return [part.tolist() for part in np.split(keys, items.offsets[1:-1])]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("Café-Crème!", "cafe creme"),
        ("\uff21\uff22\uff11", "ab 1"),
        ("ΟΔΟΣ", "οδος"),
        ("東京タワー", "東 京 タ ワ ー"),
        ("12volt", "12 volt"),
    ],
)
def test_case_accents_width_and_marks_do_not_change_the_words(text, same):
    found, expected = words(text, same)
    assert found == expected
    assert len(found) == len(same.split())


@given(st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=6))
def test_two_words_have_one_number_only_if_they_are_equal(spelled):
    (numbers,) = words(" ".join(spelled))
    assert [numbers.index(n) for n in numbers] == [spelled.index(word) for word in spelled]


def test_an_id_is_found_in_a_list_by_its_value():
    item, one = read("categorical", "item", ["7", "x", None, "007"])
    seen, many = read("tags", "seen", ["1|7.0", "a|b", "a", "7"], separator="|")
    numbers, _ = ByIds([item, seen], {}).compare(one | many)
    assert numbers[0].ravel().tolist() == [1, 0, 0, 0]


def test_two_single_ids_match_as_an_id_and_a_list_of_one_do():
    item, one = read("categorical", "item", ["7", "x", None, None, "a"])
    last, other = read("categorical", "last", ["7.0", "y", "a", None, None])
    seen, many = read("tags", "seen", ["7.0", "y", "a", None, None], separator="|")
    mine, theirs = ByIds([item, last], {}).compare(one | other)[0]
    listed = ByIds([item, seen], {}).compare(one | many)[0][0]
    assert mine.tolist() == theirs.tolist() == listed.tolist() == [[1], [0], [0], [0], [0]]


def test_vectors_give_their_dot_product_cosine_and_distance():
    values = {"a": np.array([[3.0, 4.0]]), "b": np.array([[0.0, 2.0]])}
    forms = [read("numeric", name, [1], {"by_value": False})[0] for name in values]
    numbers, _ = ByVectors(forms, {}).compare(values)
    assert np.ravel(numbers).tolist() == pytest.approx([8, 0.8, 13**0.5])


def test_times_give_the_days_between_them():
    a, made = read("time", "a", ["2024-01-01"], {"timezone": "UTC"})
    b, shown = read("time", "b", ["2024-01-04"], {"timezone": "UTC"})
    assert ByTimes([a, b], {}).compare(made | shown)[0][0].item() == 3


def fresh(random, rows):
    return np.char.add("w", random.choice(list("abcdefghij"), (rows, 6)).view("U6").ravel())


def log_of(kind, seed):
    """The click follows one match, in values that hardly ever recur."""
    random = np.random.default_rng(seed)
    alike = random.random(ROWS) < 0.5
    key, *others = (fresh(random, ROWS) for _ in range(5))
    echo = np.where(alike, key, others[0])

    def joined(separator, *parts):
        return [separator.join(row) for row in zip(*parts, strict=True)]

    vector, shown = random.normal(size=(ROWS, 16)), random.integers(1.6e9, 1.7e9, ROWS)
    age = np.where(alike, 600, 40_000) + random.integers(500, size=ROWS)
    first, second = {
        "texts": (joined(" ", key, others[1]), joined(" ", others[2], echo, others[3])),
        "id and tags": (key, joined("|", others[1], echo)),
        "id and text": (key, joined(" ", others[1], echo, others[2])),
        "vectors": (list(vector), list(vector * np.where(alike, 1, -1)[:, None])),
        "times": (shown - age, shown),
    }[kind]
    click = random.random(ROWS) < np.where(alike, 0.9, 0.1)
    names = ("made_at", "shown_at") if kind == "times" else ("a", "b")
    return pa.table({names[0]: first, names[1]: second, "click": click})


@pytest.mark.parametrize("kind", ["texts", "id and tags", "id and text", "vectors", "times"])
def test_a_planted_match_is_found_and_works_on_unseen_values(kind):
    log = log_of(kind, 0)
    model = deepcross.train(log, label="click", config=QUICK)
    assert model.summary()["matches"] == [log.column_names[:2]]
    assert model.evaluate(log_of(kind, 1))["auc"] > 0.87  # The truth's is 0.9.


def test_a_matched_id_that_differs_in_every_row_is_normalised_like_other_ids():
    model = deepcross.train(log_of("id and tags", 0), label="click", model="logistic", config=QUICK)
    composed, decomposed, other = model.predict(
        {"a": ["caf\u00e9", "cafe\u0301", "tea"], "b": ["x|caf\u00e9"] * 3}
    )
    assert composed == decomposed > other


def test_a_log_with_no_match_gets_none():
    log = log_of("texts", 0)
    log = log.set_column(2, "click", pa.array(np.random.default_rng(5).random(ROWS) < 0.3))
    assert deepcross.inspect(log, label="click")["matches"] == []


def test_a_match_is_found_among_200_columns():
    log, random = log_of("id and tags", 0), np.random.default_rng(2)
    for number in range(198):
        log = log.append_column(f"c{number}", pa.array(random.integers(50, size=ROWS).astype(str)))
    assert deepcross.inspect(log, label="click")["matches"] == [["a", "b"]]


@pytest.mark.parametrize("given", [{"config": {"model": {"matches": []}}}, {"preset": "dcn-paper"}])
def test_matches_can_be_turned_off(given):
    assert deepcross.inspect(log_of("texts", 0), label="click", **given)["matches"] == []


@pytest.mark.parametrize(
    ("pair", "message"),
    [(["query", "titel"], "Did you mean 'title'"), (["query", "image"], "cannot be compared")],
)
def test_a_match_that_cannot_be_made_is_refused(train_mixed, pair, message):
    with pytest.raises(deepcross.DeepcrossError, match=message):
        train_mixed("logistic", matches=[pair])


def test_an_update_keeps_the_match_and_explain_names_it(tmp_path):
    deepcross.train(log_of("texts", 0), label="click", config=QUICK, out=tmp_path / "m")
    model, test = deepcross.load(tmp_path / "m").update(log_of("texts", 1)), log_of("texts", 2)
    assert model.evaluate(test)["auc"] > 0.87
    (match,) = model.explain(test)["matches"]
    assert match["features"] == ["a", "b"]
    assert match["interval"][0] > 0.3
    model.summary(svg=tmp_path / "flow.svg")
    assert "a with b" in (tmp_path / "flow.svg").read_text()


@pytest.mark.usefixtures("quick_exports")
def test_the_exported_file_compares_every_kind_alike(mixed_log, tmp_path):
    rows = [
        row | {"later": other["ts"], "photo": other["image"]}
        for row, other in zip(mixed_log[1:400], mixed_log, strict=False)
    ]
    pairs = [["ts", "later"], ["image", "photo"], ["age", "genres"], ["query", "genres"]]
    pairs += [["site", "query"], ["ad", "site"]]
    features = {name: {} for pair in pairs for name in pair}
    features |= {"query": {"kind": "text"}, "genres": {"kind": "tags", "separator": ", "}}
    features |= {"ts": {"kind": "time"}, "later": {"kind": "time"}}
    config = QUICK | {"model": {"matches": pairs}, "features": features}
    config["data"] = {"unlisted": "ignore"}
    model = deepcross.train(rows, label="click", model="logistic", config=config)
    model.export(tmp_path / "m.onnx")
    exported = deepcross.load(tmp_path / "m.onnx")
    for some in (rows, rows[:1]):
        np.testing.assert_allclose(exported.predict(some), model.predict(some), atol=1e-5)
