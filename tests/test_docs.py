"""The manual is true: its examples run, its links lead somewhere, and its references are whole.

A page's blocks run in order, in a folder that holds train.csv, test.csv, day2.csv, `model` and
the files of `stored_tables`.
Of an `sh` block, the `deepcross` commands run. A `yaml` block that opens with `# NAME.yaml` becomes
that file.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import yaml

import deepcross
from deepcross import cli
from deepcross.api.checks import checked
from deepcross.api.config import layered
from deepcross.data.synthetic import TRUTH, ad_log
from deepcross.serving import server
from deepcross.serving.reload import Reloader
from deepcross.serving.upkeep import Upkeep
from deepcross.settings import read_yaml
from deepcross.training import search

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SURFACE = yaml.safe_load((ROOT / "tests" / "surface.yaml").read_text("utf-8"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each example's language and text. A command is an example by itself."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        if language == "python":
            # With its place in the page, for the traceback.
            yield language, "\n" * text.count("\n", 0, block.start(2)) + body
        elif language == "yaml":
            yield language, body
        elif language == "sh":
            lines = body.replace("\\\n", " ").splitlines()
            found = (re.match(r"(?:\S*/)?deepcross (.*)", line) for line in lines)
            yield from ((language, command[1]) for command in found if command)


def day(number, rows):
    """The demo's log, with the further columns that the guide speaks of."""
    log, random = (
        ad_log(rows, number, search=True).drop_columns(TRUTH),
        np.random.default_rng(number),
    )
    ads = [f"ad{ad}" for ad in range(30)]
    columns = {
        "ad_id": random.choice(ads, rows),
        "ts": 1_700_000_000 + 86_400 * number + 60 * np.arange(rows),
        "history": ["|".join(random.choice(ads, size)) for size in random.integers(4, size=rows)],
        "position": random.integers(1, 4, rows),
        "seconds_on_page": random.integers(60, size=rows),
    }
    kept = ["click", "user_id", "device", "site", "price", "query", "title"]
    columns["purchase"] = log["click"].to_numpy() * random.integers(2, size=rows)
    return pa.table({**{name: log[name] for name in kept}, **columns})


def stored_tables():
    random = np.random.default_rng(0)
    users, ads = ([f"{kind}{number}" for number in range(20)] for kind in ("u", "ad"))
    events = {"user_id": users, "ad_id": ads, "site": ["s1", "s2"], "click": [0, 1]}
    feed = {"user_id": users, "video_id": range(20), "click": [0, 1], "like": [0, 1]}
    feed["watch_ms"] = [0, 1500, 32_000]
    return {
        "events": {name: random.choice(values, 300) for name, values in events.items()},
        "feed": {name: random.choice(values, 300) for name, values in feed.items()},
        "pages": {"page_id": np.arange(300) // 5, "ad_id": ads * 15, "click": [0, 0, 1] * 100},
        "videos": {"video_id": range(20), "topic": ["a", "b"] * 10},
        "users": {"user_id": users, "country": ["de", "fr"] * 10, "age": range(20, 40)},
        "ads": {"ad_id": ads, "category": ["a", "b"] * 10, "bid": random.random(20)},
        "report": {"ad_id": ads * 10, "impressions": [50] * 200, "clicks": [*range(20)] * 10},
        "products": {"sku": [f"sku{n}" for n in range(40)], "category": ["toys", "books"] * 20},
        "purchases": {"user_id": users * 15, "sku": [f"sku{n * n % 37}" for n in range(300)]},
        "visits": {"user_id": users[:2], "site": ["s1", "s2"]},
    }


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for number, (name, rows) in enumerate({"train": 1000, "test": 200, "day2": 200}.items()):
        pyarrow.csv.write_csv(day(number, rows), folder / f"{name}.csv")
    for name, columns in stored_tables().items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")
    shown = pa.concat_tables([day(0, 1000), day(1, 200)]).to_pandas()
    views = shown[shown.click == 1][["ts", "user_id", "ad_id"]].assign(
        ts=shown.ts - 30, kind="cart"
    )
    for name in ("views.csv", "page_views.csv"):
        views.to_csv(folder / name, index=False)
    config = {"training": {"epochs": 1}}
    deepcross.train(folder / "train.csv", label="click", config=config, out=folder / "model")
    return folder


def _serve_nobody(setup, listener, workers):
    Upkeep(Reloader(setup).service, setup.join).tick()


@pytest.fixture
def _in_a_small_world(prepared, tmp_path, monkeypatch, quick_exports):
    """Training stops early, a search ends after its first trial, and a server scores one row."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work"))
    monkeypatch.setattr("deepcross.training.loop.MOST_EPOCHS", 2)
    monkeypatch.setattr("deepcross.api.demo.TRAIN_ROWS", 2000)
    monkeypatch.setattr("deepcross.api.demo.TEST_ROWS", 200)
    tune, listen = search.tune, server.listen
    monkeypatch.setattr(search, "tune", lambda job, minutes, started: tune(job, 0, started))
    monkeypatch.setattr(server, "listen", lambda host, port, no_auth: listen("127.0.0.1", 0))
    monkeypatch.setattr(server, "serve", _serve_nobody)


@pytest.mark.xdist_group("docs")
@pytest.mark.filterwarnings("ignore:Importance is rough")
@pytest.mark.usefixtures("_in_a_small_world")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name != "benchmarks.md" and any(examples(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page):
    names = {"__name__": "example"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page, "exec", dont_inherit=True), names)
        elif language == "yaml":
            checked(layered(read_yaml(text, page.name)))
            if named := re.match(r"# (\S+\.yaml)\n", text):
                Path(named[1]).write_text(text, "utf-8")
                assert deepcross.inspect("train.csv", label="click", config=named[1])["columns"]
        else:
            with pytest.raises(SystemExit) as ended:
                cli.main(shlex.split(text, comments=True))
            assert ended.value.code == 0, text


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_settings_reference_is_that_of_the_code():
    page = runpy.run_path(str(DOCS / "settings.py"))["page"]()
    assert (DOCS / "settings.md").read_text("utf-8") == page, "Run: python docs/settings.py"


def test_the_command_reference_names_every_flag_and_json_key():
    words = set(re.findall(r"[\w-]+", (DOCS / "commands.md").read_text("utf-8")))
    flags = re.findall(r"[\w-]+", " ".join(SURFACE["commands"]))
    keys = [key for line in SURFACE["json_keys"] for key in line.split()[1:] if key != "*"]
    assert {*flags, *keys} - words == set()


def test_the_api_reference_names_every_call_and_argument():
    words = set(re.findall(r"\w+", (DOCS / "api.md").read_text("utf-8")))
    # The layers are on the page of the models.
    calls = [line for line in SURFACE["python"] if not line.startswith("deepcross.nn.")]
    assert set(re.findall(r"[A-Za-z_]\w*", re.sub(r"='?\w+", "", " ".join(calls)))) - words == set()
