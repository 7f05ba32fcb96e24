"""Measure past alerts against the final scores of the stream from which they were selected."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.read import convert_source_table, read_source_table
from viralitynet.posts.row_filter import IS_USABLE, filter_rows
from viralitynet.posts.schema import HAS_TITLE
from viralitynet.predictor import Predictor
from viralitynet.predictor.evaluation import get_training_period, label_and_predict
from viralitynet.predictor.inference import fill_default_community
from viralitynet.timeutils import DAY, format_timestamp, parse_day
from viralitynet.triage.filters import PostFilter, Terms
from viralitynet.triage.links import build_links
from viralitynet.triage.votes import EARLY_VOTE_COLUMNS

_ALERT_NUMBER_COLUMNS = ("alert", "rank")  # of `watch` and of `queue`
_DECISION_TIME_COLUMN = "decided_utc"
_RECORD_COLUMNS = ("id", "subreddit", "title", "created_utc", "is_alert", "decided_utc", "alert_lift")
# An alert is matched by the first of these keys that a post shares.
_MATCH_KEYS = (("subreddit", "id"), ("subreddit", "title", "created_utc"), ("id", "title"))
_NOT_FINAL_REASONS = ("frozen", "no_score", "no_label")
_MISS_COLUMNS = ("id", "title", "subreddit", "created_utc", "score", "probability")
_MAX_MISSES = 10
_MAX_EDGE_GAPS = 5  # a stream may run for this many mean gaps between alerts without one


def evaluate_alerts(
    predictor: Predictor,
    alerts: Any,
    posts: Any,
    *,
    subreddits: Terms = None,
    match: Terms = None,
    topics: Terms = None,
    exclude: Terms = None,
    min_lift: float | None = None,
    since: str | None = None,
    until: str | None = None,
) -> dict[str, Any]:
    """Score past alerts by the model's own label.

    Args:
        predictor: The predictor whose label rule applies.
        alerts: The output of a watch or of `queue`: a path, a table or a list of dicts.
        posts: All posts of the stream with final scores, not only those that were flagged.
        subreddits, match, topics, exclude, min_lift: As in `queue`. They select the posts and alerts that
            are counted, after all posts have been labeled.
        since: The first day that is counted, as an ISO date in UTC. Default: where `alerts` starts.
        until: The day after the last. Default: where `alerts` ends.

    Returns:
        `precision` and `recall` with 95% intervals, their values by chance (`base_rate` and `chance_recall`),
        `alert_age_minutes`, the biggest `misses`, and counts. A rate without a denominator is None.
    """
    post_filter = PostFilter(subreddits, match, topics, exclude, min_lift)
    records = fill_default_community(predictor.state, read_alerts(alerts))
    stream = _label_stream(predictor, posts)
    alerts = _match_alerts(records.filter("is_alert"), stream)
    start, stop = _find_period(records, stream, since, until)
    stream = stream.join(
        alerts.select("row", "is_alert", "decided_utc", "alert_lift"),
        on="row",
        how="left",
        maintain_order="left",
    ).with_columns(pl.col("is_alert").fill_null(False), lift=pl.coalesce("alert_lift", "lift"))
    labeled = stream.filter(IS_USABLE)
    in_period = labeled.filter(pl.col("created_utc").is_between(start, stop, closed="left"))
    counted = in_period.filter(post_filter.matches_content(predictor, in_period))
    counted = counted.filter(post_filter.matches_lift(counted))
    evaluated, viral = counted.filter("is_alert"), counted.filter("viral")
    hit_count = len(hits := evaluated.filter("viral"))
    reasons = stream.filter("is_alert")["reason"].cast(pl.String).drop_nulls()
    not_final_count = int(reasons.is_in(_NOT_FINAL_REASONS).sum())
    times = counted["created_utc"].to_numpy()
    training_count = int(counted["created_utc"].is_between(*get_training_period(predictor.state)).sum())
    if training_count:
        log.warning("%d posts lie in the training period, so the rates may be too high.", training_count)
    return {
        "alerts": len(alerts),
        "precision": _compute_rate(hit_count, len(evaluated)),
        "precision_interval": _compute_interval(hit_count, len(evaluated)),
        "recall": _compute_rate(hit_count, len(viral)),
        "recall_interval": _compute_interval(hit_count, len(viral)),
        "base_rate": _compute_rate(len(viral), len(counted)),
        "chance_recall": _compute_rate(len(evaluated), len(counted)),
        "hits": hit_count,
        "evaluated": len(evaluated),
        "unmatched": alerts["row"].null_count(),
        "not_final": not_final_count,
        "unlabeled": len(reasons) - not_final_count,
        "filtered_out": int(labeled["is_alert"].sum()) - len(evaluated),
        "posts": len(counted),
        "viral": len(viral),
        "posts_outside_period": len(labeled) - len(in_period),
        "in_training_period": training_count,
        "start": format_timestamp(times.min()) if len(times) else None,
        "end": format_timestamp(times.max()) if len(times) else None,
        "alert_age_minutes": _summarize_ages(evaluated),
        "hit_age_minutes": _summarize_ages(hits),
        "misses": _list_misses(viral),
        "label": predictor.model.describe_labels(predictor.config),
        "simulated": bool(predictor.card["simulated"] or stream["simulated"].any()),
    }


def read_alerts(alerts: Any) -> pl.DataFrame:
    """Return the identity of each row of a watch's or a queue's output, and whether it `is_alert`."""
    if isinstance(alerts, pl.DataFrame) and tuple(alerts.columns) == _RECORD_COLUMNS:
        return alerts
    source, posts = (
        _read_file(Path(alerts)) if isinstance(alerts, str | Path) else convert_source_table(alerts)
    )

    def get_numbers(name: str) -> pl.Series:
        return source.get_column(name, default=pl.Series([None] * len(posts))).cast(pl.Float64, strict=False)

    is_alert = pl.repeat(not set(_ALERT_NUMBER_COLUMNS) & set(source.columns), len(posts), eager=True)
    for name in _ALERT_NUMBER_COLUMNS:
        is_alert |= get_numbers(name).fill_null(0) > 0
    return (
        posts.select("id", "subreddit", "title", "created_utc")
        .with_columns(
            is_alert=is_alert, decided_utc=get_numbers(_DECISION_TIME_COLUMN), alert_lift=get_numbers("lift")
        )
        .filter(HAS_TITLE)
    )


def find_first_timestamp(records: pl.DataFrame, since: str | None) -> int:
    """Return the start of the period that the result of `read_alerts` covers, or of the day `since`."""
    first = records.select(pl.min("created_utc").fill_null(timeutils.get_current_time())).item()
    return parse_day(since) * DAY if since else int(first)


def _read_file(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Read a table, the empty file of a watch that flagged nothing, or a command's JSON document."""
    try:
        return read_source_table(path)
    except InputError as error:
        if error.code == "empty_file":
            return convert_source_table([])
        if error.code == "missing_title_column":
            with suppress(msgspec.DecodeError, OSError):
                match msgspec.json.decode(path.expanduser().read_bytes()):
                    case {"queue": list(rows)} | {"results": list(rows)}:
                        return convert_source_table(rows)
            message = t"{path} has no titles. Give the output of a watch or of a queue."
            raise InputError("invalid_alerts", message) from error
        raise


def _label_stream(predictor: Predictor, posts: Any) -> pl.DataFrame:
    """Return the labeled posts in time order, then those with a `reason` to have no label."""
    posts = fill_default_community(predictor.state, predictor.normalize(posts, outcomes="required"))
    if posts.is_empty():
        raise InputError("no_posts", "There are no posts. Give the stream's posts with final scores.")
    result = filter_rows(posts, predictor.config)
    posts = result.posts.with_columns(
        result.rows["reason"], *(pl.lit(None, posts[name].dtype).alias(name) for name in EARLY_VOTE_COLUMNS)
    )
    usable = posts.filter(IS_USABLE).sort("created_utc", maintain_order=True)
    outcomes = pl.DataFrame(schema={"viral": bool, "probability": float, "lift": float})
    if len(usable):
        labels, predictions = label_and_predict(predictor.state, usable.drop("reason"), "model")
        outcomes = predictions.select("probability", "lift").with_columns(viral=labels)
    columns = ("id", "title", "selftext", "subreddit", "created_utc", "score", "reason", "simulated")
    posts, usable = (table.select(*columns, "url", "permalink", "platform") for table in (posts, usable))
    tables: list[pl.DataFrame] = [usable.hstack(outcomes), posts.filter(~IS_USABLE)]
    return pl.concat(tables, how="diagonal").with_row_index("row")


def _match_alerts(alerts: pl.DataFrame, stream: pl.DataFrame) -> pl.DataFrame:
    """Return each post's first alert, with the post's `row` in `stream`, or null if it has none."""
    alerts = alerts.with_columns(row=pl.lit(None, stream["row"].dtype))
    for keys in _MATCH_KEYS:
        rows = stream.select(*keys, found="row", found_id="id").unique(keys, keep="first")
        is_same_id = (pl.col("id") == pl.col("found_id")).fill_null(True)
        alerts = (
            alerts.join(rows, on=keys, how="left", maintain_order="left")
            .with_columns(row=pl.coalesce("row", pl.when(is_same_id).then("found")))
            .drop("found", "found_id")
        )
    identity = pl.struct(
        "subreddit", "id", pl.when(pl.col("id").is_null()).then(pl.struct("title", "created_utc"))
    )
    is_first = pl.when(pl.col("row").is_null()).then(identity.is_first_distinct())
    alerts = alerts.sort("decided_utc", nulls_last=True, maintain_order=True)
    return alerts.filter(is_first.otherwise(pl.col("row").is_first_distinct()))


def _find_period(
    records: pl.DataFrame, stream: pl.DataFrame, since: str | None, until: str | None
) -> tuple[int, int]:
    """Return the half-open range of the posts that could have been flagged.

    It is the whole stream, cut to the range of `records` at an end where the stream extends well beyond it.
    """
    times = stream["created_utc"].drop_nulls().to_numpy()
    start, stop = (int(times.min()), int(times.max()) + 1) if len(times) else (0, 0)
    if len(timestamps := records["created_utc"].drop_nulls().unique().to_numpy()):
        first, last = int(timestamps.min()), int(timestamps.max())
        margin = max(DAY, _MAX_EDGE_GAPS * (last - first) // len(timestamps))
        start = start if first - start <= margin else min(first, last - DAY)
        stop = stop if stop - last <= margin else last + 1
    return (parse_day(since) * DAY if since else start), (parse_day(until) * DAY if until else stop)


def _compute_rate(count: int, total: int) -> float | None:
    return count / total if total else None


def _compute_interval(count: int, total: int) -> list[float] | None:
    from scipy.stats import binomtest  # Deferred, because it is slow to import.

    return list(map(float, binomtest(count, total).proportion_ci(method="wilson"))) if total else None


def _summarize_ages(alerts: pl.DataFrame) -> dict[str, float] | None:
    minutes = ((pl.col("decided_utc") - pl.col("created_utc")) / 60).clip(0).drop_nulls()
    summary = alerts.select(count=minutes.len(), median=minutes.median(), p90=minutes.quantile(0.9, "linear"))
    return summary.row(0, named=True) if summary["count"].item() else None


def _list_misses(viral: pl.DataFrame) -> list[dict[str, Any]]:
    misses = viral.filter(~pl.col("is_alert")).sort(
        "score", descending=True, nulls_last=True, maintain_order=True
    )
    posts = misses.head(_MAX_MISSES).to_dicts()
    return [{name: post[name] for name in _MISS_COLUMNS} | build_links(post) for post in posts]
