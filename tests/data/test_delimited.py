import csv
import io

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from deepcross.data import limits
from deepcross.data.places import files
from deepcross.data.readers import delimited
from deepcross.data.source import Source
from deepcross.data.values import ids, numbers
from deepcross.errors import DeepcrossError, DeepcrossWarning
from deepcross.settings import DataSettings

CLEAN = "click,ad,price\n1,007,1.5\n0,Éa,2\n"
ROWS = [("1", "007", 1.5), ("0", "Éa", 2.0)]
NAMES = ["click", "ad", "price"]


@pytest.fixture
def source(tmp_path):
    def make(content, expect=("click",), saved=False, **settings):
        path = tmp_path / "day.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings = DataSettings(label="click", **settings)
        return Source(path, settings, expect=expect, optional=NAMES, saved=saved)

    return make


def rows(source, **options):
    return [
        row
        for batch in source.batches(NAMES, **options)
        for row in zip(
            ids(batch, "click").to_pylist(),
            ids(batch, "ad").to_pylist(),
            numbers(batch, "price"),
            strict=True,
        )
    ]


def cells(source, name, **options):
    batches = source.batches([name], **options)
    return [cell for batch in batches for cell in batch.columns[name].to_pylist()]


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no final newline": CLEAN.strip(),
    "title": "Clicks; March\n\n" + CLEAN,
    "title that is the label": "click\n" + CLEAN,
    "padded title": "Clicks,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "odd blank rows": CLEAN.replace("\n", "\n,\n  \n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("price", "price,"),
    "trailing in the rows": "click,ad,price\n1,007,1.5,\n0,Éa,2,\n",
    "case and spaces": " Click , AD,Price \n1, 007 , 1.5\n 0,Éa,2 \n",
    "quotes": '"click","ad","price"\n"1","007","1.5"\n0,"Éa",2\n',
    "spaces before quotes": 'click, "ad", price\n1, "007", 1.5\n0, "Éa", 2\n',
    "other order and extras": "price,x,ad,click\n1.5,a,007,1\n2,b,Éa,0\n",
    "unnamed index": ",click,ad,price\n0,1,007,1.5\n1,0,Éa,2\n",
}


@pytest.mark.filterwarnings("ignore:.*get no score")
@pytest.mark.parametrize("expect", [["click"], NAMES, []], ids=["label", "all", "none"])
@pytest.mark.parametrize("form", FORMS)
def test_ways_to_save_a_file_give_the_same_rows(source, form, expect):
    assert rows(source(FORMS[form], expect)) == ROWS


def test_quoted_line_breaks_survive_the_ends_of_blocks(source, monkeypatch):
    monkeypatch.setattr(files.Lines.blocks, "__defaults__", (50,))
    notes = [f'line {n},\n\nsaid "hi"' if n % 3 else "plain" for n in range(100)]
    text = io.StringIO()
    csv.writer(text).writerows([("click", "note"), *((1, note) for note in notes)])
    assert cells(source(text.getvalue()), "note") == notes


def test_quotes_across_every_end_of_a_block_do_not_gather_the_file(source, monkeypatch):
    monkeypatch.setattr(files.Lines.blocks, "__defaults__", (50,))
    monkeypatch.setattr(delimited, "BATCH_BYTES", 500)
    row = '1,"' + "a\n" * 200 + '"\n'
    assert max(map(len, source("click,ad\n" + row * 100).batches(["ad"]))) == 2


@given(st.lists(st.sampled_from([*'",;\t\n\r 1a\0', "click", "\udcff"])), st.booleans())
def test_any_bytes_are_read_or_get_a_message(tmp_path_factory, pieces, skip):
    path = tmp_path_factory.mktemp("csv") / "day.csv"
    path.write_bytes("".join(["click", *pieces]).encode(errors="surrogateescape"))
    message = None
    try:
        read = Source(path, DataSettings(), expect=["click"])
        assert all(map(len, read.batches(read.columns, skipped=[].append if skip else None)))
    except DeepcrossError as error:
        message = str(error)
    assert message is None or "day.csv" in message


@given(
    table=st.lists(st.tuples(*[st.text('ab ,;\t|"\né', max_size=6)] * 2), min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
)
@example(table=[(" ", ' "')], delimiter=",")
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, table, delimiter):
    # Quoted tabs beside line breaks can look just like rows that stray quotes have joined.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set(a + b) for a, b in table))
    path = tmp_path_factory.mktemp("csv") / "day.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([("click", "a", "b"), *((1, *row) for row in table)])
    read = Source(path, DataSettings(), expect=["click"])
    assert list(zip(cells(read, "a"), cells(read, "b"), strict=True)) == table


def test_place_is_the_line_in_the_file(source):
    (batch,) = source('Title\n\nclick,ad\n1,a\n\n0,"b\nb"\n1,c\n').batches(["ad"])
    assert [batch.place(at) for at in range(3)] == [f"day.csv, row {n}" for n in (4, 6, 8)]


def test_long_file_comes_in_bounded_batches_with_true_places(source):
    batches = list(source("click,n\n\n" + "1,2\n" * 70_000).batches(["n"]))
    assert sum(map(len, batches)) == 70_000
    assert max(map(len, batches)) <= limits.BATCH_ROWS
    assert batches[-1].place(len(batches[-1]) - 1) == "day.csv, row 70,002"


def test_empty_line_is_a_row_in_a_file_of_one_column(source):
    assert cells(source("ad\na\n\nb\n", ["ad"]), "ad") == ["a", "", "b"]


@pytest.mark.parametrize("text", ["click,ad,price\n", "click,ad,price", "click,ad,price\n\n,,\n"])
def test_header_alone_yields_nothing(source, text):
    assert source(text).columns == NAMES
    assert list(source(text).batches(NAMES)) == []


FAULTY_ROWS = {
    "1,a\n": "row 4: 2 cells where the file has 3",
    "1,a,b,3\n": "row 4: 4 cells where the file has 3",
    "1,a,b,\n": "row 4: 4 cells where the file has 3",
    '1,"a,3\n': "row 4: a quote is not closed",
    '1,a,"3\n': "row 4: a quote is not closed",
}


@pytest.mark.parametrize("below", ["", "0,z,9\n", '0,"z",9\n'])
@pytest.mark.parametrize("row", FAULTY_ROWS)
def test_malformed_row_is_named_or_else_counted_alone(source, row, below):
    read = source(CLEAN + row + below)
    with pytest.raises(DeepcrossError, match=f"day.csv, {FAULTY_ROWS[row]}"):
        rows(read)
    counts = []
    assert rows(read, skipped=counts.append) == ROWS + [("0", "z", 9.0)] * bool(below)
    assert sum(counts) == 1


def test_two_stray_quotes_in_a_tsv_file_swallow_no_rows(source):
    text = 'click\tad\tprice\n1\t"big\t1\n0\tb\t2\n1\tscreen 15"\t3\n'
    with pytest.raises(DeepcrossError, match="row 2: a quote is not closed"):
        rows(source(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "day.csv is empty"),
        ("\n \n", "day.csv is empty"),
        ("click,ad,ad\n1,a,b\n", "2 columns named 'ad'"),
        ("clicked,ad\n1,a\n", "no label column 'click' in day.csv. Did you mean 'clicked'"),
        ("Title\nclik;ad\n1;a\n", "Did you mean 'clik'"),
        ("1\ta\t3\n0\tb\t4\n", r"(?s)no header.*data\.columns.*--preset criteo"),
        (CLEAN.encode("cp1252"), r"(?s)day.csv, row 3 .* not UTF-8.*data\.encoding"),
        (CLEAN.encode("utf-16"), r"data\.encoding"),
        (CLEAN.encode("utf-16-le"), r"data\.encoding"),
        (b"click,ad,price\n" + b"1,a,2\n" * 20_000 + b"1,\xe9,2\n", "row 20,002 .* not UTF-8"),
        (b"PK\x03\x04\x14\x00", "day.csv cannot be read: File is not a zip"),
        ("click," + ",".join(f"c{n}" for n in range(10_000)), "10,001 columns.*limit is 10,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_unreadable_file_gets_a_message_with_the_cause(source, content, message):
    with pytest.raises(DeepcrossError, match=message):
        rows(source(content))


def test_endless_line_is_refused(source):
    with pytest.raises(DeepcrossError, match="row 4 is longer than the limit"):
        rows(source(CLEAN + "x" * (limits.MAX_ROW_CHARACTERS + 1)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
def test_named_encoding_is_read_and_a_saved_one_spoils_no_plain_file(source, encoding):
    assert rows(source(CLEAN.encode(encoding), encoding=encoding)) == ROWS
    assert rows(source(CLEAN.encode(encoding), encoding=encoding, saved=True)) == ROWS
    assert rows(source(CLEAN, encoding=encoding, saved=True)) == ROWS


@pytest.mark.parametrize("saved", [False, True])
def test_column_names_and_delimiter_serve_only_a_file_with_no_header(source, saved):
    options = {"columns": NAMES, "delimiter": "^", "saved": saved, "expect": NAMES}
    assert rows(source("1^007^1.5\n0^Éa^2\n", **options)) == ROWS
    assert rows(source(FORMS["other order and extras"], **options)) == ROWS


def test_file_to_score_may_lack_both_header_and_label(source):
    read = source("ad\t1.5\nb\t2\n", ["ad", "price"], saved=True, columns=NAMES)
    assert read.columns == ["ad", "price"]
    assert cells(read, "ad") == ["ad", "b"]


def test_file_to_score_may_lack_all_of_its_outcomes_but_not_some(source):
    columns = ["click", "ad", "buy", "price", "shown"]
    given = {"saved": True, "columns": columns, "outcomes": {"buy": {}}, "impressions": "shown"}
    for text in ("a,1.5\nb,2\n", "a,1.5,9\nb,2,9\n"):
        assert cells(source(text, ["ad", "price"], **given), "price") == ["1.5", "2"]
    with pytest.raises(DeepcrossError, match="4 cells in a row"):
        source("1,a,1.5,9\n0,b,2,9\n", ["ad", "price"], **given)


def test_wrong_number_of_column_names_is_refused(source):
    with pytest.raises(DeepcrossError, match=r"2 cells in a row, but data\.columns names 3"):
        source("1,a\n0,b\n", columns=NAMES)


SCORED = {"expect": ["site", "q"], "saved": True}


@pytest.mark.parametrize("ragged", ["", "  \n"], ids=["by Arrow", "by the csv module"])
def test_scoring_tells_of_a_row_of_separators_but_not_of_an_empty_line(source, ragged):
    with pytest.warns(DeepcrossWarning, match="only separators, and get no score: 1, from row 4"):
        assert cells(source("site,q\na,tv\n\n,\nb,pc\n" + ragged, **SCORED), "q") == ["tv", "pc"]


@pytest.mark.parametrize("header", ["site,q", '\ufeff"site","q"', "Site, Q"])
def test_header_of_a_joined_file_is_no_row(source, header):
    with pytest.warns(DeepcrossWarning, match="repeat the header, .*: 1, from row 3"):
        found = cells(source(f"site,q\na,tv\n{header}\nsite,pc\nq,q\n", **SCORED), "q")
    assert found == ["tv", "pc", "q"]


@pytest.mark.filterwarnings("error")
def test_joined_files_train_as_the_files_do(source):
    assert rows(source(CLEAN + ",,\n" + CLEAN)) == ROWS * 2


def test_joined_file_with_its_columns_in_another_order_is_refused(source):
    with pytest.raises(DeepcrossError, match=r"row 3: .* in another order"):
        cells(source("site,q\na,tv\nq,site\npc,b\n", **SCORED), "q")


def test_value_that_equals_the_only_columns_name_is_kept_with_a_word(source):
    with pytest.warns(DeepcrossWarning, match="equal the header, and are scored"):
        assert cells(source("q\ntv\nq\n", ["q"], saved=True), "q") == ["tv", "q"]


@pytest.mark.parametrize(
    "text", ['site,q\na,"big\nb,pc\nc,15"\n', 'q;site\n"big;a\n\npc;b\n15";c\n']
)
def test_two_stray_quotes_that_join_rows_get_a_warning(source, text):
    with pytest.warns(DeepcrossWarning, match=r"row 2: quotes make one row of \d lines"):
        cells(source(text, **SCORED), "q")


@pytest.mark.filterwarnings("error")
def test_ordinary_line_break_in_a_cell_gets_no_warning(source):
    assert cells(source('site,q\na,"x""\ny,z"\n', **SCORED), "q") == ['x"\ny,z']
    assert cells(source('site,q\na,"one, two\nthree"\n', **SCORED), "q") == ["one, two\nthree"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_remedy_names_an_encoding_that_fits(encoding, tmp_path):
    (tmp_path / "day.csv").write_text("click\tad\n1\tcafé\n", encoding)
    with pytest.raises(DeepcrossError, match=rf"--set data\.encoding={encoding}\.$"):
        Source(tmp_path / "day.csv", DataSettings(), expect=["click"])
