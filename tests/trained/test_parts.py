"""Work that is shared gives the scores of the whole network on whole rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross import DeepcrossError
from deepcross.data.batch import Batch
from deepcross.data.joined import Joins
from deepcross.data.readers.frames import FIRST_ROWS
from deepcross.data.readers.records import from_objects
from deepcross.data.tables import load_tables
from deepcross.features.anomalies import count_anomalies
from deepcross.features.kinds.time import Time, TimeSettings
from deepcross.features.stages.columns import FEW, Columns
from deepcross.models import MODELS
from deepcross.models.base import Layout
from deepcross.models.registry import NETWORKS
from deepcross.scoring.outcomes import predicted
from deepcross.scoring.predict import predict
from deepcross.settings import DataSettings
from deepcross.settings.models import model_settings
from deepcross.trained import assembly
from deepcross.trained.parts import MANY_ROWS
from deepcross.trained.stacking import lookups_of, stacked

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


@pytest.fixture(scope="module")
def linear_first_model(train_mixed):
    """Without histories, so that its first layer is a sum over the parts."""
    names = ["ad", "site", "user", "price", "score", "age", "genres", "query", "title", "image"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deepcross.models.auto.AutoSettings.most_counted", lambda self: 3)
        patch.setattr("deepcross.prepare.stages.selection.EVIDENCE", 0)
        return train_mixed("auto", names, matches=[["query", "title"]])


def whole(scorer, rows):
    cells = {name: from_objects([row[name] for row in rows]) for name in scorer.columns}
    encoded = scorer.pipeline.encoder(Batch(cells))
    with torch.no_grad():
        logits = scorer.network(training_input(scorer, encoded)).numpy()
    predictions = predicted(scorer.manifest.outcomes, logits)
    return predictions, count_anomalies(scorer.pipeline.columns, encoded)


def training_input(scorer, encoded):
    """The network's input as training stacks it, which shares no code with the parts."""
    rows = scorer.pipeline.counts.apply(scorer.pipeline.crosses.apply(encoded))
    return stacked(scorer.tables, *lookups_of(scorer.layout, rows))


def test_explanations_get_the_input_and_the_logits_of_training(
    mixed_model, linear_first_model, mixed_log
):
    for scorer in (mixed_model._scorer, linear_first_model._scorer):
        cells = {name: from_objects([row[name] for row in mixed_log]) for name in scorer.columns}
        encoded = scorer.pipeline.encoder(Batch(cells))
        expected = training_input(scorer, encoded)
        torch.testing.assert_close(torch.cat(list(scorer.network_inputs(encoded))), expected)
        with torch.no_grad():
            logits = scorer.network(expected).numpy()
        assert scorer.logits(encoded) == pytest.approx(logits, abs=1e-5)


def joined_to(scorer, patch, **tables):
    patch.setattr(scorer, "joins", Joins(load_tables(DataSettings(join=tables))))


@settings(max_examples=12)
@given(data=st.data())
def test_any_division_of_the_columns_gives_the_same_scores(
    mixed_model, linear_first_model, mixed_log, data
):
    scorer = data.draw(st.sampled_from([linear_first_model, mixed_model]))._scorer
    homes = {name: data.draw(st.sampled_from("rct")) for name in scorer.columns}
    rows = mixed_log[: data.draw(st.sampled_from([1, 5, 60]))]

    def of(row, home):
        return {name: row[name] for name in homes if homes[name] == home}

    context = of(mixed_log[99], "c")
    expected, anomalies = whole(scorer, [row | context | scorer.constants for row in rows])
    given = [of(row, "r") | {"k": at} for at, row in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        table = [of(row, "t") | {"k": at, "x": 0} for at, row in enumerate(rows)]
        joined_to(scorer, patch, k=table[::-1])
        patch.setattr(assembly, "KEPT_NUMBERS", data.draw(st.sampled_from([0, 10**9])))
        found = predict(scorer, data.draw(st.sampled_from([list, tuple]))(given), context)
    assert found.predictions == pytest.approx(expected, abs=1e-6)
    assert found.anomalies == pytest.approx(anomalies, rel=1e-3)


def test_the_default_model_shares_its_first_layer(linear_first_model):
    with torch.no_grad():
        assert linear_first_model._scorer.network.first_linear().periodic


LINEAR_FIRST = ["auto", "dcn", "mlp", "normed"]


def random_network(name, layout):
    chosen = model_settings(
        {"name": "dcn", "batch_norm": True} if name == "normed" else {"name": name}
    )
    network = NETWORKS[chosen.recipe().network](layout, chosen, **chosen.recipe().options).eval()
    for parameter in network.parameters():
        parameter.normal_(0, 0.1)
    return network


@pytest.mark.parametrize("outcomes", [1, 2])
@pytest.mark.parametrize("name", LINEAR_FIRST)
@torch.no_grad()
def test_a_first_layer_summed_over_parts_gives_the_networks_logits(name, outcomes):
    layout = Layout((4, 4), 0, 5, (9, 11), outcomes)
    network = random_network(name, layout)
    first = network.first_linear()
    x, parts = torch.randn(6, layout.dim), np.array_split(np.arange(layout.dim), [3, 6, 7, 10])
    sums = sum(
        first.narrowed(own)([x[:, at] for at in own]) for own in (parts[:1], parts[1:4], parts[4:])
    )
    torch.testing.assert_close(first.rest(sums), network(x))


@torch.no_grad()
def test_every_other_model_gets_its_parts_concatenated():
    """So the test above misses no model, and the test of any division covers the rest."""
    networks = {name: random_network(name, Layout((4, 4), 0, 5, (9, 11), 1)) for name in MODELS}
    split = {
        name
        for name, net in networks.items()
        if hasattr(net, "first_linear") and net.first_linear()
    }
    assert split == set(LINEAR_FIRST) - {"normed"}


def test_a_table_is_encoded_once_and_a_context_once_for_each_call(stored, monkeypatch):
    model, encoded = stored[0], []
    model.predict({"item": ["i1"]}, context={"user": 3})
    model.predict({"item": [" i1"]}, context={"user": 3.0})  # Such keys are encoded apart.
    original = Columns.of_objects
    monkeypatch.delattr(Columns, "read")
    monkeypatch.setattr(
        Columns,
        "of_objects",
        lambda self, cells, count, rest: (
            encoded.append((*cells, count)) or original(self, cells, count, rest)
        ),
    )
    model.predict({"item": ["i1", "i2", "i3"]}, context={"user": 4})
    model.predict({"item": ["i1", "i2", " i3"]}, context={"user": 4.0})
    assert encoded == [(3,), ("user", 1), ("item", 3)]


def test_a_tables_invalid_cell_is_an_error_only_for_its_rows(
    linear_first_model, mixed_log, monkeypatch
):
    scorer = linear_first_model._scorer
    joined_to(scorer, monkeypatch, k={"k": [1, 2], "price": ["5", "free"]})
    context = {name: cell for name, cell in mixed_log[0].items() if name != "price"}
    expected, _ = whole(scorer, [context | {"price": 5}])
    assert linear_first_model.predict([{"k": 1}], context=context) == pytest.approx(
        expected[0], abs=1e-6
    )
    with pytest.raises(DeepcrossError, match="for 'k', row 2: column 'price' is numeric"):
        linear_first_model.predict([{"k": 1}, {"k": 2}], context=context)


def test_a_context_that_overrides_a_tables_column_keeps_no_copy(
    linear_first_model, mixed_log, monkeypatch
):
    scorer, names = linear_first_model._scorer, ["price", "age", "site"]
    joined_to(
        scorer, monkeypatch, k=[{"k": at} | {n: mixed_log[at][n] for n in names} for at in range(9)]
    )
    context = {name: cell for name, cell in mixed_log[0].items() if name not in names}
    sizes, prepare = [], scorer.prepare
    monkeypatch.setitem(vars(scorer), "prepare", lambda c, n: sizes.append(n) or prepare(c, n))
    found = linear_first_model.predict({"k": [4, 2, 4]}, context=context | {"age": 30})
    rows = [context | {n: mixed_log[at][n] for n in names} | {"age": 30} for at in (4, 2, 4)]
    assert found == pytest.approx(whole(scorer, rows)[0][:, 0], abs=1e-6)
    assert sizes == [1, 2]


CELLS = [
    *(None, "", " ", "nan", "True", "NA", "7", " 7.0", "007", "-3", "1e-07", "a b", "é", "\\N"),
    *("7|0", "7||0", "7|nan", "7|0|0|7|7|0", "a, b", "a,b", "d1|d9", [7, "0"], [], "new-1", "a_b"),
    *(0, 7, 7.0, -0.0, 0.1, 0.7, 2.5, 10**17, 2.0**60, np.nan, np.inf, -np.inf, True),
    *(1_700_000_000, "2024-10-06", "2024-02-30", "2024-10-06T02:15:00+03:00", [0.5, 1, 2]),
]


def test_many_strings_of_few_values_are_encoded_as_any_are(mixed_model, mixed_log):
    rows = [row | {"ts": f"2024-03-0{1 + at % 5}"} for at, row in enumerate(mixed_log[:7] * 10)]
    rows = [row | {"history": "7|0" * (at % 2), "age": str(at % 3)} for at, row in enumerate(rows)]
    expected, anomalies = whole(mixed_model._scorer, [row | {"position": 1} for row in rows])
    found = predict(mixed_model._scorer, rows, {})
    assert found.predictions == pytest.approx(expected, abs=1e-6)
    assert found.anomalies == pytest.approx(anomalies, rel=1e-3)


@pytest.mark.parametrize("count", [FEW + 1, FIRST_ROWS + MANY_ROWS])
def test_a_long_frame_scores_as_its_rows_do_in_short_lists(linear_first_model, mixed_log, count):
    rows = mixed_log[:40]
    frame = pd.DataFrame(rows).drop(columns="image").iloc[np.arange(count) % len(rows)]
    context = {"image": rows[0]["image"]}
    expected = linear_first_model.predict([row | context for row in rows])
    found = linear_first_model.predict(frame, context=context)
    assert found == pytest.approx(np.resize(expected, count), abs=1e-6)


@pytest.mark.parametrize("odd", [None, np.nan, np.inf, 2**53 + 1, 10**30, 10**400, "3", " "])
def test_python_numbers_are_parsed_as_a_batch_of_them_is(mixed_model, odd):
    column, cells = mixed_model._scorer.by_name["price"], [0.1, 7, -0.0, odd]
    expected = column.form.read(Batch({"price": from_objects(cells)}))
    np.testing.assert_array_equal(column.parse(cells), expected, strict=True)


def test_a_time_in_utc_is_encoded_alone_as_among_many():
    column = Time("t", TimeSettings(kind="time"), {"timezone": "UTC"})
    times = [None, *range(1_700_000_000, 1_700_700_000, 3599)]
    expected, _ = column.encode(np.array(times, float))
    assert column.encode_few(times)[1][0] == [codes.tolist() for codes in expected]


def test_a_few_cells_are_encoded_as_many_are(mixed_model):
    stage = mixed_model._scorer.pipeline.columns
    for name in stage.by_name:
        one = stage.only(lambda columns, name=name: columns == (name,))
        for cell in CELLS:
            both = []
            for in_full in ((), [name]):
                try:
                    rows = one.of_objects({name: [cell]}, 1, in_full)
                    numbers = pytest.approx(rows.numbers) if in_full else rows.numbers
                    both.append([rows.codes.tolist(), [b.to_pylist() for b in rows.bags], numbers])
                except DeepcrossError as error:
                    both.append(str(error))
            assert both[1] == both[0], (name, cell)
