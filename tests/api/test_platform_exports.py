"""Whole exports, from the file to the scores, with only the label and the impressions named."""

import asyncio
import csv
import json
from datetime import date, timedelta

import httpx
import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross.serving.app import Service

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
RATES = np.linspace(0.005, 0.08, 20)


def counted_rows():
    random = np.random.default_rng(0)
    for day in range(30):
        for ad, rate in enumerate(RATES):
            shown = int(random.lognormal(6, 1.5)) + 1
            yield date(2024, 3, 1) + timedelta(day), ad, shown, random.binomial(shown, rate)


def google():
    yield from (["Ad report"], ["March 1, 2024 - March 30, 2024"])
    yield ["Day", "Ad", "Impr.", "Clicks", "CTR", "Cost", "Avg. CPC"]
    for day, ad, shown, clicks in counted_rows():
        counts = f"{shown:,}", f"{clicks:,}", f"{clicks / shown:.2%}", f"{clicks * 1.3:,.2f}"
        yield [day, f"ad {ad}", *counts, "1.30" if clicks else " --"]
    yield ["", "Total: Account", "9,000,000", "900,000", "10.00%", "1,000.00", "1.30"]


def meta():
    rows = sorted(counted_rows(), key=lambda row: row[1])  # In the order of `Ends`.
    yield [
        *("Reporting starts", "Ad", "Impressions", "Link clicks"),
        *("Result indicator", "CTR (all)", "Ends"),
    ]
    yield [rows[0][0], "", *(sum(row[at] for row in rows) for at in (2, 3)), "", 4, ""]
    for day, ad, shown, clicks in rows:
        results = [clicks, "actions:link_click"] if clicks else ["", ""]
        yield [day, f"ad {ad}", shown, *results, 100 * clicks / shown, date(2024, 6, 1 + ad)]


@pytest.mark.parametrize(
    ("report", "time", "label", "data"),
    [
        (google, "Day", "Clicks", {"impressions": "Impr."}),
        (
            meta,
            "Reporting starts",
            "Link clicks",
            {"impressions": "Impressions", "outcomes": {"Link clicks": {"blank": "zero"}}},
        ),
    ],
)
def test_an_ad_report_gives_each_ad_its_true_rate(report, time, label, data, tmp_path):
    with (tmp_path / "report.csv").open("w", newline="") as file:
        csv.writer(file).writerows(report())
    config = {"data": data}
    model = deepcross.train(tmp_path / "report.csv", label=label, model="logistic", config=config)
    # The cost and the rates are not asked for, so none of them is a feature.
    ads = [
        {time: "2024-03-31", "Ad": f"ad {ad}", "Ends": date(2024, 6, 1 + ad)} for ad in range(20)
    ]
    scores = model.predict(ads)
    assert scores.mean() == pytest.approx(RATES.mean(), rel=0.1)
    assert np.corrcoef(scores, RATES)[0, 1] > 0.95
    assert model._scorer.manifest.data.time == time


def test_nested_rows_score_as_their_flat_form_everywhere(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        {"click": int(random.random() < ad / 5), "p": {"ad": f"a{ad}", "user": {"age": age}}}
        for ad, age in random.integers(5, size=(400, 2)).tolist()
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {"training": {"epochs": 2}}
    model, flat = (
        deepcross.train(data, label="click", model="logistic", config=config)
        for data in (tmp_path / "log.jsonl", pd.json_normalize(rows))
    )
    ads, context = [{"p": {"ad": f"a{ad}"}} for ad in range(5)], {"p": {"user": {"age": 3}}}
    whole = [{"p": ad["p"] | context["p"]} for ad in ads]
    expected = flat.predict(pd.json_normalize(whole))
    assert len(set(expected)) == 5
    for data in (whole, pd.DataFrame(whole), [{"p": json.dumps(row["p"])} for row in whole]):
        assert model.predict(data) == pytest.approx(expected, abs=1e-6)
    assert model.predict(ads, context=context) == pytest.approx(expected, abs=1e-6)

    async def served(body):
        transport = httpx.ASGITransport(Service(model._scorer).app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return (await client.post("/predict", json=body)).json()["probabilities"]

    for body in ({"rows": whole}, {"rows": ads, "context": context}):
        assert asyncio.run(served(body)) == pytest.approx(expected, abs=1e-6)
