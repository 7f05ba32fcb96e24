"""Baseline models. Each reads `labels` only at `train` and `validation`, and scores every post."""

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.embeddings.vectors import Vectors
from viralitynet.metrics import compute_auc_pr

_PRIOR_WEIGHT = 10
_MAX_BODY_LENGTH = 1000
_PREDICT_BATCH_SIZE = 50_000


def score_base_rate_baseline(posts: pl.DataFrame, labels: BoolArray, train: IndexArray) -> Float64Array:
    """Target-encode the community: its viral rate, smoothed toward the overall rate."""
    communities = _encode_communities(posts)
    viral_counts = np.bincount(communities[train], labels[train], communities.max() + 1)
    post_counts = np.bincount(communities[train], minlength=len(viral_counts))
    rates = (viral_counts + _PRIOR_WEIGHT * labels[train].mean()) / (post_counts + _PRIOR_WEIGHT)
    return np.asarray(rates[communities])


def score_tfidf_baseline(
    posts: pl.DataFrame, labels: BoolArray, train: IndexArray, validation: IndexArray
) -> Float64Array:
    """Fit a logistic regression on n-grams and the community, with its penalty tuned on `validation`."""
    texts = posts["title"] + " " + posts["selftext"].str.slice(0, _MAX_BODY_LENGTH)
    # Symbols are tokens too, so that the vocabulary is never empty.
    vectorizer = TfidfVectorizer(
        token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True, max_features=200_000
    ).fit(texts.gather(train))
    communities = OneHotEncoder().fit_transform(_encode_communities(posts)[:, None])
    features = sparse.hstack([vectorizer.transform(texts), communities], format="csr")
    models = (LogisticRegression(alpha=1 / c, max_iter=300) for c in (0.3, 1, 3))
    candidates = (model.fit(features[train], labels[train]).predict_proba(features)[:, 1] for model in models)
    return np.asarray(
        max(candidates, key=lambda scores: compute_auc_pr(labels[validation], scores[validation]))
    )


def score_lightgbm_baseline(
    posts: pl.DataFrame,
    titles: Vectors,
    labels: BoolArray,
    train: IndexArray,
    validation: IndexArray,
    seed: int = 0,
) -> Float64Array:
    """Fit gradient-boosted trees on the title embedding and the community, with early stopping."""
    communities = _encode_communities(posts).astype(np.float32)

    def get_features(rows: IndexArray) -> Float32Array:
        return np.column_stack([communities[rows], titles[rows]])

    params = {
        "objective": "binary",
        "learning_rate": 0.05,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.3,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    train_set = lightgbm.Dataset(get_features(train), labels[train], categorical_feature=[0], params=params)
    validation_set = train_set.create_valid(get_features(validation), labels[validation])
    early_stopping = lightgbm.early_stopping(30, verbose=False)
    booster = lightgbm.train(params, train_set, 600, [validation_set], callbacks=[early_stopping])
    batches = np.array_split(np.arange(len(posts)), len(posts) // _PREDICT_BATCH_SIZE + 1)
    return np.concatenate([np.asarray(booster.predict(get_features(rows))) for rows in batches])


def _encode_communities(posts: pl.DataFrame) -> IndexArray:
    return (posts["subreddit"].rank("dense").cast(pl.Int64) - 1).to_numpy()
