"""The OpenAPI description, which FastAPI writes from a model of the request.

The server does not check requests by that model: `request.py` is quicker, and says more.
"""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, Field, create_model

from deepcross.scoring.scorer import Scorer
from deepcross.serving.request import MAX_BODY_BYTES, MAX_BRACKETS, MAX_ROWS, MAX_SHARED_BYTES

Scalar = str | float | bool | None
_OF_USE_TO_A_CLIENT = ("kind", "separator", "shares", "max_length", "format")
_REFUSALS = {
    400: "The body is not JSON.",
    408: "The body took too long to arrive.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, {MAX_ROWS:,} rows or {MAX_BRACKETS:,} "
    f"opening brackets, or the context's size times the rows is over {MAX_SHARED_BYTES:,} bytes.",
    422: "A column is absent, or a value cannot be read. Rows count from 1.",
    429: "Too many requests are waiting.",
}


class Answer(BaseModel):
    probabilities: list[float]
    model_id: str


class Refused(BaseModel):
    error: str


def document(app: FastAPI, scorer: Scorer) -> None:
    """Describe /predict with the model's own columns."""
    cells: dict[str, Any] = {}
    for place, column in enumerate(scorer.manifest.columns):
        facts = {k: v for k, v in column["settings"].items() if v and k in _OF_USE_TO_A_CLIENT}
        cell = Field(None, alias=column["name"], json_schema_extra={"x-deepcross": facts})
        if column["name"] not in scorer.constants:
            cells[f"column_{place}"] = Scalar | list[Scalar], cell
    row: Any = create_model("Row", __doc__="A column must be in the context or in a row.", **cells)

    class Query(BaseModel, extra="forbid"):
        rows: list[row] = Field(max_length=MAX_ROWS)
        context: row = Field(None, description="Values that all rows share.")

    def predict(query: Query) -> Answer:  # type: ignore[empty-body]
        """The probability of a click for each row."""

    # Requests go to the first route of a path, so this one only describes it.
    refusals: Any = {k: {"description": v, "model": Refused} for k, v in _REFUSALS.items()}
    app.post("/predict", responses=refusals)(predict)
