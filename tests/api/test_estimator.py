import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from deepcross import CTRClassifier, DeepcrossError

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Repeating a row is not the same as weighing "
    "it: the hold-out, the batches, the bins and min_count all go by rows.",
}


def small(**parameters):
    defaults = {"model": "mlp", "epochs": 3, "learning_rate": 0.03, "embedding_dim": 4}
    return CTRClassifier(**defaults | parameters, config={"model": {"hidden": [16]}})


@pytest.fixture(scope="module")
def X():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "site": random.choice(["news", "games", None], 600),
            "ad": 2**60 + random.integers(4, size=600),  # One value, if they ever become floats.
            "price": np.where(random.random(600) < 0.1, np.nan, random.random(600)),
        },
        index=random.permutation(600) // 2,
    )


@pytest.fixture(scope="module")
def y(X):
    chance = np.where(X["ad"] % 2, 0.9, 0.1)
    return (np.random.default_rng(1).random(len(X)) < chance).astype(int)


@pytest.fixture(scope="module")
def fitted(X, y):
    return small().fit(X, y)


@parametrize_with_checks([small()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_from_raw_columns(fitted, X, y):
    assert roc_auc_score(y, fitted.predict_proba(X)[:, 1]) > 0.8
    assert list(fitted.feature_names_in_) == ["site", "ad", "price"]


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        lambda X: pa.Table.from_pandas(X, preserve_index=False),
        lambda X: X.to_numpy(object),
        lambda X: X.to_numpy(object).tolist(),
    ],
    ids=["polars", "arrow", "array", "lists"],
)
def test_other_frames_and_arrays_give_the_same_model(fitted, X, y, form):
    found = small().fit(form(X), y).predict_proba(form(X))
    np.testing.assert_allclose(found, fitted.predict_proba(X), atol=1e-6)


def test_frames_are_matched_by_name_and_arrays_by_position(fitted, X):
    expected = fitted.predict_proba(X)
    assert (fitted.predict_proba(X.assign(new=1).iloc[:, ::-1]) == expected).all()
    with pytest.warns(UserWarning, match="feature names"):
        assert (fitted.predict_proba(X.to_numpy(object)) == expected).all()
    with pytest.raises(DeepcrossError, match="no column 'price'"):
        fitted.predict_proba(X.drop(columns="price"))


def test_two_columns_of_one_name_are_refused(X, y):
    with pytest.raises(DeepcrossError, match="2 columns named 'ad'"):
        small().fit(X[["ad", "ad"]], y)


def test_any_two_labels_are_the_classes(fitted, X, y):
    words = np.array(["ignored", "opened"])
    named = small().fit(X, words[y])
    assert list(named.predict(X)) == list(words[fitted.predict(X)])


def test_weights_move_the_probabilities(X):
    y = np.arange(len(X)) % 2
    model = small().fit(X, y, sample_weight=np.where(y, 9, 1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.07)


def test_a_negative_weight_is_named_by_its_row(X, y):
    with pytest.raises(DeepcrossError, match=r"row 600: column '\(sample_weight\)'"):
        small().fit(X, y, sample_weight=[1] * 599 + [-1])


def test_a_pickle_gives_the_same_probabilities(fitted, X):
    expected = fitted.predict_proba(X)
    assert (pickle.loads(pickle.dumps(fitted)).predict_proba(X) == expected).all()


def test_a_pipeline_is_cross_validated(X, y):
    scale = ColumnTransformer([("scaled", StandardScaler(), ["price"])], remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), small())
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc").min() > 0.75


def test_a_grid_search_finds_the_model_that_can_cross():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(1200, 2))
    grid = {"model": ["logistic", "dcn"]}
    search = GridSearchCV(CTRClassifier(epochs=8, learning_rate=0.01), grid, cv=2)
    search.fit(X, X[:, 0] ^ X[:, 1])
    assert search.best_params_ == {"model": "dcn"}
    assert search.best_estimator_.model_.config["training"]["epochs"] == 8


def test_names_that_are_numbers_are_matched_too(X, y):
    numbered = X.set_axis([5, 0, 1], axis=1)
    model = small().fit(numbered, y)
    expected = model.predict_proba(numbered.to_numpy(object))
    for frame in (numbered, numbered.iloc[:, ::-1], numbered.rename(columns=str).iloc[:, ::-1]):
        assert (model.predict_proba(frame) == expected).all()
    with pytest.raises(DeepcrossError, match="no column 5"):
        model.predict_proba(numbered.set_axis([0, 1, 2], axis=1))


@pytest.mark.parametrize("data", [{"outcomes": {"n": {}}}, {"impressions": "n"}])
def test_other_outcomes_and_counted_rows_are_refused(data):
    X = pd.DataFrame({"ad": list("ab") * 20, "n": 1})
    with pytest.raises(DeepcrossError, match=r"one yes-or-no y.*\n.*deepcross\.train"):
        CTRClassifier(config={"data": data}).fit(X, [0, 1] * 20)
