from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross import DeepcrossError
from deepcross.settings import DataSettings, TrainingSettings, read_yaml, write_yaml


@pytest.mark.parametrize("text", ["yes", "007", "12:30", "1e3", "2024-03-05"])
def test_yaml_leaves_a_text_setting_as_written(text):
    assert DataSettings.parse(read_yaml(f"positive: {text}", "file"), "data").positive == text


@pytest.mark.parametrize("text", [">50K", "[x", "null", "a: b"])
def test_text_setting_is_taken_as_typed(text):
    assert DataSettings.parse({"positive": text}, "data").positive == text


def test_other_settings_convert_from_text():
    given = {"epochs": "3", "learning_rate": "1e-3", "clip_norm": "null", "scratch": Path("a")}
    training = TrainingSettings.parse(given, "training")
    assert training.model_dump(include=set(given)) == {
        "epochs": 3,
        "learning_rate": 0.001,
        "clip_norm": None,
        "scratch": "a",
    }
    data = DataSettings.parse({"columns": "no,007", "delimiter": "tab"}, "data")
    assert (data.columns, data.delimiter) == (["no", "007"], "\t")


TEXT = st.text("a07 :#'\"*[é\t\n", max_size=6) | st.sampled_from(["null", "~", "no", "<<"])


@given(st.dictionaries(TEXT, TEXT))
def test_written_text_is_read_back(values):
    assert read_yaml(write_yaml({"features": values}), "file") == {"features": values}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lable": "y"}, "no setting data.lable. Did you mean 'label'"),
        ({"label": ["y"]}, r"data.label is \['y'\]"),
        ({"label": " "}, "give a column's name"),
        ({"label": "y", "weight": "y"}, "data.weight is 'y': that column is data.label"),
        ({"timezone": "Paris"}, "such as UTC"),
        ({"timezone": "localtime"}, "such as UTC"),
        ({"encoding": "ansii"}, "codec's name"),
        ({"encoding": "hex"}, "codec's name"),
        ({"delimiter": '"'}, "other than a quote"),
        ({"bad_rows": "drop"}, "'error' or 'skip'"),
        ({"negatives_kept": "nan"}, "data.negatives_kept is 'nan'"),
        ({"outcomes": {"a.b": {"knd": 1}}}, "^There is no setting data.outcomes.a.b.knd. .*'kind'"),
        ({"events": {"v": {"delay": "soon"}}}, "^The setting data.events.v.delay is 'soon': use"),
        ({"events": {"v": {"features": [{}]}}}, "^The setting data.events.v.features.0.stat is n"),
        ({"columns": "[a"}, "not valid YAML"),
        ({"columns": ["a", ["b"]]}, r"data.columns is \['a', \['b'\]\]"),
    ],
)
def test_faulty_setting_is_named_in_one_line(values, message):
    with pytest.raises(DeepcrossError, match=message) as caught:
        DataSettings.parse(values, "data")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {label: y}\ndata: {weight: w}", "on line 2: 'data' is repeated"),
        ("data:\n\tlabel: y", "on line 2"),
        (b"label: caf\xe9", "not valid YAML"),
    ],
)
def test_faulty_yaml_is_named(text, message):
    with pytest.raises(DeepcrossError, match=f"my.yaml .*{message}"):
        read_yaml(text, "my.yaml")
