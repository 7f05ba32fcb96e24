"""The `note` column: how a post lies outside what a model was trained on."""

from datetime import datetime
from difflib import get_close_matches
from itertools import compress, repeat
from typing import Any

import numpy as np
import polars as pl

from viralitynet import timeutils
from viralitynet._typing import BoolArray, IndexArray
from viralitynet.config import Config
from viralitynet.features.group_keys import GROUP_KEYS, TITLE_COLUMN, hash_group_keys
from viralitynet.features.history import MAX_HISTORY_AGE_DAYS, History
from viralitynet.features.inputs import TrendContext
from viralitynet.features.metadata import UNKNOWN_COMMUNITY
from viralitynet.models.base import Model
from viralitynet.models.relevance.model import Assessment
from viralitynet.platforms.communities import NO_COMMUNITY
from viralitynet.timeutils import DAY, format_day, get_years
from viralitynet.trends.table import Trends

BLANK_TITLE = "The title is blank, so there is nothing to score."
_INVALID_TIME = "The time {}was not understood, so the post is scored as posted now."
_MAX_QUOTED_CHARACTERS = 40
_MAX_MISTYPED_NAMES = 20  # More unknown communities than this are new ones.
_MIN_NAME_SIMILARITY = 0.75
_MAX_DRAFT_AGE_SECONDS = 10
_AUTHOR_COLUMN = list(GROUP_KEYS).index("author")


def build_warnings(
    posts: pl.DataFrame,
    model: Model,
    card: dict[str, Any],
    config: Config,
    trends: Trends | None,
    context: TrendContext | None,
    assessment: Assessment,
) -> pl.Series:
    metadata, timestamps = model.metadata, posts["created_utc"].to_numpy()
    is_unknown = metadata.encode_communities(posts) == UNKNOWN_COMMUNITY
    communities = posts["subreddit"].to_list()
    is_unnamed = np.array([name == NO_COMMUNITY for name in communities])
    masks: dict[str, BoolArray] = {
        **assessment.note_masks,
        "Unseen community: scored as an unknown one.": is_unknown & ~is_unnamed,
        **_build_suggestion_masks(communities, is_unknown & ~is_unnamed, metadata.communities),
        "No community given: scored as an unknown one. Name it in a subreddit column.": is_unknown
        & is_unnamed,
    }
    first, last = (int(datetime.fromisoformat(card["data"][end]).timestamp()) for end in ("first", "last"))
    history = model.history
    if (is_in_period := (timestamps >= first) & (timestamps <= last)).any():
        consequence = "so its probability may reflect its known outcome."
        if history is None:
            note = f"The model may have been trained on this post, given its date, {consequence}"
            masks[note] = is_in_period & ~is_unknown
        else:
            masks[f"The model was trained on this post, {consequence}"] = _is_in_history(
                posts, is_in_period, history
            )
    masks[
        f"The model is old: its training posts end on {format_day(last // DAY)}, more than "
        f"{MAX_HISTORY_AGE_DAYS} days before this post."
    ] = timestamps > last + MAX_HISTORY_AGE_DAYS * DAY
    if posts["author"].null_count() < len(posts):
        masks["Unknown author: the model knows no post by this account."] = _find_unknown_draft_authors(
            posts, history
        )
    if config.use_year:
        masks[f"Unseen year: scored as {metadata.years[-1]}."] = ~np.isin(
            get_years(timestamps), metadata.years
        )
    for column in model.user_columns:
        masks[f"The value of {column.name!r} is not a number, so it counts as missing."] = (
            column.find_invalid_numbers(posts)
        )
    if not metadata.has_bodies:
        masks["The body is ignored: no training post had one."] = (posts["selftext"] != "").to_numpy()
    if trends is not None:
        has_ended = timestamps // DAY - 1 > trends.last_day
        masks[f"The trends end on {format_day(trends.last_day)}; add newer ones."] = has_ended
        masks["No trends in the week before."] = (
            ~has_ended if context is None else ~has_ended & ~context.covered
        )
    if posts["early_score"].null_count() < len(posts):
        has_votes = posts["early_score"].is_not_null().to_numpy()
        if model.uses_early_votes:
            lacks_age = posts["early_minutes"].is_null().to_numpy()
            masks["Early votes are ignored without early_minutes."] = has_votes & lacks_age
        else:
            masks["Early votes are ignored: the model was trained without them."] = has_votes
    patterns: dict[tuple[bool, ...] | None, int] = {None: 0}
    rows = zip(assessment.is_blank.tolist(), np.column_stack(list(masks.values())).tolist(), strict=True)
    indices = [0 if is_blank else patterns.setdefault(tuple(row), len(patterns)) for is_blank, row in rows]
    notes = [" ".join(compress(masks, pattern)) or None if pattern else BLANK_TITLE for pattern in patterns]
    if len(indices) == 1:  # A gather costs more than it saves here.
        return pl.Series("note", [notes[indices[0]]], pl.String)
    return pl.Series("note", notes, pl.String).gather(indices)  # Rows with one note share its bytes.


def add_invalid_time_warnings(notes: pl.Series, indices: pl.Series, times: pl.Series) -> pl.Series:
    """Extend the notes at `indices` where `times`, the text that gave no timestamp, is not null."""
    indices, times = indices.filter(times.is_not_null()), times.drop_nulls()
    prefix, suffix = _INVALID_TIME.split("{}")
    warnings = f"{prefix}'" + times.str.head(_MAX_QUOTED_CHARACTERS) + f"' {suffix}"
    return notes.clone().scatter(indices, warnings + (" " + notes.gather(indices)).fill_null(""))


def summarize_warnings(predictions: pl.DataFrame) -> list[str]:
    """Return each distinct `note` with its row count. All invalid times count as one note."""
    counts = predictions["note"].drop_nulls().value_counts()
    note = pl.col("note").str.replace("(?s)^" + _INVALID_TIME.format("'.*' "), _INVALID_TIME.format(""))
    counts = counts.group_by(note).agg(pl.sum("count")).sort("count", "note", descending=[True, False])
    return [f"{count:,} of {len(predictions):,} posts: {note}" for note, count in counts.rows()]


def _is_in_history(posts: pl.DataFrame, candidates: BoolArray, history: History) -> BoolArray:
    """Mark the `candidates` for which `history` has a post with the same title and timestamp."""
    timestamps, is_in_history = posts["created_utc"].to_numpy(), np.zeros(len(posts), bool)
    starts, stops = (np.searchsorted(history.timestamps, timestamps + offset) for offset in (0, 1))
    if len(rows := np.flatnonzero(candidates & (starts < stops))):
        keys = hash_group_keys(posts[rows], repeat((None, None), len(rows)))[:, TITLE_COLUMN]
        for row, key in zip(rows, keys, strict=True):
            is_in_history[row] = key in history.keys[starts[row] : stops[row], TITLE_COLUMN]
    return is_in_history


def _build_suggestion_masks(
    names: list[str], is_unknown: BoolArray, known_names: list[str]
) -> dict[str, BoolArray]:
    """Suggest a training community for each unknown name that is spelled almost like one."""
    masks: dict[str, BoolArray] = {}
    unknown_names = dict.fromkeys(compress(names, is_unknown))
    if len(unknown_names) <= _MAX_MISTYPED_NAMES:
        for name in unknown_names:
            for match in get_close_matches(name, known_names, 1, _MIN_NAME_SIMILARITY):
                note = f"Did you mean '{match}'?"
                masks[note] = masks.get(note, False) | np.array([other == name for other in names])
    return masks


def _find_unknown_draft_authors(posts: pl.DataFrame, history: History | None) -> BoolArray:
    """Many published posts have a new author, so only drafts count: those with no id or no past date."""
    is_unknown = (
        posts["author"].is_not_null().to_numpy()
        & posts["score"].is_null().to_numpy()
        & (
            posts["id"].is_null().to_numpy()
            | (posts["created_utc"].to_numpy() >= timeutils.get_current_time() - _MAX_DRAFT_AGE_SECONDS)
        )
    )
    if history is not None and len(rows := np.flatnonzero(is_unknown)):
        keys = hash_group_keys(posts[rows], repeat((None, None), len(rows)))[:, _AUTHOR_COLUMN]
        known_keys = history.get_index(_sort_author_keys)
        is_unknown[rows] = known_keys.take(np.searchsorted(known_keys, keys), mode="clip") != keys
    return is_unknown


def _sort_author_keys(history: History) -> IndexArray:
    return np.sort(history.keys[:, _AUTHOR_COLUMN])
