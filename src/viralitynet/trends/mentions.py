"""Attention from inside a platform: the names and sites whose share of its posts surges."""

import numpy as np
import polars as pl

from viralitynet._typing import Float64Array
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.console import log
from viralitynet.posts.schema import HAS_TITLE
from viralitynet.posts.urls import normalize_url
from viralitynet.timeutils import DAY
from viralitynet.trends.daily_counts import DailyCounts, unpack_keys
from viralitynet.trends.names import WORD_PATTERN

SOURCE = "posts"
BASELINE_DAYS = 28
MIN_MENTIONS, MIN_RATIO = 3, 2.0
MIN_LOG_LIKELIHOOD_RATIO = 5.0  # a one-sided p-value of about 0.001
MIN_CAPITALIZED_SHARE = 0.8  # separates names from the common words of titles in title case
MAX_PHRASE_SHARE = 0.6  # a word that surges mostly within one phrase is not listed beside it
SURGE_RULE = "A surge needs a name or a site in 3 posts or more, at twice its share of the earlier days."

_PUNCTUATION = r"[,.:;!?()\[\]|/\u2013\u2014]"


def find_surges(posts: pl.DataFrame) -> pl.DataFrame:
    """Convert normalized posts to trend rows. A day's rows depend on no later post and on no outcome."""
    if count := posts["created_utc"].null_count():
        log.warning("%s of the posts have no time, and do not count towards trends.", f"{count:,}")
    posts = posts.filter(HAS_TITLE, ~pl.col("is_comment"), pl.col("created_utc").is_not_null())
    posts = posts.filter(pl.col("id").is_null() | pl.struct("subreddit", "id").is_first_distinct())
    posts = posts.select("title", "url", "author", "simulated", day=pl.col("created_utc") // DAY)
    # An author counts once a day for each term, so that a flood from one account is no surge.
    author = pl.col("author").rank("dense").cast(pl.Int64)
    posts = posts.with_columns(author=author.fill_null(-1 - pl.row_index().cast(pl.Int64)))
    mentions = _find_mentions(posts).filter(pl.len().over("key") >= MIN_MENTIONS)
    daily = (
        mentions.group_by("key", "day", "author")
        .agg(pl.max("is_capitalized"))
        .group_by("key", "day")
        .agg(count=pl.len(), capitalized=pl.sum("is_capitalized"))
        .with_columns(index=pl.col("key").rank("dense").cast(pl.Int64))
        .sort("index", "day")
    )
    counts, capitalized = (
        DailyCounts.sum_rows(*daily.select("index", "day", pl.col(name).cast(pl.Int64)).to_numpy().T)
        for name in ("count", "capitalized")
    )
    days = posts["day"].to_numpy()
    post_counts = DailyCounts.sum_rows(np.zeros_like(days), days, np.ones_like(days))
    weights = np.maximum(*(_compute_weights(counts, post_counts, span) for span in (1, TREND_WINDOW_DAYS)))
    recent = (counts.keys, -BASELINE_DAYS, 0)
    is_name = capitalized.sum_days(*recent) >= MIN_CAPITALIZED_SHARE * counts.sum_days(*recent)
    surges = daily.with_columns(weight=weights).filter(is_name & (weights > 0))
    phrase_words = surges.filter(pl.col("key").str.contains(" ", literal=True)).select(
        "day", pl.col("key").str.split(" "), phrase_count="count"
    )
    redundant = surges.join(phrase_words.explode("key"), ["day", "key"]).filter(
        pl.col("phrase_count") > MAX_PHRASE_SHARE * pl.col("count")
    )
    spellings = mentions.join(surges, ["day", "key"], "semi").group_by("day", "key")
    surges = surges.join(spellings.agg(pl.col("term").mode().max()), ["day", "key"])
    return surges.join(redundant, ["day", "key"], "anti").select(
        pl.col("day").cast(pl.Date).alias("date"),
        "term",
        "weight",
        source=pl.lit(SOURCE),
        simulated=posts["simulated"].any(),
    )


def _find_mentions(posts: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each word, pair of adjacent words and linked site. `key` is `term` in lowercase."""
    term, next_term = pl.col("term"), pl.col("term").shift(-1)
    # The added period keeps a title's last word apart from the next title.
    tokens = (pl.col("title") + " .").str.extract_all(f"{WORD_PATTERN}|{_PUNCTUATION}")
    words = posts.select("day", "author", term=tokens).explode("term")
    is_word, has_capital = term.str.contains(r"^\p{L}"), term.str.contains(r"\p{Lu}")
    is_pair = is_word & next_term.str.contains(r"^\w")
    pairs = words.with_columns(
        term=pl.when(is_pair).then(term + " " + next_term),
        is_capitalized=has_capital & next_term.str.contains(r"\p{Lu}|^\d"),
    )
    domains = pl.Series([normalize_url(url)[0] for url in posts["url"]], dtype=pl.String)
    tables = [
        words.filter(is_word, term.str.len_chars() > 1).with_columns(is_capitalized=has_capital),
        pairs,
        posts.select("day", "author", term=domains, is_capitalized=pl.lit(True)),
    ]
    return pl.concat(tables).drop_nulls("term").with_columns(key=term.str.to_lowercase())


def _compute_weights(counts: DailyCounts, post_counts: DailyCounts, span: int) -> Float64Array:
    """Compare the `span` days up to each key with the BASELINE_DAYS before them. 0 means no surge.

    The weight is the log-likelihood ratio per day, of the observed mentions against an unchanged share.
    """
    _, days = unpack_keys(counts.keys)
    day_indices = np.searchsorted(unpack_keys(post_counts.keys)[1], days)
    periods = (1 - span, 0), (1 - span - BASELINE_DAYS, -span)
    recent, earlier = (counts.sum_days(counts.keys, *period) for period in periods)
    recent_posts, earlier_posts = (
        post_counts.sum_days(post_counts.keys, *period)[day_indices] for period in periods
    )
    # Without earlier posts, every mention is expected in the recent period, and the ratio is 0.
    share = recent_posts / (recent_posts + earlier_posts)
    total = recent + earlier
    ratios = recent * np.log(recent / (total * share))
    ratios += earlier * np.log(earlier.clip(1) / (total * (1 - share)).clip(1e-9))
    has_doubled = recent * earlier_posts >= MIN_RATIO * earlier * recent_posts
    is_surge = (recent >= MIN_MENTIONS) & has_doubled & (ratios >= MIN_LOG_LIKELIHOOD_RATIO)
    return np.asarray(np.where(is_surge, ratios / span, 0.0))
