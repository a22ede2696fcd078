"""Assembling the ONNX file, checking it, and putting it in place."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.external_data_helper import set_external_data

from deepcross.errors import DeepcrossError
from deepcross.export.check import check
from deepcross.export.network import OPSETS, inlined, network_graph
from deepcross.features.encoded import InGraph
from deepcross.features.graph import Graph
from deepcross.outputs import reserved, whole_file
from deepcross.runtime.progress import begin
from deepcross.scoring.onnx import ANOMALIES, MANIFEST
from deepcross.scoring.outcomes import output_names, predicted
from deepcross.trained.scorer import TorchScorer
from deepcross.trained.stacking import rows_in_onnx, stacked_in_onnx

MAX_BYTES = 2_000_000_000
"""What may go in one file, with room to spare below the 2 GiB of a protocol buffer."""


def export(trained: TorchScorer, path: Path) -> dict[str, Any]:
    """Write the file, whole and checked or not at all, and describe it."""
    with reserved(path), whole_file(path) as draft:
        (folder := draft.with_name("staged")).mkdir()
        # The file names its external data, so both are checked under their final names.
        staged, data = folder / path.name, folder / f"{path.name}.data"
        begin("building the ONNX graph")
        model, too_large = _model(trained)
        # Not by `save_as_external_data`, which refuses a name that is in the current folder.
        for tensor in model.graph.initializer if too_large else ():
            if len(tensor.raw_data) > 1024:
                set_external_data(tensor, data.name)
        onnx.save_model(model, staged, "protobuf")
        begin("checking the file")
        difference = check(trained, staged)
        files, size = [path], sum(file.stat().st_size for file in folder.iterdir())
        if data.exists():
            files.append(path.with_name(data.name))
            with whole_file(files[1]) as data_draft:
                data.replace(data_draft)
        staged.replace(draft)
    return {
        "model_id": trained.manifest.model_id,
        "files": [str(file) for file in files],
        "bytes": size,
        "inputs": _inputs(trained),
        "max_difference": difference,
    }


def _model(trained: TorchScorer) -> tuple[onnx.ModelProto, bool]:
    """The model, and whether its weights must go in a second file."""
    graph, inputs = _graph(trained), _inputs(trained)
    # The hash tables are attributes of nodes, which ONNX Runtime wants in the file itself.
    if (hashed := sum(node.ByteSize() for node in graph.nodes)) > MAX_BYTES:
        raise DeepcrossError(
            f"The vocabularies take {hashed:,} bytes, and an ONNX file holds {MAX_BYTES:,}.\n"
            "Lower features.COLUMN.max_values for the largest, or set features.COLUMN.buckets."
        )
    too_large = hashed + sum(array.nbytes for array in graph.constants.values()) > MAX_BYTES
    shapes = {name: each["shape"] for name, each in inputs.items()}
    domains = {"", *(node.domain for node in graph.nodes), "ai.onnx.ml"}
    model = helper.make_model(
        graph.proto(shapes | {name: ["N"] for name in output_names(trained.manifest.outcomes)}),
        opset_imports=[helper.make_opsetid(d, v) for d, v in OPSETS.items() if d in domains],
        ir_version=10,
        producer_name="deepcross",
    )
    metadata = {
        "model_id": trained.manifest.model_id,
        "schema": json.dumps(inputs),
        MANIFEST: trained.manifest.model_dump_json(),
    }
    helper.set_model_props(model, metadata)
    return model, too_large


def _graph(trained: TorchScorer) -> Graph:
    graph, names = Graph(), output_names(trained.manifest.outcomes)
    for name in set(names) & set(trained.columns):
        raise DeepcrossError(
            f"The column {name!r} has the name of the ONNX file's output.\n"
            "Rename it, and train again."
        )
    if not _inputs(trained):
        raise DeepcrossError(
            "Every column has a serve_as, so the ONNX file would have no input.\n"
            "Train with a column that is known when scoring."
        )
    rows = _declared(graph, trained)
    for stage in trained.pipeline.stages:
        rows = stage.export(rows)
    rows = rows_in_onnx(trained.layout, rows)
    logits = inlined(network_graph(trained), stacked_in_onnx(trained.layout, trained.tables, rows))
    predictions = predicted(trained.manifest.outcomes, logits)
    graph.outputs = [predictions.take(at).named(name) for at, name in enumerate(names)]
    trained.pipeline.columns.anomalies.export(rows).named(ANOMALIES)
    return graph


def _declared(graph: Graph, trained: TorchScorer) -> InGraph:
    """Declare an input for each column, except those that `serve_as` stands for."""
    columns = trained.pipeline.columns.by_name
    values = {name: graph.value(c.form.blank.dtype, name) for name, c in columns.items()}
    values |= {trained.group: graph.value(object, trained.group)} if trained.group else {}
    graph.inputs = [value for name, value in values.items() if name not in trained.constants]
    for name, constant in trained.constants.items():
        row = columns[name].form.as_input(columns[name].parse([constant]))
        # It bears the column's name, so that `OnnxScorer` can feed the logged values in its place.
        graph.constants[name] = row
        count = graph.Shape(graph.inputs[0], end=1)
        shape = graph.Concat(count, np.array(row.shape[1:], np.int64), axis=0)
        values[name] = graph.Expand(values[name], shape)
    return InGraph(graph.zeros(graph.inputs[0], 0, np.int64), [], [], values)


def _inputs(trained: TorchScorer) -> dict[str, dict[str, Any]]:
    """What a caller must know of each input."""
    group = {"type": "string", "shape": ["N"], "kind": "group"}
    return {
        name: {
            "type": "string" if column.form.blank.dtype.kind == "O" else "float64",
            "shape": ["N", *column.form.blank.shape],
            **column.settings.model_dump(include={"kind", "separator"}),
            **column.settings.model_dump(include={"rank_as"}, exclude_none=True),
        }
        for name, column in trained.pipeline.columns.by_name.items()
        if name not in trained.constants
    } | ({trained.group: group} if trained.group else {})
