"""The model as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from deepcross.api import config as layers
from deepcross.api.train import train
from deepcross.data.names import check_unique
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

LABEL, WEIGHT = "(y)", "(sample_weight)"


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier of raw columns: ids, text and missing values need no preprocessing.

    `X` is a pandas or polars frame or an Arrow table, whose columns are matched by name, or a 2-D
    array, whose columns are called `x0`, `x1` and so on.

    Args:
        model: A model's name, or a `torch.nn.Module` class, as for `deepcross.train`.
        epochs: `training.epochs`. This and the next three win over `config`, unless None.
        learning_rate: `training.learning_rate`.
        embedding_dim: `model.embedding_dim`.
        random_state: `training.seed`, or a `RandomState` to draw it from.
        config: Any other settings: a file, or the same as a mapping.
        preset: The name of built-in settings, which `config` overrides.

    Attributes:
        model_: The `deepcross.Model`, to save or export. It gives the probability of `classes_[1]`.
    """

    def __init__(
        self,
        model: str | type | None = None,
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        embedding_dim: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        config: layers.Given = None,
        preset: str | None = None,
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.embedding_dim = embedding_dim
        self.random_state = random_state
        self.config = config
        self.preset = preset

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = validate_data(self, y=y)
        check_classification_targets(y)
        columns = self._columns(X, reset=True)
        self.classes_, columns[LABEL] = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise DeepcrossError(
                f"y has {len(self.classes_):,} class(es). Only binary classification is supported."
            )
        if sample_weight is not None:
            columns[WEIGHT] = column_or_1d(sample_weight, dtype=np.float64)
        check_consistent_length(*columns.values())
        if WEIGHT in columns and len(np.unique(y[columns[WEIGHT] != 0])) < 2:
            raise DeepcrossError(
                "sample_weight is zero for every row of a class.\nGive weight to both classes."
            )
        config = self._config(WEIGHT if sample_weight is not None else None)
        data = DataSettings.parse(config["data"] | {"label": LABEL}, "data")
        # The caller chose the columns of X, so none is left out as a leak.
        for name in columns if data.unlisted == "infer" else ():
            if name.strip() and name not in data.reserved:
                config["features"].setdefault(name, {})
        self.model_ = train(
            columns, label=LABEL, model=self.model, config=config, preset=self.preset
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, 2]: the probability of each of `classes_`."""
        check_is_fitted(self, "model_")
        positive = self.model_.predict(self._columns(X, reset=False)).astype(np.float64)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. With rare positives, rank and score by `predict_proba` instead."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _config(self, weight: str | None) -> layers.Sections:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        data = layers.layered(self.config).get("data", {})
        if refused := [key for key in ("outcomes", "impressions") if data.get(key)]:
            raise DeepcrossError(
                f"CTRClassifier learns one yes-or-no y, so it cannot take data.{refused[0]}.\n"
                "Leave that out, or call deepcross.train."
            )
        return layers.layered(
            self.config,
            layers.only("data", positive="1", weight=weight),
            layers.only("model", embedding_dim=self.embedding_dim),
            layers.only(
                "training", epochs=self.epochs, learning_rate=self.learning_rate, seed=seed
            ),
        )

    def _columns(self, X: Any, *, reset: bool) -> dict[str, Any]:
        """A frame is not made an array, which would round long ids and lose the types."""
        names = X.column_names if isinstance(X, pa.Table) else list(getattr(X, "columns", ()))
        check_unique([*map(str, names), LABEL, WEIGHT], "X")
        if names:
            columns = [X[name] for name in names]
        else:
            # numpy would turn a list's numbers into text, or its long ids into floats.
            dtype = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
            columns = list(X.T)
        named = bool(names) and all(isinstance(name, str) for name in names)
        if reset:
            # scikit-learn keeps only the names that are strings.
            self._other_names = [] if named else names
        elif names and (fitted := self._other_names):
            return {f"x{at}": X[name] for at, name in enumerate(_as_named(fitted, names))}
        if reset or not (named and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
            names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
        return dict(zip(names, columns, strict=True))


def _as_named(fitted: list[Any], names: list[Any]) -> list[Any]:
    """The `fitted` names as a frame has them. A round trip through a file makes `0` into `"0"`."""
    spelt = {str(name): name for name in names}
    for name in fitted:
        if str(name) not in spelt:
            raise DeepcrossError(
                f"There is no column {name!r} in X, which the model needs.\n"
                "Give the columns the names that they had in fit, or give an array."
            )
    return [spelt[str(name)] for name in fitted]
