"""The report is made to be shared, so it shows no value that identifies a person."""

import html

import numpy as np
import pyarrow as pa
import pytest

import deepcross
from deepcross.analysis.privacy import aliases, redacted, without_values
from deepcross.data.batch import Batch
from deepcross.features.stages.columns import columns_of

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


def hidden(name, cells, kind="categorical", **others):
    spec = [{"name": name, "settings": {"kind": kind}, "state": {"timezone": "UTC"}}]
    batch = Batch({n: pa.array(c) for n, c in {name: cells, **others}.items()})
    return set(aliases(columns_of(spec), batch, {name}))


IDENTIFIERS = [
    *("ann@example.com", "https://example.com/?to=ann%40example.com", "+44 20 7946 0958"),
    *("(202) 555-0143", "555-0143", "4915112345678", "06.12.34.56.78", "4111 1111 1111 1111"),
    *("192.0.2.17", "2001:db8::17", "00:00:5e:00:53:af", "123e4567-e89b-12d3-a456-426614174000"),
    "9e107d9d372bb6826bd81d3542a419d6",
]
ORDINARY = ["news", "17", "123456", "0.12345678", "2024-10-06", "4.1.10", "12:30", "300x250"]


@pytest.mark.parametrize("value", IDENTIFIERS)
def test_an_identifier_is_hidden_whatever_its_column_is_called(value):
    assert hidden("c", [value, *ORDINARY] * 10) == {f"c={value}"}


@pytest.mark.parametrize(
    "name", ["user", "userId", "Customer ID", "first_name", "name", "phone2", "client_ip", "author"]
)
def test_a_personal_column_is_hidden_whatever_it_holds(name):
    assert hidden(name, ["ann", "bo"] * 50) == {f"{name}=ann", f"{name}=bo"}


@pytest.mark.parametrize("name", ["user_type", "app_name", "description", "device", "is_user"])
def test_other_columns_keep_their_common_values(name):
    assert hidden(name, ["a", "b"] * 50) == set()


@pytest.mark.parametrize(
    "name",
    ["last(views.user_id by ad_id)", "last(views.author by item where click)", "last(views.user)"],
)
def test_an_event_feature_of_a_personal_column_is_hidden(name):
    assert hidden(name, ["ann", "bo"] * 50) == {f"{name}=ann", f"{name}=bo"}


def test_an_event_feature_is_not_hidden_for_its_key_or_for_a_long_time():
    assert hidden("last(views.kind by session_id)", ["cart", "view"] * 50) == set()
    assert hidden("since_last(views by session_id)", [60, 2_592_000] * 50) == set()


def test_full_names_are_hidden_but_not_places():
    assert hidden("c", ["Ann Lee", "Jo van Dam"] * 50) == {"c=Ann Lee", "c=Jo van Dam"}
    assert hidden("c", ["Ann Lee"] * 50, "text") == {"c has ann", "c has lee"}
    assert hidden("city", ["New York", "San José"] * 50) == set()


def test_the_hours_of_epochs_are_shown():
    assert hidden("t", [1_700_000_000, 1_700_050_000] * 50, "time") == set()


def test_a_rare_value_is_hidden_unless_it_is_a_thing_that_many_users_share():
    cells, users = ["common"] * 1985 + ["rare"] * 15, list(range(2000))
    assert hidden("c", cells, user=users) == {"c=rare"}
    assert hidden("item", cells) == {"item=rare"}
    assert hidden("item", cells, user=users) == set()


def test_a_common_value_of_one_busy_user_is_hidden():
    users = [0] * 300 + list(range(700))
    assert hidden("c", ["den"] * 300 + ["home"] * 700, user_id=users) == {"c=den"}


def test_a_warning_keeps_its_columns_and_loses_its_cells():
    warning = "Column 'note' in the log's row 3 holds 'Ann Lee,7' or \"O'Neil\", from a@b.example."
    assert without_values(warning, ["note"]) == (
        "Column 'note' in the log's row 3 holds (hidden) or (hidden), from (hidden)."
    )


def test_settings_lose_only_personal_constants():
    features = {"user": {"serve_as": 7}, "slot": {"serve_as": 1}, "c": {"serve_as": 2025550143}}
    shown = redacted({"features": features})["features"]
    assert [column["serve_as"] for column in shown.values()] == ["(hidden)", 1, "(hidden)"]


def test_the_page_hides_what_the_result_still_gives(tmp_path):
    random = np.random.default_rng(0)
    who, line, side = random.integers(2, size=(3, 3000))
    logit = 2.0 * (who == side) + 2.0 * (line == side) + who + line - 3
    mails, phones = ["ann@example.com", "bo@example.org"], [2025550143, 2025550178]
    log = pa.table(
        {
            "y": random.random(3000) < 1 / (1 + np.exp(-logit)),
            "a": np.array(mails)[who],
            "b": np.array(phones)[line],
            "side": np.array(["left", "right"])[side],
        }
    )
    config = {
        "features": {"a": {"serve_as": mails[0]}},
        "model": {"hidden": [32], "counting": False},
        "training": {"epochs": 4, "learning_rate": 0.02, "embedding_learning_rate": 0.1},
    }
    model = deepcross.train(log, label="y", model="dcn", config=config)
    result = str(model.report(log, tmp_path / "report.html"))
    page = html.unescape((tmp_path / "report.html").read_text())
    for value in map(str, [*mails, *phones]):
        assert value in result
        assert value not in page
    assert all(words in page for words in ("a=(hidden 1)", "b=(hidden 2)", "side=left"))
