from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from deepcross.data import values
from deepcross.data.batch import Batch, RowError
from deepcross.data.limits import MAX_CELL_BYTES, MAX_TOKENS
from deepcross.errors import DeepcrossWarning

NAN = np.nan
MARCH_5_AT_14 = 19_787 * 86_400 + 14 * 3600  # 2024-03-05 is 19,787 days after 1970-01-01


def batch(cells, kind=None, comma=False):
    return Batch({"x": pa.array(cells, kind)}, "day.csv", decimal_comma=comma)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7", " 7 ", "7.0", "7.00", "-7.0"], ["7", "7", "7", "7", "-7"]),
        (["007", "007.0", "1.10", "1e05", "Ab"], ["007", "007.0", "1.10", "1e05", "Ab"]),
        (["", " ", None, "NaN", "NA", "null"], [None, None, None, None, "NA", "null"]),
        ([7.0, NAN, None, -0.0, 1.5, 2.0**60], ["7", None, None, "0", "1.5", str(2**60)]),
        (["1e+16", "-0.0"], ["10000000000000000", "0"]),
        ([True, False, None], ["true", "false", None]),
        (["True", "FALSE"], ["true", "false"]),
        ([Decimal("7.00")], ["7"]),
        ([Decimal("0E-9"), Decimal("1.000000000")], ["0", "1"]),
        (["0E-18"], ["0"]),
        ([b"a", b"\xff"], ["a", "\\xff"]),
        ([None, None], [None, None]),
    ],
)
def test_ids_have_one_spelling(cells, expected):
    found = values.ids(batch(cells), "x")
    found.validate(full=True)
    assert found.to_pylist() == expected
    assert found.dictionary.null_count == 0


@given(st.floats(allow_nan=False))
@example(10_000_000_000.5)
def test_float_is_the_same_id_and_number_once_printed(number):
    native, printed = batch([number]), batch([repr(number)])
    assert values.ids(native, "x").to_pylist() == values.ids(printed, "x").to_pylist()
    assert values.numbers(printed, "x")[0] == number


def test_texts_are_trimmed_and_keep_their_commas():
    assert values.texts(batch([" a b ", "", "1,5"], comma=True), "x").to_pylist() == [
        "a b",
        None,
        "1,5",
    ]


NUMBERS = {"1e3": 1000, "+5": 5, "5.0": 5, " .5 ": 0.5, "-inf": -np.inf, "1,234.5": 1234.5}
NUMBERS |= {"1e999": np.inf, "\N{MINUS SIGN}2": -2, "true": None}
NUMBERS |= dict.fromkeys(["", "NA", "n/a", "null", "\\N", "NaN"], NAN)
NUMBERS |= dict.fromkeys(["free", "1,234", "0x10", "1_0", "5 kg"])


def test_number_is_read_alike_alone_and_among_faulty_cells():
    expected = [NAN if number is None else number for number in NUMBERS.values()]
    faulty = [number is None for number in NUMBERS.values()]
    assert_array_equal(values.try_numbers(batch(list(NUMBERS)), "x"), [expected, faulty])
    alone = [values.try_numbers(batch([cell]), "x") for cell in NUMBERS]
    assert_array_equal(np.hstack(alone), [expected, faulty])


def test_decimal_commas_count_only_in_rows_of_a_semicolon_file():
    european = batch(["1,234", "1.234,5", "2.5", "7,0"], comma=True)
    mixed = Batch.concat([european, batch(["1,234"]), batch([3])])
    assert_array_equal(values.try_numbers(mixed, "x")[0], [1.234, 1234.5, 2.5, 7, NAN, 3])
    assert values.ids(mixed, "x").to_pylist()[3:] == ["7", "1,234", "3"]


def test_point_beside_decimal_commas_is_refused_where_it_could_mean_thousands():
    assert values.numbers(batch(["1.234", "2.5"], comma=True), "x").tolist() == [1.234, 2.5]
    with pytest.raises(RowError, match=r"(?s)holds '1\.234'.*thousands or decimals"):
        values.numbers(batch(["1.234", "2,5"], comma=True), "x")


def test_float32_is_the_number_that_it_prints_as():
    assert values.numbers(batch([0.7], pa.float32()), "x").tolist() == [0.7]


def test_error_names_the_first_faulty_row_and_lists_them_all():
    rows = batch(["x", "1", "free", "2", "n.a."]).take(np.array([1, 2, 3, 4]))
    with pytest.raises(RowError) as caught:
        values.numbers(rows, "x")
    assert str(caught.value) == (
        "day.csv, row 3: column 'x' is numeric, but holds 'free'.\n"
        "Correct the row, or pass --set features.x.missing=free to read it as missing.\n"
        "If the column holds no quantities, pass --set features.x.kind=categorical."
    )
    assert caught.value.rows.tolist() == [1, 3]


def test_weights_are_finite_and_not_negative():
    assert values.weights(batch(["0", "2.5"]), "x").tolist() == [0, 2.5]
    with pytest.raises(RowError, match=r"row 2: .* weight, but is blank") as caught:
        values.weights(batch(["1", "", "-1", "inf", "1e300", "a"]), "x")
    assert caught.value.rows.tolist() == [1, 2, 3, 4, 5]


TIMES = [
    *(str(MARCH_5_AT_14 * 10**digits) for digits in (0, 3, 6, 9)),
    "2024-03-05T14:00:00Z",
    "2024-03-05T14:00:00.000000000Z",
    "2024-03-05 09:00:00-05:00",
    "2024-03-05 15:00:00 +0100",
    "2024-03-05 14:00:00 UTC",
    "2024-03-05T15:00:00",
    " 2024/03/05 15:00",
    "2024/3/5 3:00 PM",
    "5 Mar 2024 15:00",
    "March 5, 2024 15:00:00",
]


def test_time_is_read_alike_alone_and_among_other_forms():
    together = values.times(batch([*TIMES, "", "NA", None]), "x", "Europe/Paris")
    assert_array_equal(together, [MARCH_5_AT_14] * len(TIMES) + [NAN] * 3)
    for cell in [*TIMES, MARCH_5_AT_14, MARCH_5_AT_14 * 1000.0, datetime(2024, 3, 5, 15)]:
        assert values.times(batch([cell]), "x", "Europe/Paris").tolist() == [MARCH_5_AT_14], cell


def test_date_is_midnight_in_the_zone():
    for cell in (date(2024, 3, 5), "2024-03-05"):
        assert values.times(batch([cell]), "x", "Asia/Tokyo")[0] == MARCH_5_AT_14 - 23 * 3600


def test_times_at_a_change_of_clocks_are_read():
    cells = batch(["2024-03-31 02:30", "2024-10-27 02:30"])
    utc = batch(["2024-03-31T01:00Z", "2024-10-27T00:30Z"])
    assert_array_equal(values.times(cells, "x", "Europe/Paris"), values.times(utc, "x", "UTC"))


@pytest.mark.parametrize(
    ("cell", "format"),
    [
        (24030514, "%y%m%d%H"),
        ("24030514.0", "%y%m%d%H"),
        ("05/03/2024 14:00", "%d/%m/%Y %H:%M"),
        ("3/5/24 14:00", "%m/%d/%y %H:%M"),
        ("05.03.2024 14:00:00.000", "%d.%m.%Y %H:%M:%S.%f"),
        ("05/Mar/2024:15:00:00 +0100", "%d/%b/%Y:%H:%M:%S %z"),
        ("05/Mar/2024:14:00:00 +0000", "%d/%b/%Y:%H:%M:%S %z"),
        ("2024-03-05 14:00", "%d/%m/%Y %H:%M"),
    ],
)
def test_format_says_how_times_are_written(cell, format):
    zone = "Asia/Tokyo" if "%z" in format else "UTC"
    assert_array_equal(values.times(batch([cell, None]), "x", zone, format), [MARCH_5_AT_14, NAN])


@pytest.mark.parametrize(
    ("cell", "format", "message"),
    [
        ("05/03/2024", None, r"(?s)day-first and month-first.*features\.x\.format"),
        ("05/03/24 14:00", None, "day-first and month-first"),
        ("2024-02-30", None, "holds '2024-02-30'"),
        ("30/02/2024", "%d/%m/%Y", "holds '30/02/2024'"),
        ("05/03/24", "%Y/%m/%d", "of the form '%Y/%m/%d'"),
        ("soon", None, "holds 'soon'"),
        ("soon", "%Q", "of the form '%Q'"),
        ("inf", None, "holds 'inf'"),
    ],
)
def test_unreadable_time_is_refused(cell, format, message):
    with pytest.raises(RowError, match=message) as caught:
        values.times(batch(["2024-03-05", cell]), "x", "UTC", format)
    assert caught.value.rows.tolist() == [1]


@pytest.mark.parametrize(("cell", "message"), [("45356.58", "spreadsheet"), (20240305, "%Y%m%d")])
def test_number_that_is_probably_not_epoch_seconds_gets_a_warning(cell, message):
    with pytest.warns(DeepcrossWarning, match=message):
        assert values.times(batch([cell]), "x", "UTC")[0] == float(cell)


@pytest.mark.parametrize("cell", ["1.65191E+12", " 1.7E+12 ", "1.65191E+18"])
def test_time_that_a_spreadsheet_rounded_gets_a_warning(cell):
    with pytest.warns(DeepcrossWarning, match="'x' has times that a spreadsheet has rounded"):
        values.times(batch(["1651912345678", cell]), "x", "UTC")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cell", ["1.65191e+12", "1.65191E12", "1.651910000000E+12"])
def test_exact_time_with_an_exponent_gets_no_warning(cell):
    assert values.times(batch([cell]), "x", "UTC")[0] == 1_651_910_000


def test_only_timestamps_and_written_dates_look_like_times():
    for cell in (datetime(2024, 3, 5), date(2024, 3, 5), "2024/03/05 14:00", "05/03/24"):
        assert values.looks_like_times(batch([cell, None]), "x"), cell
    for cell in (MARCH_5_AT_14, "20240305", "10.15.7", "2024-03-05-promo", ""):
        assert not values.looks_like_times(batch([cell]), "x"), cell


@pytest.mark.parametrize(
    "cells",
    [
        ["skipped", "7|8", "", None, "|9||"],
        ["skipped", " 7.0 | 8", "|", " ", "9"],
        ["skipped", "[7, 8]", "[]", None, "['9']"],
        [[0], [7, 8], [], None, [None, 9]],
        [[0.0], [7.0, 8.0], [NAN], None, [9.0]],
    ],
)
def test_lists_come_from_text_or_a_list_column(cells):
    found = values.lists(Batch({"x": pa.array(cells)[1:]}), "x", "|")
    assert found.to_pylist() == [["7", "8"], [], [], ["9"]]
    assert found.offsets.to_pylist() == [0, 2, 2, 2, 3]


def test_comma_between_tags_is_not_a_decimal_comma():
    assert values.lists(batch(["39,68"], comma=True), "x", ",").to_pylist() == [["39", "68"]]


@pytest.mark.parametrize("cell", ["[0.5, -2]", "0.5 -2", "0.5,-2", "[ 0.5\n -2. ]", [0.5, -2]])
def test_vectors_come_from_text_or_a_list_column(cell):
    found = values.vectors(batch([None, cell, cell[:0]]), "x", None)
    assert found.dtype == np.float32
    assert_array_equal(found, [[NAN, NAN], [0.5, -2], [NAN, NAN]])


@pytest.mark.parametrize("cell", ["1 2 3", "1", "1 a", "a a", "1 nan", "1 1e99"])
def test_vector_of_another_length_or_not_of_numbers_is_refused(cell):
    with pytest.raises(RowError, match=f"row 2: .* but holds '{cell}'"):
        values.vectors(batch(["1 2", cell]), "x", 2)


def test_cells_past_the_limits_are_refused():
    assert len(values.ids(batch(["a" * MAX_CELL_BYTES, "b"]), "x")) == 2
    with pytest.raises(RowError, match=r"row 2: .* 1,000,000 bytes"):
        values.texts(batch(["a", "a" * (MAX_CELL_BYTES + 1)]), "x")
    assert len(values.lists(batch([[1] * MAX_TOKENS]), "x", "|")[0]) == MAX_TOKENS
    for cell in ("1|" * MAX_TOKENS + "1", [1] * (MAX_TOKENS + 1)):
        with pytest.raises(RowError, match="50,000 items"):
            values.lists(batch([cell]), "x", "|")


def test_batch_emptied_of_its_rows_still_converts():
    empty = batch(["a"]).take(np.array([], np.int64))
    converted = [
        values.ids(empty, "x"),
        values.numbers(empty, "x"),
        values.times(empty, "x", "UTC", "%Y"),
        values.lists(empty, "x", "|"),
        values.vectors(empty, "x", 2),
    ]
    assert list(map(len, converted)) == [0] * 5


@pytest.mark.parametrize(
    "cell",
    [
        "05/Mar/2024:14:00:00 +0000",
        "[05/Mar/2024:09:00:00 -0500]",
        "05/Mar/2024:23:00:00",
        "Tue, 05 Mar 2024 14:00:00 GMT",
        "Tue, 5 Mar 2024 14:00:00 -0000",
        "5 Mar 2024 15:00 +0100 (CET)",
        "Tue, 05 Mar 2024 09:00:00 EST",
        "Tue Mar 05 14:00:00 +0000 2024",
        "Tue Mar  5 23:00:00 2024",
        "Tuesday, March 5, 2024 11:00 PM",
        "2024年3月5日 23:00",
        "2024年03月05日23時00分00秒",
        "2024년 3월 5일 23시 00분",
    ],
)
def test_times_of_web_logs_mail_and_east_asia(cell):
    cells = batch([cell, "0000-00-00", "0000-00-00 00:00:00"])
    assert values.looks_like_times(cells, "x")
    assert_array_equal(values.times(cells, "x", "Asia/Tokyo"), [MARCH_5_AT_14, NAN, NAN])


def test_numbers_in_the_currencies_of_ad_platforms():
    cells = batch(["THB201.68", "CN¥5.00", "COP1,200.50", "ILS 7"])
    assert values.numbers(cells, "x").tolist() == [201.68, 5, 1200.5, 7]


def test_a_zone_that_is_not_known_is_refused_and_not_dropped():
    with pytest.raises(RowError, match=r"features\.x\.format"):
        values.times(batch(["Tue, 05 Mar 2024 15:00:00 CET"]), "x", "UTC")


def test_a_day_past_the_twelfth_settles_the_order_unless_another_contradicts_it():
    march = MARCH_5_AT_14 - 14 * 3600 + np.array([0, 9, -4]) * 86_400
    cells = batch(["05.03.2024", "14.03.2024", "2024年3月1日"])
    assert_array_equal(values.times(cells, "x", "UTC"), march)
    with pytest.raises(RowError, match="both day-first and month-first"):
        values.times(batch(["14/03/2024", "03/14/2024"]), "x", "UTC")


@pytest.mark.parametrize(
    ("cells", "comma", "counts", "expected"),
    [
        (["1,428", "2,000"], False, True, [1428, 2000]),
        (["1,428", "1,23,456", "1429"], False, True, [1428, 123456, 1429]),
        (["1.428", "9"], True, True, [1428, 9]),
        (["1,428", "9"], True, True, [1428, 9]),
        (["1.000", "9"], False, True, [1000, 9]),
        (["5.000", "12.000"], False, True, [5, 12]),
        (["2.375", "0.5"], False, True, [2.375, 0.5]),
        (["1,428", "9"], False, False, [1428, 9]),
        (["$1,428"], False, False, [1428]),
        (["1,428", "9"], True, False, [1.428, 9]),
        (["1,428", "2,500"], False, False, [NAN, NAN]),
        (["1,428", "0,500", "9"], False, True, [NAN, NAN, 9]),
    ],
)
def test_labels_and_weights_may_have_digit_groups(cells, comma, counts, expected):
    found, invalid = values.quantities(batch(cells, comma=comma), "x", counts)
    assert_array_equal(found, expected)
    assert_array_equal(invalid, np.isnan(expected))
