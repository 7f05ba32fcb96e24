"""Keep a model fresh: fetch what is new, measure the model on it, and train again."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.errors import InputError
from viralitynet.models.card import compute_accuracy
from viralitynet.models.serialization import check_model_destination
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.options import Reading
from viralitynet.predictor import Predictor
from viralitynet.predictor.evaluation import get_training_period, label_and_predict
from viralitynet.sources.load import Sources, load_posts, load_trends
from viralitynet.timeutils import DAY, day_to_date

# Sources that hold a smaller fraction of a model's training posts have lost some.
_MIN_REMAINING_FRACTION = 0.8
# The newest training rows have wrong timestamps if they are this few, and follow a gap this long.
_MAX_OUTLIER_FRACTION, _MIN_OUTLIER_GAP_SECONDS = 0.01, 60 * DAY


class _CorpusChanges(NamedTuple):
    is_later: BoolArray  # for each post, whether it follows the training period
    older_count: int  # the posts that were added in or before that period
    remaining_count: int  # the posts that the sources hold for that period
    trained_count: int  # the usable posts that they held at training time, before any sampling


@dataclass(frozen=True)
class RefreshResult:
    new_posts: int
    months: list[dict[str, Any]]  # the model as it was, on the posts after its training period
    retrained: bool
    data_ends: dict[str, str | None]  # this and the card are of the model as it is now on disk
    card: dict[str, Any]


def refresh(
    model: str | Path,
    *,
    since: str | None = None,
    until: str | None = None,
    retrain: bool = True,
    device: str = "auto",
) -> RefreshResult:
    """Measure a model on the new posts of its sources, and train it again. It is replaced atomically.

    Args:
        model: The model's directory.
        since: A new first day for the training posts, as YYYY-MM-DD.
        until: The day after the last post. The default is now.
        retrain: If false, the model is only measured.
        device: auto, cpu, cuda or cuda:N.

    Returns:
        The accuracy by month, and the card of the model as it is now on disk.
    """
    directory = Path(model)
    previous = Predictor.load(directory, device=device)
    if "sources" not in previous.state.card:
        raise InputError(
            "no_sources",
            t"{directory} was fitted on a table, so it has no sources. Train it with viralitynet.train().",
        )
    if retrain:
        check_model_destination(directory)
    stored_sources = Sources.from_dict(previous.card["sources"])
    sources = replace(stored_sources, since=since or stored_sources.since, until=until)
    corpus = load_posts(sources)
    current = previous.updated(load_trends(sources, corpus))

    posts, _ = select_usable_posts(corpus, config=previous.config)
    changes = _compare_with_training_posts(posts, previous)
    new_posts = int(changes.is_later.sum()) + changes.older_count
    is_outdated = new_posts > 0 or sources.since != stored_sources.since
    if retrain and sources.since == stored_sources.since and (is_outdated or until is None):
        _check_posts_remain(changes.remaining_count, changes.trained_count, sources)
    months = _evaluate_by_month(current, posts.filter(changes.is_later)) if changes.is_later.any() else []
    if retrain and is_outdated:
        retrained = Predictor(previous.config).fit(
            corpus, current.trends, reading=Reading(sources.reading.columns)
        )
        retrained.card.update(
            sources=sources.to_dict(), unused_columns=previous.card.get("unused_columns", [])
        )
        retrained.save(directory)
        return RefreshResult(new_posts, months, True, retrained.data_ends, retrained.card)
    if (
        retrain
        and previous.trends
        and current.trends
        and not current.trends.table.equals(previous.trends.table)
    ):
        # Pageviews that came late need no training.
        current.card["trends"]["last"] = str(day_to_date(current.trends.last_day))
        current.save(directory)
        previous = current
    return RefreshResult(new_posts, months, False, previous.data_ends, previous.card)


def _compare_with_training_posts(posts: pl.DataFrame, predictor: Predictor) -> _CorpusChanges:
    """A model stores no list of its posts, so older additions are found from the card's period and counts."""
    data, timestamps = predictor.card["data"], posts["created_utc"].to_numpy()
    surplus_count = data["left_out"].get("surplus", 0)
    trained_count = data["posts"] + surplus_count
    first, last = get_training_period(predictor.state)
    is_later = _find_later_posts(
        timestamps, predictor.held_out["created_utc"].to_numpy(), last, trained_count
    )
    # If training took a sample, the card's first time and community counts describe only the sample.
    is_in_period = ~is_later & ((timestamps >= first) | (surplus_count > 0))
    remaining_count = int(is_in_period.sum())
    if surplus_count:
        added_count = max(remaining_count - trained_count, 0)
    else:
        counts = posts["subreddit"].filter(is_in_period).value_counts().iter_rows()
        added_count = sum(max(count - data["communities"].get(name, 0), 0) for name, count in counts)
    older_count = added_count + int((~is_later & ~is_in_period).sum())
    return _CorpusChanges(is_later, older_count, remaining_count, trained_count)


def _find_later_posts(
    timestamps: IndexArray, holdout_timestamps: IndexArray, last: int, trained_count: int
) -> BoolArray:
    """Mark the posts after the training period, which a few training rows with a wrong year do not extend."""
    known = np.union1d(holdout_timestamps, [last])
    tail = known[-max(2, round(_MAX_OUTLIER_FRACTION * len(known))) - 1 :]
    if not len(gaps := np.flatnonzero(np.diff(tail) > _MIN_OUTLIER_GAP_SECONDS)):
        return timestamps > last
    holdout_end, outliers = tail[gaps[0]], tail[gaps[0] + 1 :]
    # A random holdout set may lack the last few training posts, which the count finds.
    counted_end = timestamps[: trained_count - len(outliers)][-1]
    end = counted_end if holdout_end < counted_end <= holdout_end + DAY else holdout_end
    return np.asarray((timestamps > end) & ~np.isin(timestamps, outliers))


def _evaluate_by_month(predictor: Predictor, posts: pl.DataFrame) -> list[dict[str, Any]]:
    viral, predictions = label_and_predict(predictor.state, posts, "model")
    probability = predictions["probability"].to_numpy()
    post_months = pl.from_epoch(posts["created_utc"]).dt.strftime("%Y-%m")
    months = []
    for month in post_months.unique(maintain_order=True):
        rows = (post_months == month).to_numpy()
        accuracy = compute_accuracy(viral[rows], probability[rows])
        if not 0 < accuracy["viral"] < accuracy["posts"]:  # one class only
            accuracy |= dict.fromkeys(("auc_pr", "auc_roc", "lift_top_1", "lift_top_10"))
        months.append({"month": month, "predicted_rate": float(probability[rows].mean()), **accuracy})
    return months


def _check_posts_remain(remaining_count: int, trained_count: int, sources: Sources) -> None:
    if remaining_count < _MIN_REMAINING_FRACTION * trained_count:
        raise InputError(
            "posts_missing",
            t"The model was trained on {trained_count:,} posts, and {', '.join(sources.posts)} "
            t"now gives only {remaining_count:,} for that period, so the model is unchanged. Restore the "
            t"older posts, or set `since` to train on the later ones alone.",
        )
