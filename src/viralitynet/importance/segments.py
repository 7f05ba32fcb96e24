"""Assign posts to segments: the phrases, topic, site and hours that they have in common."""

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.ivf_index import assign_clusters
from viralitynet.timeutils import DAY, HOUR

PHRASE, TOPIC, SITE, HOURS = "phrase", "topic", "site", "hours"
MIN_SEGMENT_POSTS = 20
HOURS_PER_SEGMENT = 3

_WORD = r"\w+(?:'\w+)*"
_CONTRACTION = r"^(?:ca|wo|ai)n't$|n't$|'(?:s|m|d|re|ve|ll)$"
# scikit-learn's list lacks these function words, and holds these content words.
_STOP_WORDS = sorted(
    (ENGLISH_STOP_WORDS | {"did", "does", "doing", "having", "just", "shall", "theirs"})
    - {"bill", "fire", "interest", "mill", "system"}
)
_MAX_PHRASE_WORDS, _MAX_TITLE_WORDS = 3, 60
_MAX_TOPICS, _TOPIC_NAME_WORDS, _MAX_KMEANS_ROWS = 30, 3, 5000


def assign_segments(posts: pl.DataFrame, titles: Vectors, *, with_hours: bool) -> pl.DataFrame:
    """Return 'kind', 'name' and 'row' for each membership of one community's `posts`. No label is read."""
    posts = posts.with_row_index("row")
    words = _split_words(posts)
    memberships = {
        PHRASE: _assign_phrases(words),
        TOPIC: _assign_topics(words, titles),
        SITE: posts.select("row", name="site"),
    }
    if with_hours:
        start = pl.col("created_utc") % DAY // (HOURS_PER_SEGMENT * HOUR) * HOURS_PER_SEGMENT
        bounds = (hour.cast(pl.String).str.zfill(2) for hour in (start, start + HOURS_PER_SEGMENT))
        memberships[HOURS] = posts.select("row", name=pl.format("{}:00-{}:00 UTC", *bounds))
    is_comparable = pl.len().over("name").is_between(MIN_SEGMENT_POSTS, len(posts) - MIN_SEGMENT_POSTS)
    return pl.concat(
        table.drop_nulls().filter(is_comparable).select(pl.lit(kind).alias("kind"), "name", "row")
        for kind, table in memberships.items()
    )


def is_content_word(word: pl.Expr) -> pl.Expr:
    stem = word.str.replace(_CONTRACTION, "")
    return ~stem.is_in(_STOP_WORDS) & (stem.str.len_chars() > 1) & stem.str.contains(r"\pL")


def _split_words(posts: pl.DataFrame) -> pl.DataFrame:
    text = pl.col("title").str.to_lowercase().str.replace_all("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    words = text.str.replace_all(r"https?://\S+", " ").str.extract_all(_WORD).list.head(_MAX_TITLE_WORDS)
    table = posts.select("row", word=words).explode("word").drop_nulls()
    return table.with_columns(is_content=is_content_word(pl.col("word")))


def _assign_phrases(words: pl.DataFrame) -> pl.DataFrame:
    """A phrase is a run of words of which at least one is a content word."""
    phrases = [
        words.select(
            "row",
            name=pl.concat_str([pl.col("word").shift(-offset) for offset in range(length)], separator=" "),
            is_phrase=(pl.col("row").shift(1 - length) == pl.col("row"))
            & pl.any_horizontal(pl.col("is_content").shift(-offset) for offset in range(length)),
        )
        for length in range(1, _MAX_PHRASE_WORDS + 1)
    ]
    return pl.concat(phrases).filter("is_phrase").select("row", "name").unique()


def _assign_topics(words: pl.DataFrame, titles: Vectors) -> pl.DataFrame:
    """Cluster the titles with k-means, and name each cluster by its most over-represented words."""
    from sklearn.cluster import KMeans

    sample = titles[:: len(titles) // _MAX_KMEANS_ROWS + 1]
    distinct_count = len(np.unique(sample.sum(axis=1)))
    topic_count = min(round(len(titles) ** 0.5 / 3), distinct_count, _MAX_TOPICS)
    centroids = KMeans(topic_count, n_init=1, max_iter=30, random_state=0).fit(sample).cluster_centers_
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-9)
    topics = pl.DataFrame({"topic": assign_clusters(titles, centroids)}).with_row_index("row")

    count = pl.col("len")
    expected = count.sum().over("word") * (count.sum().over("topic") / count.sum())
    names = (
        words.filter("is_content")
        .unique(["row", "word"])
        .join(topics, on="row")
        .group_by("topic", "word")
        .len()
        .with_columns(weight=count * (count / expected).log())
        .sort(-pl.col("weight"), "word")
        .group_by("topic")
        .agg(name=pl.col("word").head(_TOPIC_NAME_WORDS).str.join(", "))
    )
    return topics.join(names, on="topic").select("row", "name")
