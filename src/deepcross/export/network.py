"""The dense part of the model, as torch exports it."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch

from deepcross.errors import DeepcrossError
from deepcross.features.graph import PREFIX, Value
from deepcross.trained.scorer import TorchScorer

OPSETS = {"": 20, "ai.onnx.ml": 4, "com.microsoft": 1}


def inlined(source: onnx.GraphProto, given: Value) -> Value:
    """Append a graph of one input and one output to the graph of `given`."""
    graph = given.named(source.input[0].name).graph
    graph.nodes += source.node
    graph.constants |= {t.name: onnx.numpy_helper.to_array(t) for t in source.initializer}
    return graph.value("float32", source.output[0].name)


def network_graph(trained: TorchScorer) -> onnx.GraphProto:
    """A graph from the stacked input to the logits, which names no file of this machine."""
    try:
        with _quiet():
            program = torch.onnx.export(
                trained.network,
                (torch.zeros(3, trained.layout.width),),
                dynamic_shapes=({0: torch.export.Dim("N")},),
                opset_version=OPSETS[""],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise DeepcrossError(
            f"torch cannot export the network to ONNX: {reason}\n"
            "Use only operations that torch.onnx.export supports, and no branch on a value."
        ) from error
    assert program is not None
    graph = program.model_proto.graph
    _drop_stack_traces(graph)
    return onnx.compose.add_prefix_graph(graph, f"{PREFIX}network/")


def _drop_stack_traces(graph: onnx.GraphProto) -> None:
    """torch attaches one to each node, with this machine's paths."""
    for node in graph.node:
        node.ClearField("metadata_props")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _drop_stack_traces(attribute.g)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and prints the graph of a trace that fails."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
