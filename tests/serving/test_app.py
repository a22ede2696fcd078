"""The routes, against a real server process."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

COLUMNS = ["ad", "site", "price", "genres", "query", "ts", "history", "image"]


def scores(client, rows, **more):
    answer = client.post("/predict", content=json.dumps({"rows": rows, **more}))
    assert answer.status_code == 200, answer.text
    return answer.json()["probabilities"]


def refusal(client, body, status=422):
    answer = client.post("/predict", content=body if isinstance(body, bytes) else json.dumps(body))
    assert answer.status_code == status, answer.text
    return answer.json()["error"]


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_answers_are_those_of_python(client, served, rows):
    answer = client.post("/predict", json={"rows": rows}).json()
    assert answer == {
        "probabilities": pytest.approx(served.predict(rows), abs=1e-6),
        "model_id": served.model_id,
    }
    assert np.ptp(answer["probabilities"]) > 1e-3


def test_no_rows_get_no_probabilities(client):
    assert scores(client, []) == scores(client, {}) == scores(client, {"ad": []}) == []


def test_rows_may_be_an_object_of_lists(client, rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert scores(client, columns) == scores(client, rows)
    columns["price"][2] = "free"
    assert refusal(client, {"rows": columns}).startswith("the request, row 3: column 'price' ")


def test_brackets_in_strings_count_for_nothing(client, rows):
    note = '"[new] {\\' * 110_000
    assert scores(client, [rows[0] | {"note": note}]) == scores(client, rows[:1])


def test_nesting_up_to_the_stated_limit_is_read(client, rows):
    trace = json.loads("[" * 197 + "1" + "]" * 197)  # Within the body, its rows and a row.
    assert scores(client, [rows[0] | {"trace": trace}]) == scores(client, rows[:1])
    assert "nested 201 deep" in refusal(client, {"rows": [rows[0] | {"trace": [trace]}]}, 400)


def test_numbers_and_lists_may_arrive_as_strings(client, rows):
    def spelt(value):
        return "|".join(map(str, value)) if isinstance(value, list) else str(value)

    text = [{k: spelt(v) for k, v in row.items()} | {"image": str(row["image"])} for row in rows]
    assert scores(client, text) == pytest.approx(scores(client, rows), abs=1e-6)


def test_null_nan_and_an_absent_key_are_all_missing(client, rows):
    absent = {key: value for key, value in rows[0].items() if key != "price"}
    forms = [absent, absent | {"price": None}, absent | {"price": float("nan")}, rows[0]]
    *missing, present = scores(client, forms)
    assert missing == pytest.approx([missing[0]] * 3, abs=1e-6)
    assert abs(present - missing[0]) > 1e-6


def test_context_is_as_if_every_row_held_it(client, rows):
    context = {key: value for key, value in rows[5].items() if key != "ad"}
    ads = [{"ad": ad} for ad in range(500)]
    expected = pytest.approx(scores(client, [context | ad for ad in ads]), abs=1e-6)
    assert scores(client, ads, context=context) == expected
    assert scores(client, ads, context={k.upper(): v for k, v in context.items()}) == expected


def test_a_serve_as_column_takes_its_constant_whatever_is_sent(client, rows):
    assert scores(client, [row | {"position": 2} for row in rows]) == scores(client, rows)


def test_unused_columns_may_hold_anything(client, rows):
    assert scores(client, [row | {"trace": {"a": [[]]}} for row in rows]) == scores(client, rows)


def test_a_byte_order_mark_is_accepted(client, rows):
    answer = client.post("/predict", content=json.dumps({"rows": rows}).encode("utf-8-sig"))
    assert answer.json()["probabilities"] == scores(client, rows)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("price", "free"),
        ("price", [1, 2]),
        ("ts", "yesterday"),
        ("image", [0.5, 0.5]),
        ("image", [0.5, "x", 1]),
        ("history", [[1], [2]]),
        ("site", {"name": "news"}),
        pytest.param("query", "x" * 1_000_001, id="long"),
    ],
)
def test_a_bad_value_is_named_by_row_and_column(client, rows, column, value):
    shared = refusal(client, {"rows": rows[:2], "context": {column: value}})
    assert shared.startswith(f"the context: column {column!r} ")
    rows[2][column] = value
    message = refusal(client, {"rows": rows})
    assert message.startswith(f"the request, row 3: column {column!r} ")
    assert "--set" not in message


def test_an_absent_column_is_named_with_its_likely_misspelling(client, rows):
    rows[0]["prise"] = rows[0].pop("price")
    message = refusal(client, {"rows": rows[:1]})
    assert "no column 'price' in the request" in message
    assert "Did you mean 'prise'?" in message


def test_strings_are_never_read_as_paths(client, rows, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps(rows[0]))
    assert "row 1 is" in refusal(client, {"rows": [str(path)]})
    assert "not a list" in refusal(client, {"rows": str(path)})


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b'{"rows": [{"ad": 1}', 400, "line 1 column 19"),
        (b'{"rows": [{"ad": "\xff"}]}', 400, "not JSON"),
        (b'{"rows": [{"ad": "\\ud800"}]}', 400, "not JSON"),
        pytest.param(b"[" * 100_000, 400, "not JSON", id="deep"),
        pytest.param(b"9" * 100_000, 400, "not JSON", id="long number"),
        ([{"ad": 1}], 422, "not an object"),
        ({}, 422, '"rows" is null'),
        ({"row": []}, 422, "Did you mean 'rows'?"),
        ({"rows": [{}, 5]}, 422, "row 2 is 5"),
        ({"rows": [], "context": [1]}, 422, '"context" is [1]'),
        ({"rows": [{"ad": [[]] * 200_000}]}, 413, "opening brackets"),
        pytest.param(b"[" * 300 + b"]" * 300, 400, "300 deep, and the limit is 200", id="nested"),
        ({"rows": [{}] * 10_001}, 413, "the limit is 10,000"),
        ({"rows": {"ad": [1] * 10_001}}, 413, "the limit is 10,000"),
        ({"rows": {"ad": 1}}, 422, "column 'ad' is 1, not a list"),
        ({"rows": {"ad": [1, 2], "ts": [1]}}, 422, "'ts' has 1 values, but 'ad' has 2"),
        ({"rows": [{}] * 10_000, "context": {"query": "x" * 2000}}, 413, "16,777,216"),
        ({"rows": [{str(key): 1 for key in range(1100)}]}, 422, "names 1,100 columns"),
    ],
)
def test_a_malformed_or_oversized_request_is_refused(client, body, status, words):
    assert words in refusal(client, body, status)


def test_as_many_rows_as_the_limit_are_scored(client, rows):
    assert len(scores(client, [{}] * 10_000, context=rows[1])) == 10_000


def test_a_body_of_no_stated_length_is_cut_off_at_the_limit(client):
    answer = client.post("/predict", content=iter([b" " * 2**20] * 9))
    assert answer.status_code == 413
    assert "8,388,608 bytes" in answer.json()["error"]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
SCALARS |= st.sampled_from([10**400, -(2**63), 2**64, "1e999", "[1, 2", "9999-99-99", "\0"])
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.lists(st.lists(SCALARS, max_size=1))
CHANGES = st.dictionaries(st.sampled_from(COLUMNS), VALUES, max_size=2)


@settings(max_examples=60)
@given(changes=st.lists(CHANGES, max_size=3), context=CHANGES)
def test_any_json_gets_probabilities_or_a_named_column(client, log, changes, context):
    rows = [log[1] | change for change in changes]
    answer = client.post("/predict", content=json.dumps({"rows": rows, "context": context}))
    if answer.status_code == 200:
        assert [0 < p < 1 for p in answer.json()["probabilities"]] == [True] * len(rows)
    else:
        assert answer.status_code == 422
        assert "column '" in answer.json()["error"]


def test_concurrent_clients_each_get_their_own_answer(client, served, rows):
    def ask(number):
        if number % 4 == 0:
            refusal(client, {"rows": [rows[0] | {"price": "free"}]})
        return scores(client, [rows[number % 20]])[0]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(80)))
    assert answers == pytest.approx(np.tile(served.predict(rows), 4), abs=1e-6)


def test_health_names_the_model(client, served):
    assert client.get("/health").json() == {"status": "ok", "model_id": served.model_id}


def test_openapi_lists_the_columns_that_a_client_must_send(client):
    document = client.get("/openapi.json").json()
    body = document["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"] == {"$ref": "#/components/schemas/Query"}
    query, columns = (document["components"]["schemas"][n]["properties"] for n in ("Query", "Row"))
    as_rows, as_columns = query["rows"]["anyOf"]
    assert as_rows["items"]["$ref"] == query["context"]["$ref"] == "#/components/schemas/Row"
    assert as_columns["additionalProperties"]["type"] == "array"
    assert list(columns) == COLUMNS
    history = {"kind": "sequence", "separator": "|", "shares": "ad", "max_length": 4}
    assert columns["history"]["x-deepcross"] == history


@pytest.mark.parametrize(("path", "status"), [("/docs", 404), ("/redoc", 404), ("/predict", 405)])
def test_other_routes_are_told_which_exist(client, path, status):
    answer = client.get(path)
    assert answer.status_code == status
    assert "POST /predict" in answer.json()["error"]


def test_metrics_count_requests_rows_and_anomalous_values(client, rows):
    before = metrics(client)
    scores(client, [rows[0] | {"site": site} for site in ("news", "new", "newer", None)])
    refusal(client, {"rows": 1})
    after = metrics(client)
    expected = {
        ("deepcross_requests_total", "200"): 1,
        ("deepcross_requests_total", "422"): 1,
        ("deepcross_request_seconds_count",): 2,
        ("deepcross_rows_total",): 4,
        ("deepcross_unseen_values_total", "site"): 2,
        ("deepcross_missing_values_total", "site"): 1,
        ("deepcross_unseen_values_total", "ad"): 0,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == expected
    share = after["deepcross_unseen_values_total", "site"] / after["deepcross_rows_total",]
    assert after["deepcross_unseen_share", "site"] == pytest.approx(share)
    assert after["deepcross_unseen_share_in_training", "site"] == 0


def test_metrics_show_numbers_and_vectors_that_have_moved(client, rows):
    before = metrics(client)
    odd = [rows[0] | {"price": 9000, "image": image} for image in ([50, 50, 50], None)]
    count = int(before["deepcross_rows_total",]) // 4 + 20
    scores(client, odd * count)
    after = metrics(client)
    expected = {
        ("deepcross_out_of_range_values_total", "price"): 2 * count,
        ("deepcross_out_of_range_values_total", "image"): count,
        ("deepcross_missing_values_total", "image"): count,
        ("deepcross_out_of_range_values_total", "site"): 0,
    }
    assert {key: after[key] - before[key] for key in expected} == expected
    moved = {key[1:] for key, value in after.items() if key[0].endswith("moved") and value}
    assert {frozenset(key) for key in moved if "out_of_range" in key} == {
        frozenset([name, "out_of_range"]) for name in ("price", "image")
    }
