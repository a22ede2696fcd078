"""The OpenAPI description, which FastAPI writes from a model of the request.

The server does not check requests by that model: `request.py` is quicker, and says more.
"""

from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model

from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.rank import TOP
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import MAX_BODY_BYTES, MAX_CONTAINERS, MAX_DEPTH
from deepcross.serving.request import MAX_ROWS, MAX_SHARED_BYTES, needed_columns

Scalar = str | float | bool | None
_OF_USE_TO_A_CLIENT = ("kind", "separator", "shares", "max_length", "format")
_REFUSALS = {
    400: f"The body is not JSON, or is nested over {MAX_DEPTH} deep.",
    408: "The body took too long to arrive.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, {MAX_ROWS:,} rows or {MAX_CONTAINERS:,} "
    f"lists and objects, or the context's size times the rows is over {MAX_SHARED_BYTES:,} bytes.",
    422: "A column is absent, or a value cannot be read. Rows count from 1.",
    429: "Too many requests are waiting.",
    503: "The server is stopping.",
}


class Answer(BaseModel):
    probabilities: list[float]
    model_id: str


class Predictions(BaseModel):
    predictions: dict[str, list[float]] = Field(description="A list for each outcome, by name.")
    model_id: str


class Ranked(BaseModel):
    order: list[int] = Field(description="Places in `rows`, from 0, best first.")
    scores: list[float]
    model_id: str


class Refused(BaseModel):
    error: str


def document(app: FastAPI, scorer: Scorer) -> dict[str, Any]:
    """Describe the app's routes, and those that score with the model's own columns."""
    cells: dict[str, Any] = {}
    needed = needed_columns(scorer)
    for place, column in enumerate(scorer.manifest.columns):
        metadata = {k: v for k, v in column["settings"].items() if v and k in _OF_USE_TO_A_CLIENT}
        cell = Field(None, alias=column["name"], json_schema_extra={"x-deepcross": metadata})
        if column["name"] in needed:
            cells[f"column_{place}"] = Scalar | list[Scalar], cell
    for place, key in enumerate(sorted(needed - set(scorer.columns))):
        cells[f"key_{place}"] = Scalar, Field(None, alias=key)
    row: Any = create_model("Row", __doc__="A column must be in the context or in a row.", **cells)

    class Query(BaseModel, extra="forbid"):
        rows: list[row] | dict[str, list[Scalar | list[Scalar]]] = Field(
            description=f"Up to {MAX_ROWS:,} rows, or a list of that many values for each column."
        )
        context: row = Field(None, description="Values that all rows share.")

    def predict(query: Query) -> Answer:  # type: ignore[empty-body]
        """The prediction for each row."""

    class RankQuery(Query):
        top: int = Field(TOP, ge=1, description="How many of the best rows to give.")
        weights: dict[str, float] | None = Field(
            None, description="Each outcome's weight in the score. Without it, the first alone."
        )
        times: str | None = Field(None, description="A column to multiply the score by.")

    def rank(query: RankQuery) -> Ranked:  # type: ignore[empty-body]
        """The best rows."""

    described = APIRouter()
    refusals: Any = {k: {"description": v, "model": Refused} for k, v in _REFUSALS.items()}
    answer = Answer if is_plain(scorer.manifest.outcomes) else Predictions
    described.post("/predict", responses=refusals, response_model=answer)(predict)
    described.post("/rank", responses=refusals)(rank)
    routes = [*described.routes, *app.routes]
    return get_openapi(title="deepcross", version=scorer.manifest.model_id, routes=routes)
