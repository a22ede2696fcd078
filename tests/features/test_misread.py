"""Ordinary ways to write a value, each of which could be misread without a word."""

import datetime as dt
import subprocess
import sys
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross import DeepcrossError
from deepcross.data import zones
from deepcross.data.batch import Batch
from deepcross.data.source import Source
from deepcross.features.encoded import Contents
from deepcross.features.inference import decide
from deepcross.features.stages.columns import Columns, spec_of
from deepcross.settings import DataSettings

ROWS = 240
STEPS = np.random.default_rng(0).permutation(ROWS)
HOURS = [dt.datetime(2024, 4, 26) + dt.timedelta(hours=int(step)) for step in STEPS]
PRICES = np.round(STEPS * 61.25 + 0.5, 2)


def read(data):
    source = Source(data, DataSettings(), expect=[], optional=["c"])  # An object stays whole.
    return Batch.concat(list(source.batches(source.columns)))


def decided(cells, name="c", zone="UTC", **given):
    return decide(read({name: cells}), [name], {name: given}, DataSettings(timezone=zone))[0]


def as_read(decision, cells):
    return decision.column.form.read(read({decision.column.name: cells}))


def encoder(cells, **given):
    """Fits a column, and gives a function from any input to all that the network sees of it."""
    stage = Columns(spec_of([decided(cells, **given).column]), Contents())
    assert stage.by_name, "The column is ignored."
    counters = stage.counters()
    for name, tokens in stage.tokens(stage.read(read({"c": cells}))):
        counters[name].add(tokens)
    stage = stage.grown(counters, 0, admit=True)

    def encode(data):
        rows = stage.apply(stage.read(read(data)))
        return rows.codes.tolist(), [bag.to_pylist() for bag in rows.bags], rows.numbers.tolist()

    return encode


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize("kind", [str, int, float])
@pytest.mark.parametrize(
    ("name", "form"),
    [("ts", "%Y%m%d%H"), ("c", "%Y%m%d%H%M"), ("c", "%Y%m%d%H%M%S"), ("hour", "%y%m%d%H")],
)
def test_times_in_digits_equal_iso_times_in_training_and_in_scoring(name, form, kind, zone):
    digits, iso = [kind(h.strftime(form)) for h in HOURS], [h.isoformat() for h in HOURS]
    expected = [h.replace(tzinfo=ZoneInfo(zone)).timestamp() for h in HOURS]
    for trained_on in (digits, iso, expected):
        decision = decided(trained_on, "ts" if trained_on is expected else name, zone)
        assert (decision.column.settings.kind, decision.warning) == ("time", None)
        for scored in (digits, iso, expected):
            assert as_read(decision, scored).tolist() == expected
            assert as_read(decision, scored[:1]).tolist() == expected[:1]


@pytest.mark.parametrize(
    "form",
    ["%y%m%d%H%M", "%y%m%d%H%M%S", "%Y%m%d_%H", "%Y-%m-%d-%H", "%Y%m%d %H:%M", "%Y%m%dT%H%M%SZ"],
)
def test_other_compact_times_are_times(form):
    cells = [hour.strftime(form) for hour in HOURS]
    decision = decided(cells, "ts")
    assert decision.warning is None
    assert as_read(decision, cells).tolist() == [
        h.replace(tzinfo=dt.UTC).timestamp() for h in HOURS
    ]


def test_an_epoch_that_spells_a_time_of_trainings_years_stays_an_epoch():
    decision = decided(np.linspace(1.4e9, 1.6e9, ROWS).round(), "ts")
    assert as_read(decision, [1712051200]).tolist() == [1712051200]  # Not 5 December 2017.
    minute = list(range(1712051200, 1712051260))
    assert as_read(decided(minute, "ts"), minute).tolist() == minute


def test_days_in_digits_are_times_and_an_impossible_one_is_refused():
    decision = decided([int(h.strftime("%Y%m%d")) for h in HOURS], "day")
    assert as_read(decision, [20240301]).tolist() == [1709251200]
    with pytest.raises(DeepcrossError, match=r"form '%Y%m%d'.*20240230"):
        as_read(decision, [20240230])


def test_digits_that_could_as_well_be_epochs_get_a_warning():
    assert "could as well be epoch seconds" in decided([2024042622, 2024042623] * 20, "ts").warning


MARKS = ["-", "--", "\N{EM DASH}", "?", "#DIV/0!", " $ -  ", "unknown"]


@pytest.mark.parametrize("share", [0.03, 0.08, 0.5])
@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_among_numbers_is_missing_or_gets_the_remedy(mark, share):
    expected = np.where(100 * share > STEPS % 100, np.nan, PRICES)
    cells = [mark if np.isnan(price) else f"{price:.2f}" for price in expected]
    decision = decided(cells)
    assert decision.column.settings.kind == "numeric"
    if mark == "unknown" and share < 0.05:  # So few may be mistakes.
        with pytest.raises(DeepcrossError, match=r"features\.c\.missing=unknown"):
            as_read(decision, cells)
    else:
        np.testing.assert_array_equal(as_read(decision, cells), expected)
        assert ("features.c.missing=unknown" in (decision.warning or "")) == (mark == "unknown")
    np.testing.assert_array_equal(as_read(decided(cells, missing="unknown"), cells), expected)


@pytest.mark.parametrize(
    ("write", "factor"),
    [
        ("${:,.2f}".format, 1),
        (" £ {:,.2f} ".format, 1),
        ("{:.2f} USD".format, 1),
        ("(${:,.2f})".format, -1),
        ("-${:,.2f}".format, -1),
        ("{:.2f}%".format, 0.01),
        (lambda price: f"{price:,.2f}".replace(",", "'"), 1),
        (lambda price: f"{price:,.2f} €".translate(str.maketrans(",.", ".,")), 1),
    ],
)
def test_numbers_as_a_sheet_shows_them_are_numbers(write, factor):
    cells = list(map(write, PRICES))
    decision = decided(cells)
    assert (decision.column.settings.kind, decision.warning) == ("numeric", None)
    np.testing.assert_allclose(as_read(decision, cells), PRICES * factor)
    np.testing.assert_allclose(
        [as_read(decision, [c])[0] for c in cells[:20]], PRICES[:20] * factor
    )


def test_thousands_that_could_be_decimals_are_refused_until_their_mark_is_named():
    cells = [f"{price + 1000:,.0f}" for price in PRICES]
    with pytest.raises(DeepcrossError, match=r"features\.c\.thousands=,"):
        as_read(decided(cells), cells)
    assert as_read(decided(cells, thousands=","), ["13,640"]).tolist() == [13640]
    assert as_read(decided(cells, thousands="."), ["13.640"]).tolist() == [13640]


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda price: f"{price:,.0f} €".replace(",", "."), "points that may mark thousands"),
        (lambda price: f"{price:,.0f}".replace(",", "."), "points that may mark thousands"),
        (lambda price: f"{price:,.2f} lei".replace(",", " "), "holds quantities"),
        ("{:.2f}-".format, "holds quantities"),
        ('="{:.2f}"'.format, "holds quantities"),
        (lambda price: "9000+" if price > 9000 else str(price), "also holds '9000+'"),
    ],
)
def test_numbers_that_are_not_read_for_certain_get_a_warning(write, words):
    assert words in decided(list(map(write, PRICES))).warning


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,428", "842", "12,034", " --"], [1428, 842, 12034, np.nan]),
        (["Rs.201.68", "Rs. 1,23,456", "Rs 5"], [201.68, 123456, 5]),
        (["S/ 201.68", "S/. 1,200.50", "S/5"], [201.68, 1200.5, 5]),
        (["SEK 1,200.50", "kr. 7.25", "1 200 zł", "98元"], [1200.5, 7.25, 1200, 98]),
        (
            ["< 10%", "12.50%", "47.11%", "50%", "> 90%", "--"],
            [0.1, 0.125, 0.4711, 0.5, 0.9, np.nan],
        ),
    ],
)
def test_a_reports_numbers_are_numbers(cells, numbers):
    np.testing.assert_array_equal(as_read(decided(cells * 20), cells), numbers)


@pytest.mark.parametrize("form", ["R {:.2f}", "R{:,.2f}", "B/. {:.2f}", "KSh {:,.0f}"])
def test_prices_in_a_currency_that_is_not_read_get_a_warning(form):
    assert "quantities such as" in decided([form.format(price) for price in PRICES]).warning
    assert not decided([f"R {step}" for step in STEPS] * 2).warning


def test_dates_among_many_words_get_no_advice_to_give_a_format():
    warning = decided([f"2024-06-{day:02}" for day in range(1, 29)] + ["Ongoing"] * 20).warning
    assert "holds times, but also text" in warning


def test_bounds_alone_and_lists_of_short_ids_are_no_numbers():
    assert decided(["<10", ">10"] * 50).column.settings.kind == "categorical"
    assert "thousands" not in decided(["101,205", "330", "205,330,417"] * 50).reason


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%m-%Y"])
def test_the_order_of_day_and_month_is_learned_from_the_column(form):
    decision = decided([hour.strftime(form) for hour in HOURS])
    ambiguous = dt.datetime(2024, 5, 3, tzinfo=dt.UTC)
    assert as_read(decision, [ambiguous.strftime(form)]).tolist() == [ambiguous.timestamp()]


@pytest.mark.parametrize(
    "form",
    [
        "%d avril %Y",
        "%d-APR-%y %I.%M.%S %p",
        "%b %d %H:%M:%S",
        "%Y年%m月%d日(金) %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%dAPR%y",
        "%Y%b%d",
    ],
)
def test_times_that_are_not_read_get_a_warning_that_names_format(form):
    assert "features.c.format=" in decided([hour.strftime(form) for hour in HOURS]).warning


def test_lakhs_are_numbers():
    cells = ["₹6,15,825.00", "₹12,500.50", "₹99.00"] * 20
    assert as_read(decided(cells), cells[:3]).tolist() == [615825, 12500.5, 99]


def test_two_currencies_in_a_column_get_a_warning():
    assert "$ and €" in decided([f"{'$€'[at % 2]}{p}" for at, p in enumerate(PRICES)]).warning


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("c", ["4.1", "4.10", "4.2"]),
        ("c", ["4.1", "4.10", "4.2", "5", "beta"]),
        ("app_version", ["4.9", "4.10", "4.11"]),
        ("c", ["4.1.1", "4.1.10", "4.1"]),
        ("c", ["(0,250]", "(250,500]", "(500,inf]"]),
        ("c", ["[0.5, 1.5)", "[1.5, 2.5)"]),
        ("c", ["(0,250)", "(250,500)"]),
        ("c", ["[0,250]", "(250,500]", "(500,750]"]),
        ("c", ["[0.5, 1.5]", "[1.5, 2.5]"]),
        ("c", ["(0;250]", "(250;500]"]),
        ("c", ["(250,500]", "500+", "unknown", "none"]),
        ("c", ["1,5-2,5", "2,5-3,5"]),
        ("c", ["18-24", "25-34", "65+"]),
        ("c", ["<1,000", "1,000-4,999", "5,000+"]),
        ("c", ["$0 - $9,999", "$10,000 - $24,999"]),
    ],
)
def test_labels_that_look_like_numbers_or_tags_are_categories(name, labels):
    decision = decided(labels * 40, name)
    assert decision.column.settings.kind == "categorical"
    assert as_read(decision, labels).to_pylist() == labels


@pytest.mark.parametrize("cells", [["4.10", "4.25", "5.00"], ["4.1", "4.25", "5"]])
def test_fractions_that_are_all_padded_or_all_bare_are_numbers(cells):
    assert decided(cells * 40).column.settings.kind == "numeric"


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("categorical", "Zürich", "Zu\u0308rich"),
        ("categorical", "한", "\u1112\u1161\u11ab"),
        ("categorical", "\\N", None),
        ("text", "café au lait", "cafe\u0301 au lait"),
        ("tags", "é|b", ["e\u0301", "b"]),
        ("tags", "a|b c", '{a,"b c"}'),
        ("tags", "a", "{a,NULL}"),
        ("tags", None, "{}"),
        ("tags", "a|b", "('a', 'b')"),
    ],
)
def test_spellings_that_are_certainly_one_value_are_one(kind, one, other):
    for trained_on in (one, other):
        filler = ["x", "y"] if isinstance(trained_on, list) else "x|y"
        encode = encoder([trained_on, filler] * 5, kind=kind, min_count=1)
        assert encode({"c": [one]}) == encode({"c": [other]})
        assert encode({"c": [one]}) != encode({"c": ["z"]})


FEW = pd.Series(STEPS % 12)
GAPS = FEW.where(FEW > 0)
STAMPS = pd.Series(HOURS).where(FEW > 0)
FRAMES = {
    "cut": pd.cut(FEW, [0, 4, 8, 12]),
    "cut, from the left": pd.cut(FEW, [0, 4, 8, 12], right=False),
    "cut, with labels": pd.cut(FEW, 3, labels=[1, 2, 3]),
    "qcut": pd.qcut(pd.Series(PRICES), 4),
    "cut of times": pd.cut(STAMPS, 3),
    "intervals": pd.Series([pd.Interval(0.5 * n, 0.5 * n + 1, "both") for n in FEW]),
    "open intervals": pd.Series([pd.Interval(n, n + 1, "neither") for n in FEW]),
    "timedelta": pd.to_timedelta(GAPS * 4567.5 - 9000, "s"),
    "whole days": pd.to_timedelta(GAPS, "D"),
    "months": (STAMPS + pd.to_timedelta(FEW * 30, "D")).dt.to_period("M"),
    "periods of a day": STAMPS.dt.to_period("D"),
    "periods of an hour": STAMPS.dt.to_period("h"),
    "weeks": STAMPS.dt.to_period("W"),
    "timestamps": STAMPS,
    "zoned timestamps": STAMPS.dt.tz_localize("Asia/Tokyo"),
    "dates": STAMPS.dt.date,
    "times of day": STAMPS.dt.time,
    "categories of dates": STAMPS.dt.normalize().astype("category"),
    "nullable integers": GAPS.astype("Int8"),
    "nullable booleans": (FEW > 5).astype("boolean").where(FEW > 0),
    "float32": (GAPS / 10).astype("float32"),
    "float16": (GAPS / 10).astype("float16"),
    "decimals": FEW.map(lambda n: Decimal(n * 25).scaleb(-2)),
    "bytes": FEW.map(lambda n: b"id%d" % n),
    "uuids": FEW.map(lambda n: uuid.UUID(int=n)),
    "dicts": FEW.map(lambda n: {"a": n}),
    "tuples": FEW.map(lambda n: ("a", f"b{n}")),
    "tuples of numbers": FEW.map(lambda n: (n / 7, n / 3)),
    "sets": FEW.map(lambda n: {f"b{n}"} if n % 2 else {"a", f"b{n}"}),
    "lists of numpy's numbers": FEW.map(lambda n: list(np.arange(n % 3 + 1))),
    "arrays": FEW.map(lambda n: np.array([n / 8, 0.5])),
    "sparse": GAPS.astype(pd.SparseDtype(float)),
    "complex": FEW * 1j,
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frames_column_equals_its_dicts_its_csv_and_its_other_resolutions(name, tmp_path):
    frame = pd.DataFrame({"c": FRAMES[name], "n": 0})
    frame.to_csv(tmp_path / "a.csv", index=False)
    encode = encoder(frame["c"])
    expected = encode(frame)
    assert len(set(map(str, zip(expected[0], *expected[1], expected[2], strict=True)))) > 1
    forms = [frame.to_dict("records"), tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")]
    if frame["c"].dtype.kind in "mM":
        forms += [{"c": frame["c"].dt.as_unit(unit)} for unit in ("ms", "us", "ns")]
        forms += [pl.from_pandas(frame), pl.from_pandas(frame).to_dicts()]
    for at, form in enumerate(forms):
        *ids, numbers = encode(form)
        assert ids == list(expected[:2]), at
        # A short float is printed with fewer digits than it has as a Python float.
        slack = {"float32": 1e-6, "float16": 2e-3}.get(name, 0)
        np.testing.assert_allclose(numbers, expected[2], rtol=0, atol=slack)


def test_a_duration_is_its_seconds():
    cells = pd.to_timedelta(STEPS * 1000 - 500, "s").as_unit("s").to_series()
    assert as_read(decided(cells), cells.dt.as_unit("ns")).tolist() == (STEPS * 1000 - 500).tolist()


@given(
    st.sampled_from(["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Tokyo"]),
    st.integers(0, 5 * 10**9),
)
def test_a_zones_offsets_are_those_of_python(zone, start):
    seconds = start + np.arange(0, 400 * 86_400, 86_400 * 7 + 1801.0)
    moments = [dt.datetime.fromtimestamp(s, ZoneInfo(zone)) for s in seconds]
    offsets = np.array([moment.utcoffset().total_seconds() for moment in moments])
    assert zones.offsets_at(seconds, zone).tolist() == offsets.tolist()
    first = [moment.replace(fold=0).timestamp() for moment in moments]
    assert zones.instants(seconds + offsets, zone).tolist() == first


WITHOUT_ZONES = """
import pyarrow as pa
from deepcross.data.batch import Batch
from deepcross.features.forms import Times
cells = {"text": pa.array(["2024-07-01 12:00"]), "stamp": pa.array([0], pa.timestamp("s", "UTC"))}
for name in cells:
    form = Times(name, "Europe/Berlin", None)
    print(*form.read(Batch(cells)), *form.clock(form.read(Batch(cells)))[0])
"""


def test_times_need_no_zones_from_the_system():
    script = 'mount -t tmpfs none /usr/share/zoneinfo || exit 77; exec "$0" -c "$1"'
    hidden = ["sh", "-c", 'unshare -rm true || exit 77; exec unshare -rm "$@"', "-", "sh", "-c"]
    run = subprocess.run([*hidden, script, sys.executable, WITHOUT_ZONES], capture_output=True)
    if run.returncode == 77:
        pytest.skip("needs a mount namespace, in which to hide the system's zones")
    assert run.stdout.split() == [b"1719828000.0", b"12.0", b"0.0", b"1.0"], run.stderr
