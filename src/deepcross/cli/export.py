"""The command that writes a model as one ONNX file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepcross.cli import options as o
from deepcross.cli import show


def export(
    model: o.ModelPath,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Write one ONNX file that takes raw column values, and check it against the model."""
    o.spare(out, model)
    with o.loaded(model, threads) as loaded:
        result = loaded.export(out)
    if json:
        show.as_json(result)
    else:
        show.line(
            f"Wrote {' and '.join(result['files'])}: {result['bytes'] / 1e6:,.1f} MB, "
            f"{len(result['inputs'])} inputs. On the rows that it was checked with, it differs "
            f"from the model by at most {result['max_difference']:.1e}."
        )
