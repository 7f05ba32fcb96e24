"""How often a title's text predicts the winner, among later pairs of posts on one story.

A post's probability also reflects its author, its hour and the earlier posts of its URL, which differ within
a pair. The gaps therefore come from a ridge regression that reads only the title and the community.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit

from viralitynet._typing import BoolArray, Float32Array, Float64Array
from viralitynet.config import Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.duplicates import cluster_duplicates
from viralitynet.features.inputs import ModelInputs, TextEmbeddings
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.calibration import fit_logistic
from viralitynet.models.ensemble.ridges import NgramRidge
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.finality import count_labeled_before
from viralitynet.posts.labels import compute_trailing_outcomes
from viralitynet.posts.urls import normalize_url

type PairBasis = Literal["wording", "community"]

MIN_PAIRS = 30
MIN_WIN_RATE = 0.55  # a gap is significant if the win rate reaches this with 95% confidence
Z_95 = 1.645  # one-sided
_MAX_PAIRS_PER_STORY = 3  # so that a recurring thread does not dominate
_MAX_TEST_ROWS, _MAX_TRAINING_ROWS = 50_000, 200_000
_TARGET_POWER = 2
_SLOPE_PENALTY = 0.25  # a Gaussian prior on the slope, with gaps in units of their root mean square
# Leakage: moderators append "(2019)" or "[pdf]" to a title after the post has succeeded.
_MODERATOR_TAG = r"(?i)(\((19|20)\d\d\)|\[(pdf|video|audio)\])\s*$"
_NO_VECTORS = Vectors(np.empty((0, 0), np.float16))


class Evidence(NamedTuple):
    """The evidence that one option beats another. The rates are None with fewer than MIN_PAIRS pairs."""

    pair_count: int
    win_rate: float | None = None
    min_win_rate: float | None = None  # the one-sided 95% confidence bound

    @property
    def is_clear(self) -> bool:
        return self.min_win_rate is not None and self.min_win_rate >= MIN_WIN_RATE


@dataclass(frozen=True)
class WinCurve:
    """Apart from the posting order, a title wins with probability sigmoid(slope * gap)."""

    pair_count: int
    slope: float = 0.0
    slope_error: float = 0.0
    max_gap: float = 0.0  # wider gaps are clipped, to avoid extrapolation

    @classmethod
    def fit(cls, gaps: Float64Array, second_wins: BoolArray) -> Self:
        """`gaps` are the second post's score minus the first's. The intercept absorbs the order effect."""
        if len(gaps) < MIN_PAIRS or not gaps.any():
            return cls(len(gaps))
        scale = float(np.sqrt(np.mean(gaps**2)))
        design = np.column_stack([gaps / scale, np.ones(len(gaps))])
        (slope,), intercept = fit_logistic(design[:, :1], second_wins, min_slope=None, penalty=_SLOPE_PENALTY)
        rates = expit(design @ [slope, intercept])
        information = (design.T * rates * (1 - rates)) @ design + np.diag([_SLOPE_PENALTY, 0])
        slope_error = float(np.sqrt(np.linalg.inv(information)[0, 0]))
        return cls(len(gaps), float(slope) / scale, slope_error / scale, float(np.quantile(abs(gaps), 0.95)))

    def get_evidence(self, gap: float) -> Evidence:
        """A negative `gap` means that the text favors the rival."""
        if self.pair_count < MIN_PAIRS:
            return Evidence(self.pair_count)
        gap = max(-self.max_gap, min(gap, self.max_gap))
        log_odds = max(self.slope, 0) * gap
        lower_bound = log_odds - Z_95 * self.slope_error * abs(gap)
        return Evidence(self.pair_count, float(expit(log_odds)), float(expit(lower_bound)))


@dataclass(frozen=True)
class WordingModel:
    ridge: NgramRidge  # fitted on the posts before the pairs, and not refitted
    curves: dict[PairBasis, WinCurve]

    @classmethod
    def fit(
        cls, posts: pl.DataFrame, metadata: MetadataEncoder, encoder: Encoder, config: Config
    ) -> Self | None:
        """`posts` are in time order. Return None if no basis has MIN_PAIRS pairs."""
        posts = posts.tail(_MAX_TEST_ROWS + _MAX_TRAINING_ROWS)
        timestamps, test_start = posts["created_utc"].to_numpy(), -min(len(posts) // 2, _MAX_TEST_ROWS)
        training_count = int(count_labeled_before(timestamps, timestamps[test_start]))
        ranks = compute_trailing_outcomes(posts, config)["rank"]
        test_posts = posts[test_start:].with_columns(outcome=ranks[test_start:])
        stories = cluster_duplicates(test_posts, encoder.embed_texts(test_posts["title"].to_list()))
        pairs = build_pairs(test_posts.with_columns(story=stories))
        if not training_count or all(len(table) < MIN_PAIRS for table in pairs.values()):
            return None
        targets = ranks[:training_count].to_numpy() ** _TARGET_POWER
        ridge = NgramRidge.fit(_build_title_inputs(posts[:training_count], metadata), targets, config, None)
        scores = ridge.predict(_build_title_inputs(test_posts, metadata)).astype(np.float64)
        curves = {
            basis: WinCurve.fit(
                scores[table["second"].to_numpy()] - scores[table["first"].to_numpy()],
                table["second_wins"].to_numpy(),
            )
            for basis, table in pairs.items()
        }
        return cls(ridge, curves)

    def score_titles(self, posts: pl.DataFrame, metadata: MetadataEncoder) -> Float32Array:
        return self.ridge.predict(_build_title_inputs(posts, metadata))

    def save(self, files: ModelFiles) -> None:
        files.documents["wording"], files.arrays["wording_ridge"] = self.curves, self.ridge.export_arrays()

    @classmethod
    def load(cls, files: ModelFiles, config: Config) -> Self | None:
        """Return None for a model that has too few pairs, or is in format 1."""
        if "wording" not in files.documents:
            return None
        curves = files.get_document("wording", dict[PairBasis, WinCurve])
        return cls(NgramRidge.load(files.arrays["wording_ridge"], config), curves)


def build_pairs(posts: pl.DataFrame) -> dict[PairBasis, pl.DataFrame]:
    """Return disjoint pairs without ties: the row indices `first` and `second`, and `second_wins`.

    `posts` are in time order, with a `story` id and an `outcome` that is comparable across communities.
    """
    posts = posts.with_row_index().filter(
        pl.col("story").is_duplicated(), ~pl.col("title").str.contains(_MODERATOR_TAG)
    )
    posts = posts.with_columns(
        link=pl.Series([normalize_url(url)[1] for url in posts["url"]], dtype=pl.String),
        wording=pl.col("title").str.to_lowercase().str.replace_all(r"\s+", ""),
    )
    return {
        "wording": _pair_rows(posts, ["story", "link", "subreddit"], "wording"),
        "community": _pair_rows(posts, ["story"], "subreddit"),
    }


def _pair_rows(posts: pl.DataFrame, shared_columns: list[str], varying_column: str) -> pl.DataFrame:
    return (
        posts.unique([*shared_columns, varying_column], keep="first", maintain_order=True)
        .with_columns(pair=pl.int_range(pl.len()).over(shared_columns) // 2)
        .group_by(*shared_columns, "pair", maintain_order=True)
        .agg(first=pl.first("index"), second=pl.last("index"), lead=pl.last("outcome") - pl.first("outcome"))
        .filter(pl.col("lead") != 0)
        .filter(pl.int_range(pl.len()).over("story") < _MAX_PAIRS_PER_STORY)
        .select("first", "second", second_wins=pl.col("lead") > 0)
    )


def _build_title_inputs(posts: pl.DataFrame, metadata: MetadataEncoder) -> ModelInputs:
    posts = posts.with_columns(selftext=pl.lit(""), url=pl.lit(None, pl.String))
    return ModelInputs(posts, TextEmbeddings(_NO_VECTORS, _NO_VECTORS), None, metadata)
