"""Flag titles whose lift means little. A new topic is not flagged, because rivals share their story."""

from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray
from viralitynet.embeddings.encoder import Encoder
from viralitynet.features.inputs import TextEmbeddings
from viralitynet.headlines.model import MAX_TITLE_CHARACTERS
from viralitynet.models.relevance.model import TOO_LONG, RelevanceModel
from viralitynet.models.warnings import BLANK_TITLE

_TOO_LONG_NOTE = f"Only the first {MAX_TITLE_CHARACTERS} characters of the title were read."


def fit_title_checks(titles: pl.Series, static_encoder: Encoder) -> RelevanceModel:
    checks = RelevanceModel().fit_checks(_build_posts(titles), static_encoder)
    return replace(checks, parameters=replace(checks.parameters, checks_length=False))


def check_titles(
    titles: pl.Series, checks: RelevanceModel, static_encoder: Encoder
) -> tuple[BoolArray, pl.DataFrame]:
    """Return whether each title is blank, and the columns `title_flag` and `note`."""
    posts = _build_posts(titles)
    _, flags, is_blank, masks = checks.assess(posts, TextEmbeddings.encode(posts, static_encoder))
    is_too_long = (titles.str.len_chars() > MAX_TITLE_CHARACTERS).to_numpy() & ~is_blank
    masks = {**masks, _TOO_LONG_NOTE: is_too_long, BLANK_TITLE: is_blank}
    columns = {
        "title_flag": [flag or (TOO_LONG if is_too_long[row] else None) for row, flag in enumerate(flags)],
        "note": [" ".join(compress(masks, row)) or None for row in np.column_stack(list(masks.values()))],
    }
    return is_blank, pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _build_posts(titles: pl.Series) -> pl.DataFrame:
    posts = pl.DataFrame({"title": titles.str.head(MAX_TITLE_CHARACTERS)})
    return posts.with_columns(selftext=pl.lit(""), subreddit=pl.lit(""), platform=pl.lit(None, pl.String))
