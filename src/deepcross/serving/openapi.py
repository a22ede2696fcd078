"""The OpenAPI description, which FastAPI writes from pydantic models of the bodies.

The server does not check requests by them: its own checks are quicker, and say more.
"""

from typing import Annotated, Any

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model

from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.rank import TOP
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import MAX_BODY_BYTES, MAX_CONTAINERS, MAX_DEPTH
from deepcross.serving.request import MAX_ROWS, MAX_SHARED_BYTES, needed_columns

Scalar = str | float | bool | None
Share = Annotated[float, Field(ge=0, le=1, description="The share of slots to fill at random.")]
_OF_USE_TO_A_CLIENT = ("kind", "separator", "shares", "max_length", "format")
_REFUSALS = {
    400: f"The body is not JSON, or is nested over {MAX_DEPTH} deep.",
    401: "The server has a token, and it is absent or wrong.",
    404: "Feedback names a request that is unknown or has expired.",
    408: "The body took too long to arrive.",
    409: "There is no store, or an idempotency key or an outcome was used with other values.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, {MAX_ROWS:,} rows or {MAX_CONTAINERS:,} "
    f"lists and objects, or the context's size times the rows is over {MAX_SHARED_BYTES:,} bytes.",
    422: "A column is absent, or a value cannot be read. Rows count from 1.",
    429: "Too many requests are waiting.",
    503: "The server is stopping, or its store did not take a write.",
}


class Answer(BaseModel):
    probabilities: list[float]
    model_id: str


class Predictions(BaseModel):
    predictions: dict[str, list[float]] = Field(description="A list for each outcome, by name.")
    model_id: str


class Listed(BaseModel):
    scores: list[float]
    propensities: list[float] = Field([], description="Each item's probability of its slot.")
    request_id: str | None = Field(None, description="With a store. Null if the store failed.")
    model_id: str


class Ranked(Listed):
    order: list[int] = Field(description="Places in `rows`, from 0, best first.")


class Recommended(Listed):
    items: list[str]


class RecommendQuery(BaseModel, extra="forbid"):
    """The best items of the whole catalogue."""

    context: dict[str, Scalar] = Field(description="The user's column, and perhaps the time.")
    top: int = Field(TOP, ge=1, description="How many items to give.")
    exclude: list[Scalar] = Field([], description="Items to leave out.")
    where: dict[str, list[Scalar]] = Field({}, description="The allowed values of item columns.")
    repeats: bool | None = Field(None, description="Whether the user's own items may come again.")
    explore: Share = 0


class Feedback(BaseModel, extra="forbid"):
    """Add outcomes to an item that was returned. A repeat counts once."""

    request_id: str
    position: int = Field(ge=0, description="The item's place in the answer, from 0.")
    outcomes: dict[str, Scalar] = Field(description="Values by the names of the model's labels.")


class Events(BaseModel, extra="forbid"):
    """Add events, all or none. A retry with the same `Idempotency-Key` header counts once."""

    table: str
    rows: list[dict[str, Scalar]] | dict[str, list[Scalar]]


class Accepted(BaseModel):
    accepted: int


class Refused(BaseModel):
    error: str


def document(app: FastAPI, scorer: Scorer, token: bool) -> dict[str, Any]:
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
        """The prediction for each row."""

        rows: list[row] | dict[str, list[Scalar | list[Scalar]]] = Field(
            description=f"Up to {MAX_ROWS:,} rows, or a list of that many values for each column."
        )
        context: row = Field(None, description="Values that all rows share.")

    class RankQuery(Query):
        """The best rows."""

        top: int = Field(TOP, ge=1, description="How many of the best rows to give.")
        weights: dict[str, float] | None = Field(
            None, description="Each outcome's weight in the score. Without it, the first alone."
        )
        times: str | None = Field(None, description="A column to multiply the score by.")
        explore: Share = 0

    answer = Answer if is_plain(scorer.manifest.outcomes) else Predictions
    bodies: dict[str, Any] = {"predict": (Query, answer), "rank": (RankQuery, Ranked)}
    if scorer.manifest.recommender:
        bodies = {"recommend": (RecommendQuery, Recommended)}
    bodies |= {"events": (Events, Accepted), "feedback": (Feedback, Accepted)}
    refusals: Any = {k: {"description": text, "model": Refused} for k, text in _REFUSALS.items()}
    described = APIRouter(responses=refusals)
    for name, (takes, gives) in bodies.items():

        def route(query: takes) -> gives: ...  # type: ignore[valid-type]

        described.post(f"/{name}", name=name, description=takes.__doc__)(route)
    routes = [*described.routes, *app.routes]
    whole = get_openapi(title="deepcross", version=scorer.manifest.model_id, routes=routes)
    if token:
        whole["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        whole["security"], whole["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return whole
