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
from deepcross.data.ids import BASIC, STANDARD, plain_id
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
    if (quick := plain_id(cell)) is not None:
        assert spelt_in_onnx(quick) == expected


@pytest.fixture(scope="module")
def basic_in_onnx():
    return compiled(lambda cells: canonical_in_onnx(cells, BASIC), object)


@settings(max_examples=300)
@given(
    st.floats(1e-306, 1e307) | st.floats(1e-8, 1e17) | st.sampled_from([1e-7, 1e-6, 1e23, 0.3]),
    st.sampled_from(["{:e}", "{:.0e}", "{:.3e}", "{:.18e}", "-{:.14e}"]),
)
def test_an_exponent_has_one_spelling_in_arrow_and_in_onnx(basic_in_onnx, number, form):
    cell = form.format(number)
    assert basic_in_onnx(cell) == BASIC.canonical(pa.array([cell]))[0].as_py()


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_an_epoch_has_one_unit_in_arrow_in_python_and_in_onnx(per_second):
    in_onnx = compiled(from_epoch_in_onnx, np.float64)
    for seconds in (1e8, 1_700_000_000, -2e9, 9.9e10):
        epoch = seconds * per_second
        (read,) = values.times(Batch({"t": pa.array([epoch])}), "t", "UTC")
        assert [read, from_epoch(epoch), in_onnx(epoch)] == pytest.approx([seconds] * 3)
