"""Opening an exported file in ONNX Runtime, with more inputs and outputs than it declares.

The file declares only what every caller needs. deepcross also wants its count of unfamiliar
values, and to feed tokens, and the logged values of a `serve_as` column. Protocol buffers that are
joined merge, so a few bytes after the file's own declare all these, without the onnx package.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

# The numbers of fields, and of element types, in onnx.proto.
GRAPH, INPUT, OUTPUT = 7, 11, 12
ELEMENTS = {"float32": 1, "int64": 7, "object": 8, "float64": 11}
LENGTH_FOLLOWS = 2


def session(content: bytes, folder: Path, inputs: Mapping[str, np.dtype], output: str) -> Any:
    """A session on one thread: it has no pool to wake for a row, or to lose in a fork."""
    import onnxruntime

    declarations = [_declared(INPUT, name, dtype) for name, dtype in inputs.items()]
    declarations.append(_declared(OUTPUT, output, np.dtype(np.float32)))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its faults are raised as well.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    return onnxruntime.InferenceSession(
        content + _field(GRAPH, b"".join(declarations)),
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
    )


def _declared(role: int, name: str, dtype: np.dtype) -> bytes:
    """A ValueInfoProto: the name, and a tensor's type with no shape."""
    tensor = _field(1, bytes([1 << 3, ELEMENTS[dtype.name]]))
    return _field(role, _field(1, name.encode()) + _field(2, tensor))


def _field(number: int, body: bytes) -> bytes:
    head, length = [number << 3 | LENGTH_FOLLOWS], len(body)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body
