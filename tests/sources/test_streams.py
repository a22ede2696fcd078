import duckdb
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross import DeepcrossError
from deepcross.data.source import Passes, Source
from deepcross.settings import DataSettings

pytestmark = pytest.mark.xdist_group("stores")


class Once:
    """Has the protocol and nothing else, and counts the batches that are taken."""

    def __init__(self, table, rows=100):
        self.schema, self.batches, self.taken = table.schema, table.to_batches(rows), 0

    def __arrow_c_stream__(self, requested_schema=None):
        def batches():
            for batch in self.batches:
                self.taken += 1
                yield batch

        return pa.RecordBatchReader.from_batches(self.schema, batches()).__arrow_c_stream__()


def test_a_stream_is_read_once_and_trains_the_model_of_its_table(log):
    stream = Once(log.table)
    assert log.train(stream).model_id == log.train(log.table).model_id
    assert stream.taken == len(stream.batches)


def test_queries_of_one_connection_train_validate_and_score(log):
    with duckdb.connect() as connection:
        connection.register("log", log.table)
        rows, valid = connection.sql("from log"), connection.sql("from log limit 500")
        model = log.train(rows, valid=valid)
        expected = log.train(log.table, valid=log.table[:500]).predict(log.csv)
        assert model.predict(rows) == pytest.approx(expected, abs=1e-6)


def test_a_lazy_polars_query_scores_in_batches(log):
    batches = pl.scan_csv(log.csv).collect_batches()
    assert log.model.predict(batches) == pytest.approx(log.scores, abs=1e-6)


def test_a_stream_is_taken_only_as_its_rows_are_needed(log):
    stream = Once(log.table)
    next(Source(stream, DataSettings(), expect=["ad"]).batches(["ad"]))
    assert stream.taken == 11


@given(st.integers(0, 2500), st.integers(1, 3000), st.booleans())
def test_batches_and_digest_do_not_depend_on_how_a_stream_is_cut(rows, cut, encoded):
    ids = pa.array([None if at % 7 == 0 else str(at) for at in range(rows)], pa.string())
    table = pa.table({"id": ids.dictionary_encode() if encoded else ids})

    def read(size):
        passes = Passes(again=True, hashed=True)
        source = Source(Once(table, size), DataSettings(), expect=["id"], passes=passes)
        return [b.columns["id"].to_pylist() for b in source.batches(["id"])], source.digest()

    assert read(cut) == read(10_000)
    assert [cell for batch in read(cut)[0] for cell in batch] == ids.to_pylist()


def test_a_fault_of_the_stream_or_of_a_row_gets_a_message(log):
    def failing():
        yield from log.table.to_batches(2000)[:1]
        raise ConnectionError("the warehouse went away")

    for call in (log.model.predict, log.train):
        with pytest.raises(DeepcrossError, match=r"stream cannot be read: .*warehouse went away"):
            call(pa.RecordBatchReader.from_batches(log.table.schema, failing()))
    prices = pa.array(["1"] * 2999 + ["free"])
    with pytest.raises(DeepcrossError, match="the stream, row 3,000: column 'price'"):
        log.model.predict(Once(log.table.set_column(3, "price", prices)))
