"""Opening an exported file in ONNX Runtime, with more inputs and outputs than it declares.

The file declares only what every caller needs. deepcross also reads its drift counts, and feeds it
pre-tokenised text and the logged values of `serve_as` columns. ONNX Runtime has no setting for
that, so the declarations are added to the model as it is loaded.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

# The part of onnx.proto that is used here. ONNX Runtime installs protobuf, whereas the onnx package
# is not in the install for scoring alone, and takes longer to import than a model takes to load.
SCHEMA = """
name: "deepcross_onnx.proto"
message_type { name: "Model"
  field { name: "graph" number: 7 type_name: "Graph" }
  field { name: "metadata_props" number: 14 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_STRING } }
message_type { name: "Graph"
  field { name: "initializer" number: 5 type_name: "Tensor" label: LABEL_REPEATED }
  field { name: "input" number: 11 type_name: "ValueInfo" label: LABEL_REPEATED }
  field { name: "output" number: 12 type_name: "ValueInfo" label: LABEL_REPEATED } }
message_type { name: "Tensor"
  field { name: "data_type" number: 2 type: TYPE_INT32 }
  field { name: "name" number: 8 type: TYPE_STRING } }
message_type { name: "ValueInfo"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "type" number: 2 type_name: "Type" } }
message_type { name: "Type" field { name: "tensor_type" number: 1 type_name: "TensorType" } }
message_type { name: "TensorType" field { name: "elem_type" number: 1 type: TYPE_INT32 } }
"""
FLOAT = 1


@cache
def _model_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Model"]


def described(content: bytes) -> tuple[dict[str, str], dict[str, int]]:
    """A file's metadata, and the type of each initializer. Both are empty if it is not ONNX."""
    from google.protobuf.message import DecodeError

    try:
        model = _model_class().FromString(content)
    except DecodeError:
        return {}, {}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return metadata, {tensor.name: tensor.data_type for tensor in model.graph.initializer}


def session(content: bytes, folder: Path, inputs: Mapping[str, int], output: str) -> Any:
    """A single-threaded session: it has no pool to wake for one row, or to lose in a fork."""
    import onnxruntime

    added = _model_class()()
    for name, element in inputs.items():
        added.graph.input.add(name=name).type.tensor_type.elem_type = element
    added.graph.output.add(name=output).type.tensor_type.elem_type = FLOAT
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised as well.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    return onnxruntime.InferenceSession(
        content + added.SerializeToString(),  # Concatenated messages parse as one, merged.
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
    )
