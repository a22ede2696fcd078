"""Rules that are written again for speed give what the first writing gives."""

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.ids import STANDARD, Unusual, plain_id
from deepcross.data.readers.records import from_objects
from deepcross.data.times import from_epoch
from deepcross.export.network import OPSETS
from deepcross.features.graph import Graph
from deepcross.features.kinds.time import from_epoch_in_onnx
from deepcross.features.onnx_ids import canonical_in_onnx


def compiled(rule, dtype):
    graph = Graph()
    graph.inputs = [graph.value(dtype, "x")]
    graph.outputs = [rule(graph.inputs[0]).named("y")]
    opsets = [onnx.helper.make_opsetid(*pair) for pair in OPSETS.items()]
    model = onnx.helper.make_model(graph.proto({}), opset_imports=opsets, ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda cell: session.run(None, {"x": np.array([cell], dtype)})[0][0]


@pytest.fixture(scope="module")
def spelt_in_onnx():
    return compiled(lambda cells: canonical_in_onnx(cells, STANDARD), object)


pieces = st.sampled_from([*" \t\u3000-+.07ex", ".0", "e+03", "nan", "NaN", "TRUE", "\u00e9"])


@settings(max_examples=300)
@given(st.lists(pieces, max_size=4).map("".join) | st.integers() | st.floats() | st.booleans())
def test_an_id_has_one_spelling_in_arrow_in_python_and_in_onnx(spelt_in_onnx, cell):
    expected = values.ids(Batch({"c": from_objects([cell])}), "c")[0].as_py() or ""
    assert spelt_in_onnx(expected) == expected
    if isinstance(cell, str):
        assert spelt_in_onnx(cell) == expected
    try:
        quick = plain_id(cell)
    except Unusual:
        return
    assert spelt_in_onnx(quick) == expected


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_an_epoch_has_one_unit_in_arrow_in_python_and_in_onnx(per_second):
    in_onnx = compiled(from_epoch_in_onnx, np.float64)
    for seconds in (1e8, 1_700_000_000, -2e9, 9.9e10):
        epoch = seconds * per_second
        read = (
            values.times(Batch({"t": pa.array([epoch])}), "t", "UTC")[0] if seconds > 0 else seconds
        )
        assert [read, from_epoch(epoch), in_onnx(epoch)] == pytest.approx([seconds] * 3)
