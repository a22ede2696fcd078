import json

import numpy as np
import pytest

from deepcross import DeepcrossError
from deepcross.data.batch import Batch
from deepcross.data.readers.records import from_objects
from deepcross.features.inference import check_features, decide
from deepcross.settings import DataSettings

ROWS = 200
FLOATS = np.random.default_rng(0).normal(size=(ROWS, 3))


def decided(cells, name="c", **given):
    """`cells` repeat down the column, or are a function of the row's number."""
    cells = [cells(i) if callable(cells) else cells[i % len(cells)] for i in range(ROWS)]
    sample = Batch({name: from_objects(cells), "ad": from_objects([1, 2] * (ROWS // 2))})
    check_features({name: given})
    return decide(sample, [name, "ad"], {name: given}, DataSettings())[0]


KINDS = {
    "numeric": [
        ["1.5", "NA", "", "1e3"],
        [1, 2, None],
        lambda i: FLOATS[i, 0],
        lambda i: "free" if i == 9 else str(i / 7),
        ["1,234", "12", "45,000"],
        ["39,05", "7,50", "12"],
    ],
    "categorical": [
        ["007", "12"],
        [str(2**53), str(2**53 + 1)],
        [True, False],
        ["NA"],
        ["Paris, France", "Austin, TX"],
        ["1.2.3", "1.10", "2.0.1"],
    ],
    "tags": [
        ["a|b", "b", None],
        ["39,68", "39", "9,68,7"],
        [["a", "b"], []],
        [[1.0, 2.0], [3.0]],
        [[1.0, 2.0], [3.0, float("nan")]],
        [[1, 2], [3, 4]],
        [["1.5", "2.5"], ["beta"]],
        ["['a']", "['b']", "[]"],
        lambda i: str([i, i + 1]),
        lambda i: json.dumps([f"tag {i}", f"other {i}"]),
    ],
    "vector": [
        lambda i: FLOATS[i].tolist(),
        lambda i: str(FLOATS[i].tolist()) if i % 2 else None,
        lambda i: str(FLOATS[i]),
        lambda i: "|".join(map(str, FLOATS[i])),
        lambda i: FLOATS[i, : 2 if i == 0 else 3].tolist(),
        ["[0, 0, 0.5]", "[1, 0, 0]"],
        ["[1e-05, 2e-05]"],
        [["1.5", "2.5"]],
        [[0.0, 1.0], [1.0, 0.0]],
        ["[0.0, 1.0]", "[1.0, 0.0]"],
    ],
    "text": [lambda i: f"cheap flights, page {i}", lambda i: f"東京の天気{i}"],
    "time": [["2024-03-05T14:00:00Z", ""], ["05/03/2024"]],
    "ignore": [[None], lambda i: f"request-{i}", lambda i: i],
}


@pytest.mark.parametrize(("kind", "cells"), [(k, c) for k, cases in KINDS.items() for c in cases])
def test_kind_is_inferred(kind, cells):
    assert decided(cells).column.settings.kind == kind


@pytest.mark.parametrize(
    ("name", "kind"),
    [("ts", "time"), ("eventTs", "time"), ("user", "numeric"), ("candidate_id", "numeric")],
)
def test_name_tells_epochs_from_ids(name, kind):
    assert decided([1_700_000_000, 1_700_000_500], name).column.settings.kind == kind


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["39,68", "12,5"], "read as two tags"),
        (lambda i: f"{i % 90}.5 kg", "quantities such as '0.5 kg'"),
        (lambda i: "V" if i < 3 else str(1990 + i % 5), "mostly digits but also holds 'V'"),
    ],
)
def test_doubtful_guess_gets_a_warning_with_the_setting(cells, words):
    warning = decided(cells).warning
    assert words in warning
    assert "features.c.kind=" in warning


@pytest.mark.parametrize(
    ("cells", "given", "separator"),
    [
        (["a,b", "c"], {"kind": "tags"}, ","),
        (["a, b|c", "d, e"], {"kind": "tags"}, "|"),
        (["a b"], {"kind": "tags"}, "|"),
        (["a,b"], {"kind": "tags", "separator": "/"}, "/"),
        (["1, 2", "1"], {"shares": "ad"}, ","),
        (["1 2", "1"], {"kind": "sequence", "shares": "ad"}, " "),
        (["[1, 2]"], {"shares": "ad"}, "|"),
    ],
)
def test_cells_show_the_separator_that_is_not_given(cells, given, separator):
    assert decided(cells, **given).column.settings.separator == separator


@pytest.mark.parametrize(
    ("given", "kind"),
    [({"buckets": 9}, "categorical"), ({"separator": "/"}, "tags"), ({"min_count": 1}, "numeric")],
)
def test_settings_imply_the_only_kind_that_takes_them(given, kind):
    assert decided([1, 2], **given).column.settings.kind == kind


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "numerical"}, "Did you mean 'numeric'"),
        ({"kind": ["numeric"]}, "is no kind"),
        ({"min_cont": 1}, "Did you mean 'min_count'"),
        ({"kind": "time", "bins": 3}, "does not apply to a column of kind time, only to numeric"),
        ({"bins": 3, "buckets": 3}, "No kind of column has all"),
        ({"edges": [2, 1]}, "each larger"),
        ({"format": 3}, "strptime pattern"),
        ({"kind": "sequence"}, "features.c.shares is needed"),
        ({"shares": ["ad"]}, "features.c.shares is"),
        ({"shares": "c"}, "must name a categorical column"),
        ({"shares": "item"}, "must name a categorical column"),
        ({"serve_as": "top"}, "serve_as is 'top', which a column of kind numeric cannot hold"),
        ({"kind": "vector", "serve_as": "1 2"}, "cannot hold"),
    ],
)
def test_faulty_settings_of_a_column_are_named(given, message):
    with pytest.raises(DeepcrossError, match=message):
        decided([1, 2], **given)


@pytest.mark.parametrize(
    ("cells", "warned"),
    [(["17", "1.200"], True), (["17", "1.200", "1.2"], False), (["4.857", "4.860"], False)],
)
def test_points_that_may_mark_thousands_get_a_warning(cells, warned):
    sample = Batch({"c": from_objects(cells)}, decimal_comma=True)
    assert bool(decide(sample, ["c"], {}, DataSettings())[0].warning) == warned


def test_serve_as_that_the_column_never_holds_gets_a_warning():
    assert "'Top', which no sampled row holds" in decided(["top", "side"], serve_as="Top").warning
    assert decided(["top", "side"], serve_as="top").warning is None


def test_settings_for_every_column_go_to_the_kinds_that_have_them():
    sample = Batch({name: from_objects(cells) for name, cells in {"a": "xy", "n": [1, 2]}.items()})
    features = {"*": {"bins": 4, "min_count": 2, "max_length": 3}, "n": {"min_count": 9}}
    check_features(features)
    a, n = (d.column.settings for d in decide(sample, ["a", "n"], features, DataSettings()))
    assert (a.min_count, n.min_count, n.bins) == (2, 9, 4)
