"""The OpenAPI description, which FastAPI writes from pydantic models of the bodies.

The server does not check requests by them: its own checks are quicker, and say more.
"""

from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Header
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
    503: "The server is stopping, or its store did not take a write.",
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
    propensities: list[float] = Field(
        [], description="With `explore`: each row's probability of being in that very place."
    )
    request_id: str | None = Field(None, description="With a store. Null if the store failed.")
    model_id: str


class RecommendQuery(BaseModel, extra="forbid"):
    context: dict[str, Scalar] = Field(description="The user's column, and perhaps the time.")
    top: int = Field(TOP, ge=1, description="How many items to give.")
    exclude: list[Scalar] = Field([], description="Items to leave out.")
    where: dict[str, list[Scalar]] = Field({}, description="The allowed values of item columns.")
    repeats: bool | None = Field(None, description="Whether the user's own items may come again.")
    explore: float = Field(0, ge=0, le=1, description="The share of slots to fill at random.")


class Recommended(BaseModel):
    items: list[str]
    scores: list[float] = Field(description="Higher is better. They are not probabilities.")
    propensities: list[float] = Field([], description="With `explore`, as for /rank.")
    request_id: str | None = Field(None, description="With a store. Null if the store failed.")
    model_id: str


class Feedback(BaseModel, extra="forbid"):
    request_id: str
    position: int = Field(ge=0, description="The item's place in the answer, from 0.")
    outcomes: dict[str, Scalar] = Field(description="Values by the names of the model's labels.")


class Events(BaseModel, extra="forbid"):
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
        explore: float = Field(0, ge=0, le=1, description="The share of slots to fill at random.")

    def rank(query: RankQuery) -> Ranked:  # type: ignore[empty-body]
        """The best rows."""

    def recommend(query: RecommendQuery) -> Recommended:  # type: ignore[empty-body]
        """The best items of the whole catalogue."""

    def events(events: Events, idempotency_key: Annotated[str, Header()] = "") -> Accepted:  # type: ignore[empty-body]
        """Add events to a table, all or none. A retry with the same key counts once."""

    def feedback(feedback: Feedback) -> Accepted:  # type: ignore[empty-body]
        """Add outcomes to an item that was returned. A repeat counts once."""

    def errors(own: dict[int, str]) -> Any:
        every = _REFUSALS | own | ({401: "The token is absent or wrong."} if token else {})
        return {k: {"description": every[k], "model": Refused} for k in sorted(every)}

    described, refusals = APIRouter(), errors({})
    answer = Answer if is_plain(scorer.manifest.outcomes) else Predictions
    if scorer.manifest.recommender:
        described.post("/recommend", responses=refusals)(recommend)
    else:
        described.post("/predict", responses=refusals, response_model=answer)(predict)
        described.post("/rank", responses=refusals)(rank)
    reused = {409: "The server has no store, or the key was used for other events."}
    described.post("/events", responses=errors(reused))(events)
    unknown = {
        404: "No answer has that id, or it has expired.",
        409: "The server has no store, or the outcome has another value already.",
    }
    described.post("/feedback", responses=errors(unknown))(feedback)
    routes = [*described.routes, *app.routes]
    whole = get_openapi(title="deepcross", version=scorer.manifest.model_id, routes=routes)
    if token:
        whole["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        whole["security"], whole["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return whole
