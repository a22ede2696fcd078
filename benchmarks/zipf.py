"""Logs of 39 columns of ids, whose frequencies follow Zipf's law."""

import numpy as np
import pyarrow as pa

FIELDS = 39


def drawn(rows, table_rows):
    """The `ids` [rows, fields], their `labels`, and the `sizes` of the fields."""
    random, size = np.random.default_rng(0), table_rows // FIELDS
    row_uniforms = np.cumsum(1 / np.arange(1, size + 1) ** 1.05)
    ranks = np.searchsorted(row_uniforms, random.random((rows, FIELDS)) * row_uniforms[-1])
    logits = random.normal(0, 0.3, size)[ranks].sum(axis=1) / 2
    return {
        # Frequent ids are spread over the table, as they are in a real one.
        "ids": random.permutation(size).astype(np.int32)[ranks],
        "labels": (random.logistic(size=rows) < logits - logits.mean() - 1).astype(np.int8),
        "sizes": np.full(FIELDS, size),
    }


def log(rows, table_rows):
    """As a table of raw values, in which an id is eight hexadecimal digits, as Criteo's are."""
    values = drawn(rows, table_rows)
    spelt = pa.array([f"{n * 2_654_435_761 % 2**32:08x}" for n in range(values["sizes"][0])])
    columns = {f"C{field}": spelt.take(ids) for field, ids in enumerate(values["ids"].T)}
    return pa.table({"label": values["labels"], **columns})
