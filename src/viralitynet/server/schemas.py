"""Request schemas, and the response schemas that `advice` does not define."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_validator,
    with_config,
)

from viralitynet.advice.drafts import ResponseMetadata
from viralitynet.io.timestamps import parse_timestamp
from viralitynet.triage.queue import QueueCoverage

MAX_POSTS, MAX_FEATURES, MAX_FILTER_TERMS = 5000, 1000, 100

Name = Annotated[str, Field(max_length=500)]
Title = Annotated[str, Field(max_length=10_000)]
Url = Annotated[str, Field(max_length=10_000)]
Body = Annotated[str, Field(max_length=200_000)]
Number = StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)]
Time = Annotated[Number | Name | None, Field(description="Epoch seconds or ISO 8601. Default: now.")]
LocalTime = Annotated[
    Number | Name | None,
    Field(description="Epoch seconds, ISO 8601, or text such as `6pm` or `tomorrow 9am`. Default: now."),
]
Deadline = Annotated[Number | Name | None, Field(description="The latest posting time. Default: none.")]

_ISO_TIME = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d((\.\d+)?(Z|[+-]\d\d:\d\d))?")
_EXAMPLE_TITLES = ["Astronomers spot a comet beyond Jupiter", "A comet was seen"]


def _configure_example(**request: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [request]})


def _parse_iso_time(time: float | str | None) -> float | str | None:
    """Epoch seconds can share a batch. Other formats are too slow to parse on the event loop."""
    return parse_timestamp(time) if isinstance(time, str) and _ISO_TIME.fullmatch(time) else time


@with_config(ConfigDict(extra="allow"))
class Post(TypedDict):
    """Any other column of a file of posts may be given too. A time without an offset is in UTC."""

    title: Title | None
    subreddit: NotRequired[Name | None]
    created_utc: NotRequired[Annotated[Time, AfterValidator(_parse_iso_time)]]
    selftext: NotRequired[Body | None]
    url: NotRequired[Url | None]
    author: NotRequired[Name | None]
    id: NotRequired[StrictInt | Name | None]
    early_score: NotRequired[Number | Name | None]
    early_comments: NotRequired[Number | Name | None]
    early_minutes: NotRequired[Number | Name | None]


class PredictRequest(BaseModel):
    model_config = _configure_example(posts=[{"title": _EXAMPLE_TITLES[0], "subreddit": "space"}])
    posts: list[Post] = Field(max_length=MAX_POSTS, fail_fast=True)


class _DraftFields(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelled field would silently change the result.
    url: Url | None = None
    body: Body | None = None
    author: Name | None = None
    features: dict[Name, StrictBool | Number | Title | None] = Field(
        {}, max_length=MAX_FEATURES, description="Values of the model's own features. See /v1/model."
    )
    time_zone: Name = Field("UTC", description="IANA name, for the response and times without an offset.")

    @model_validator(mode="before")
    @classmethod
    def _truncate_fields(cls, body: Any) -> Any:
        """An error for each of a million unknown fields would block the event loop."""
        return dict(islice(body.items(), 100)) if isinstance(body, dict) else body


class CompareRequest(_DraftFields):
    model_config = _configure_example(titles=_EXAMPLE_TITLES, time_zone="Europe/Paris")
    titles: list[Title] = Field(min_length=1, max_length=20, fail_fast=True)
    subreddits: list[Name] = Field(
        [], max_length=50, fail_fast=True, description="Default: the model's busiest."
    )
    times: list[LocalTime] = Field([], max_length=168, fail_fast=True)
    deadline: Deadline = None
    best_hours: bool = Field(True, description="False is faster.")
    suggest: bool = Field(False, description="Also suggest communities for the first option's title.")


class DraftRequest(_DraftFields):
    model_config = _configure_example(title=_EXAMPLE_TITLES[0], time_zone="Europe/Paris")
    title: Title
    subreddit: Name | None = Field(None, description="Default: the model's busiest.")
    at: LocalTime = None


class WeekRequest(DraftRequest):
    deadline: Deadline = None


class CommunitiesRequest(_DraftFields):
    model_config = _configure_example(title=_EXAMPLE_TITLES[0])
    title: Title
    at: LocalTime = None
    count: int = Field(10, ge=1, le=50)


class TimeQuery(BaseModel):
    text: Name = Field(description="Such as `6pm`, `tomorrow 9am` or ISO 8601.")
    time_zone: Name = "UTC"
    deadline_for: Name | None = Field(
        default=None, description="A posting time, or `now`. `text` is then read as its deadline."
    )


class ReadingQuery(BaseModel):
    name: Name = Field(default="upload", description="The file's name, for its suffix and for messages.")
    title_column: Name | None = Field(default=None, description="Default: detected from the header.")
    date_order: Literal["dmy", "mdy"] | None = Field(default=None, description="How to read 03/04/2021.")
    sheet: Name | None = Field(default=None, description="Default: the first worksheet that has titles.")


class FileQuery(ReadingQuery):
    format: Literal["csv", "json"] = "csv"
    download: bool = Field(default=False, description="With format=json, add a file for a spreadsheet.")


Terms = Annotated[list[Name], Field(max_length=MAX_FILTER_TERMS)]


class FilterQuery(BaseModel):
    subreddit: Terms = Field(default=[], description="Keep these communities.")
    match: Terms = Field(default=[], description="Keep posts with any of these whole words or phrases.")
    topic: Terms = Field(default=[], description="Keep posts whose title is about any of these.")
    exclude: Terms = Field(default=[], description="Drop posts with any of these whole words or phrases.")
    min_lift: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    def build_filter_options(self) -> dict[str, Any]:
        """Return the keywords of `PostFilter`."""
        terms = {"subreddits": self.subreddit, "match": self.match, "topics": self.topic}
        return {**terms, "exclude": self.exclude, "min_lift": self.min_lift}


class QueueQuery(FilterQuery):
    top: int = Field(default=20, ge=1, le=1000)
    hours: float | None = Field(
        default=None,
        gt=0,
        le=1e6,
        description="Default: the fewest days, up to 7, that fill `top`.",
    )


class FileQueueQuery(QueueQuery, FileQuery):
    pass


class ScorecardQuery(FilterQuery):
    since: Name | None = Field(default=None, description="The first day to count, as an ISO date.")
    until: Name | None = Field(default=None, description="The day after the last.")


class LiveQueueQuery(QueueQuery):
    download: bool = Field(default=False, description="Add a file for a spreadsheet.")


@dataclass(frozen=True)
class Prediction:
    """The post's own fields, unchanged, and the results. The numbers are null where the title is blank."""

    id: int | str | None
    title: str | None
    subreddit: str | None
    created_utc: int | float | str | None
    probability: float | None
    lift: float | None
    percentile: float | None
    expected_percentile: float | None
    expected_score: float | None
    score_low: float | None
    score_high: float | None
    relevance: float | None
    title_flag: Literal["nonsense", "unknown_language", "too_long", "off_topic"] | None
    note: str | None


@dataclass(frozen=True)
class HeadlinePrediction:
    """Like a Prediction, from the headlines preset. `probability` is that of beating a typical rival."""

    title: str | None
    probability: float | None
    lift: float | None
    percentile: float | None
    title_flag: Literal["nonsense", "unknown_language", "too_long"] | None
    note: str | None


@dataclass(frozen=True, kw_only=True)
class PredictResponse(ResponseMetadata):
    predictions: list[Prediction | HeadlinePrediction]


@dataclass(frozen=True)
class TimeResponse:
    at: str | None  # ISO 8601, local; null for a blank deadline


@dataclass(frozen=True)
class EncodedFile:
    suffix: str
    media_type: str
    content: str  # base64


@dataclass(frozen=True, kw_only=True)
class TableResponse(ResponseMetadata):
    rows: int
    top: list[dict[str, Any]]  # the rows of a queue, or the most probable of a scored file
    notes: list[str]
    csv: str  # all rows
    download: EncodedFile | None
    coverage: QueueCoverage | None  # of a queue that has posts


@dataclass(frozen=True, kw_only=True)
class HealthResponse(ResponseMetadata):
    status: Literal["ok", "stale", "no_model"]


@dataclass(frozen=True, kw_only=True)
class ModelResponse(ResponseMetadata):
    card: dict[str, Any]
    model_name: str | None  # on the start page; null for a model that the server was started with
    communities: list[str]  # busiest first
    features: list[str]  # the user's own columns, which a post must have
    label_column: str | None  # the user's own column that defines viral
    outdated: list[Literal["posts", "trends"]]  # the data that ends too early for a post made now
    wording_win_rate: float | None  # of a title with a large lead; null unless shown to beat chance
    follows_history: bool  # whether the server was started with history files
    history_posts: int  # in the history files
    revision: str  # changes with the model, the trends and the history files
    problems: dict[str, str]
    limits: dict[str, float]


@dataclass(frozen=True)
class ErrorResponse:
    detail: str
    code: str
    values: dict[str, Any]
