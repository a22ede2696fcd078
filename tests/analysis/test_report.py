import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from playwright.sync_api import sync_playwright

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning

SCRIPT, MATHS, CHINESE = "<script>alert(1)</script>", "$x$", "广告位"
IMAGE, LONG = '"><img src=x.png>', "w" * 150
LABEL = "</title>{{ 7 * 7 }}"


def awkward_log(rows, seed):
    random = np.random.default_rng(seed)
    first, second, third = random.integers(2, size=(3, rows))
    logit = 2.0 * (first == second) + 1.5 * (first == third) + 0.5 * (first + second + third) - 3
    columns = {
        LABEL: random.random(rows) < 1 / (1 + np.exp(-logit)),
        SCRIPT: np.array([IMAGE, "新闻"])[first],
        MATHS: np.array([r"$\alpha$", "a&amp;b"])[second],
        CHINESE: np.array([LONG, "a\x01\u202eb"])[third],
        LONG: random.random(rows),
        "bell\x07": random.random(rows),
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    pyarrow.csv.write_csv(awkward_log(4000, 1), folder / "train.csv")
    pyarrow.csv.write_csv(awkward_log(2000, 2), folder / "test.csv")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    training = {"epochs": 2, "learning_rate": 0.02, "embedding_learning_rate": 0.2}
    config = {"model": {"hidden": [64], "counting": False}, "training": training}
    config["features"] = {MATHS: {"kind": "categorical"}}
    return deepcross.train(folder / "train.csv", label=LABEL, model="dcn-v2", config=config)


@pytest.fixture(scope="module")
def result(model, folder):
    return model.report(folder / "test.csv", folder / "report.html")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a file. It may ask for nothing else, and give no message of any kind."""
    context, events = browser.new_context(offline=True), []

    def visit(path, width=1100):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        assert page.locator("script, img, iframe").count() == 0
        return page

    yield visit
    context.close()
    assert events == []


def test_the_page_shows_what_evaluate_and_explain_give(visit, model, result, folder):
    rows = folder / "test.csv"
    assert result == {"evaluate": model.evaluate(rows), "explain": model.explain(rows)}
    page = visit(folder / "report.html")
    assert f"AUC {result['evaluate']['auc']:.4f}" in page.inner_text("#headline")
    charts = page.locator("svg").evaluate_all("all => all.map(svg => svg.ariaLabel)")
    assert charts == [
        *("Lift", "Calibration", "ROC curve", "Precision and recall"),
        *("Learning curve", "Validation AUC", "The model's data flow"),
    ]
    assert page.locator(".ranking i").count() == page.locator(".heat [scope=row]").count() == 5
    best = result["explain"]["crosses"][0]["values"][0]
    assert f"{best['odds']:.2f}" in page.locator(".pair").first.inner_text()
    page.click("text=Settings")
    assert "learning_rate: 0.02" in page.inner_text("pre")
    assert str(folder) not in page.content()


def test_the_page_says_which_columns_have_moved(visit, model, folder):
    rows = awkward_log(300, 3).to_pandas()
    rows[LONG], rows[SCRIPT] = rows[LONG] * 100, "new"
    with pytest.warns(DeepcrossWarning):
        moved = model.report(rows, folder / "moved.html")["evaluate"]["moved"]
    assert [(m["column"], m["change"]) for m in moved] == [
        (SCRIPT, "unseen"),
        (LONG, "out_of_range"),
    ]
    page = visit(folder / "moved.html", width=360)
    assert page.locator("#moved .warning").all_inner_texts() == [m["message"] for m in moved]
    assert "unit may have changed" not in page.inner_text("#warnings")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.usefixtures("result")
def test_names_and_values_stay_text(visit, folder):
    page = visit(folder / "report.html")
    assert LABEL in page.title()
    for part in (".ranking", ".heat", ".flow svg"):
        assert all(name in page.text_content(part) for name in (SCRIPT, MATHS, CHINESE))
    for value in (IMAGE, "新闻", r"$\alpha$", "a&amp;b", r"a\x01\u202eb"):
        assert f"={value}" in page.inner_text("#crosses")


@pytest.mark.usefixtures("result")
def test_the_page_is_readable_on_a_phone(visit, folder):
    page = visit(folder / "report.html", width=360)
    page.locator("details").evaluate_all("all => all.forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scaled = "t => parseFloat(getComputedStyle(t).fontSize) * (t.getScreenCTM?.().a || 1)"
    texts = page.locator("p, td, th, svg text:not([transform])")
    assert min(texts.evaluate_all(f"all => all.map({scaled})")) > 9


def test_the_diagram_is_xml_whose_text_fits_its_boxes(visit, model, tmp_path):
    model.summary(svg=tmp_path / "flow.svg")
    text = "".join(ElementTree.parse(tmp_path / "flow.svg").getroot().itertext())
    assert all(name in text for name in (SCRIPT, MATHS, CHINESE, r"bell\x07"))
    spare = "g => g.querySelector('rect').getBBox().width - g.getBBox().width"
    boxes = visit(tmp_path / "flow.svg").locator("g")
    assert min(boxes.evaluate_all(f"all => all.map({spare})")) > -0.01


def test_a_notebook_shows_the_summary(visit, model, tmp_path):
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{model._repr_html_()}", "utf-8")
    page = visit(tmp_path / "cell.html")
    shown = page.inner_text(".tex2jax_ignore")
    assert all(part in shown for part in (SCRIPT, MATHS, CHINESE, f"{model.valid['auc']:.4f}"))
    assert "Cross network" in page.text_content("svg")


def test_every_kind_of_column_is_reported(visit, kinds_model, kinds_rows, tmp_path):
    kinds_model.report(kinds_rows, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert "position served as 1" in page.inner_text(".ranking")
    assert page.locator(".heat [scope=row]").count() == 9
    assert page.locator(".pair").count() >= 5


def test_warnings_are_on_the_page(visit, model, folder, tmp_path):
    with pytest.warns(DeepcrossWarning, match="trained on train.csv"):
        model.report(folder / "train.csv", tmp_path / "report.html")
    assert "too optimistic" in visit(tmp_path / "report.html").inner_text("#warnings")


def test_one_column_and_one_outcome_still_make_a_page(visit, tmp_path):
    rows = awkward_log(300, 3).select([LABEL, MATHS])
    model = deepcross.train(rows, label=LABEL, config={"training": {"epochs": 1}})
    with pytest.warns(DeepcrossWarning, match="rough"):
        model.report(rows.filter(rows[LABEL]), tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert "all have the same outcome" in page.inner_text("#headline")
    assert "No pair of columns" in page.inner_text("#crosses")


def test_a_failed_report_replaces_nothing(model, folder, tmp_path):
    with pytest.raises(DeepcrossError, match="would overwrite"):
        model.report(folder / "test.csv", folder / "test.csv")
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(DeepcrossError, match="has 0 that count"):
        model.report(awkward_log(0, 0), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == "earlier"


def shop_log(rows, rate, seed=0):
    """The shop `a` has half the rate, and `b` one and a half times it."""
    random = np.random.default_rng(seed)
    shop = random.integers(2, size=rows)
    columns = {
        "relevant": random.random(rows) < rate * (0.5 + shop),
        "shop": np.array(["a", "b"])[shop],
        "ts": 1_704_067_200 + np.arange(rows) * (6 * 86_400 // rows),
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def shop_model():
    config = {"features": {"ts": {"kind": "ignore"}}, "training": {"learning_rate": 0.05}}
    return deepcross.train(shop_log(8000, 0.3), label="relevant", model="logistic", config=config)


@pytest.mark.filterwarnings("ignore:Importance is rough")
@pytest.mark.parametrize(
    ("rows", "ratio", "title"),
    [
        (4000, 1.5, "Forecast: too high"),
        (4000, 0.7, "Forecast: too low"),
        (40_000, 1.05, "Forecast"),  # Sure, but small.
        (40, 1.5, "Forecast"),  # Large, but within the noise.
    ],
)
def test_a_forecast_that_is_far_and_surely_off_is_a_warning(
    visit, shop_model, tmp_path, rows, ratio, title
):
    rate = shop_model.predict({"shop": ["a", "b"]}).mean() / ratio
    figures = shop_model.report(shop_log(rows, rate, 1), tmp_path / "report.html")["evaluate"]
    low, high = figures["intervals"]["calibration_ratio"]
    assert (low < 1 < high) == (rows == 40)
    assert (0.9 < figures["calibration_ratio"] < 1.1) == (rows == 40_000)
    page, off = visit(tmp_path / "report.html"), title != "Forecast"
    assert page.locator("#headline h3").nth(2).inner_text() == title
    colours = page.locator(".big").evaluate_all("all => all.map(p => getComputedStyle(p).color)")
    assert (colours[2] != colours[0]) == off
    assert ("update it with newer rows" in page.inner_text("#headline")) == off


def test_the_page_of_another_label_says_nothing_of_clicks(visit, shop_model, tmp_path):
    rows = shop_log(2000, 0.3, 1)
    shop_model.report(rows, tmp_path / "report.html")
    text = visit(tmp_path / "report.html").inner_text("body")
    assert f"of which {np.sum(rows['relevant'].to_numpy())} had this outcome" in text
    assert "click" not in text
    assert "Joined" not in text


def cells(page, section):
    rows = page.locator(f"{section} tr").all_inner_texts()
    return [row.strip().split("\t") for row in rows[1:]]


def test_the_page_says_what_the_top_rows_capture_beside_a_baseline(visit, shop_model, tmp_path):
    # The shop `b` has 1,000 rows and 450 of the 600 positives. The baseline prefers `a`.
    rows = {
        "relevant": np.repeat([1, 0, 1, 0], [450, 550, 150, 850]),
        "shop": np.repeat(["b", "a"], 1000),
        "old": np.repeat([0.2, 0.4], 1000),
    }
    result = shop_model.report(rows, tmp_path / "report.html", baseline_column="old")
    assert result["evaluate"] == shop_model.evaluate(rows, baseline_column="old")
    page = visit(tmp_path / "report.html", width=360)
    top = cells(page, "#top")
    assert [[*row[:3], row[5]] for row in top] == [
        ["1%", "20", "1.5%", "0.5%"],
        ["5%", "100", "7.5%", "2.5%"],
        ["10%", "200", "15.0%", "5.0%"],
        ["20%", "400", "30.0%", "10.0%"],
    ]
    assert {(row[3], row[4][:-1]) for row in top} == {("45.00%", "1.5")}
    auc, loss = cells(page, "#baseline")
    assert (auc[:3], auc[3], loss[3]) == (["AUC", "0.6786", "0.3214"], "better", "better")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_baseline_of_ranks_is_compared_by_order_alone(visit, shop_model, tmp_path):
    rows = shop_log(2000, 0.3, 1)
    rows = rows.append_column("oracle", pa.array(rows["relevant"].to_numpy() * 7.0))
    rows = rows.append_column("page", pa.array(np.arange(2000) // 5))
    shop_model.report(rows, tmp_path / "report.html", group="page", baseline_column="oracle")
    page = visit(tmp_path / "report.html")
    assert [(row[0], row[2], row[3]) for row in cells(page, "#baseline")] == [
        (name, "1.0000", "worse") for name in ("AUC", "NDCG at 10", "MRR", "AUC within lists")
    ]
    assert "baseline" not in page.inner_text("#top")
    assert "A random order gets 0.500" in page.inner_text("#lists")


def test_a_bar_points_the_way_of_the_effect_in_one_colour(visit, shop_model, tmp_path):
    found = shop_model.report(shop_log(2000, 0.3, 1), tmp_path / "report.html")["explain"]
    a, b = (p / (1 - p) for p in shop_model.predict({"shop": ["a", "b"]}))
    # Half of the donors are of the other shop.
    assert {entry["when"]: entry["odds"] for entry in found["features"][0]["values"]} == {
        "shop=b": pytest.approx((b / a) ** 0.5, rel=0.06),
        "shop=a": pytest.approx((a / b) ** 0.5, rel=0.06),
    }
    page = visit(tmp_path / "report.html")
    assert page.locator(".effects bdi").all_inner_texts() == ["b", "a"]
    track = page.locator(".track").first.bounding_box()
    right, left = (bar.bounding_box() for bar in page.locator(".track i").all())
    middle = pytest.approx(track["x"] + track["width"] / 2, abs=1)
    assert (right["x"], left["x"] + left["width"]) == (middle, middle)
    colours = "all => all.map(bar => getComputedStyle(bar).backgroundColor)"
    assert len(set(page.locator(".track i").evaluate_all(colours))) == 1


def test_a_leak_and_the_joined_tables_are_named_above_the_figures(visit, tmp_path):
    rows, leak = shop_log(1000, 0.3), "<b>No. of views"
    rows = rows.append_column(leak, pa.array(rows["relevant"].to_numpy() * 2.5))
    (tmp_path / "a&b.csv").write_text("shop,town\na,x\nb,y\n")
    config = {"data": {"join": {"shop": tmp_path / "a&b.csv"}}}
    with pytest.warns(DeepcrossWarning, match="as a leak"):
        model = deepcross.train(rows, label="relevant", model="logistic", config=config)
    model.report(rows, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    said = f"Column '{leak}' is left out as a leak."
    assert said in page.locator("header li").all_inner_texts()
    assert "Joined in training: a&b.csv on shop." in page.inner_text("header")


@pytest.mark.filterwarnings("ignore:Nothing was learned")
def test_crosses_are_explained_only_as_far_as_the_page_shows_them(visit, tmp_path, monkeypatch):
    rows = awkward_log(600, 3).select([LABEL, MATHS, SCRIPT])
    model = deepcross.train(rows, label=LABEL, config={"training": {"epochs": 1}})
    found = model.explain(rows)
    monkeypatch.setattr("deepcross.analysis.report.explain_sample", lambda *_: found)

    def text(*odds):
        values = [{"when": ["a=1", "b=2"], "odds": each, "rows": 50} for each in odds]
        found["crosses"][0] |= {"strength": 1.0, "values": values}
        model.report(rows, tmp_path / "report.html")
        return visit(tmp_path / "report.html").inner_text("#crosses")

    bare, listed = text(), text(0.02, 0.001)
    assert "No common pair of values" in bare
    assert not any(words in bare for words in ("2.00", "third column", "vector"))
    assert all(words in listed for words in ("2.00", "\t0.02", "\t<0.01"))


def test_a_backtest_says_on_a_phone_that_its_table_scrolls(visit, tmp_path):
    out = tmp_path / "backtest.html"
    config = {"data": {"time": "ts"}}
    deepcross.backtest(
        shop_log(3000, 0.3), label="relevant", model="logistic", config=config, out=out
    )
    for width, narrow in ((1100, False), (390, True)):
        page = visit(out, width)
        table = page.locator(".scrolls")
        assert table.evaluate("box => box.scrollWidth > box.clientWidth") == narrow
        assert page.get_by_text("Scroll sideways").is_visible() == narrow
        assert page.evaluate("document.documentElement.scrollWidth") == width
    table.evaluate("box => box.scrollLeft = 1000")
    assert table.locator("td").first.bounding_box()["x"] == table.bounding_box()["x"]
