"""Stack a ridge regression on n-grams with a transformer, and calibrate the stack out of sample."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from viralitynet._typing import Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.static import StaticBackend
from viralitynet.errors import InputError
from viralitynet.headlines.folds import FOLD_COUNT, NO_FOLD, assign_folds
from viralitynet.headlines.model import MAX_TITLE_CHARACTERS, HeadlineModel, HeadlineParameters, hash_titles
from viralitynet.headlines.ngrams import NgramFeatures
from viralitynet.headlines.pairs import Pairs, WinModel, measure_accuracy
from viralitynet.headlines.ridge import FeatureBlocks, apply_coefficients, fit_ridge
from viralitynet.headlines.targets import Targets
from viralitynet.headlines.tuning import tune_encoder

MIN_TUNED_EXPERIMENTS = 2000
_NGRAM_PENALTY = 45.0
_VECTOR_PENALTY = 100.0  # for vectors whose variance within experiments is 1
# The prior of each stacking weight, which decides when few experiments are held out.
_PRIOR_MEAN, _PRIOR_VARIANCE, _MIN_WEIGHT = 0.5, 0.25, 0.01


class _Component(NamedTuple):
    coefficients: Float32Array
    mean_score: float
    holdout_scores: Float64Array  # out of sample and centered, for the rows that have a fold


def should_fine_tune(encoder: Encoder, experiment_count: int, config: Config) -> bool:
    is_static = isinstance(encoder.backend, StaticBackend)
    if is_static and config.fine_tune:
        raise InputError(
            "invalid_setting", t"{config.encoder} is static, so `fine_tune` needs another `encoder`."
        )
    return config.fine_tune or (not is_static and experiment_count >= MIN_TUNED_EXPERIMENTS)


def fit_headline_model(
    table: pl.DataFrame,
    static_encoder: Encoder,
    encoder: Encoder,
    config: Config,
    tuning_directory: Path | None,
) -> tuple[HeadlineModel, dict[str, Any]]:
    """Return the model and its held-out accuracy. Without a `tuning_directory`, `encoder` stays frozen."""
    folds = assign_folds(table, config.seed, is_single_holdout=tuning_directory is not None)
    is_holdout, targets = folds != NO_FOLD, Targets.from_table(table)
    holdout, titles = table.filter(is_holdout), table["title"].str.head(MAX_TITLE_CHARACTERS)
    Pairs.build(holdout.with_columns(score=0.0))  # fails before the training, not after it
    ngrams, blocks = NgramFeatures.fit(titles.to_list())
    linear = _fit_ridge_component([*blocks, static_encoder.encode(titles)], targets, folds, _NGRAM_PENALTY)
    del blocks
    if tuning_directory is None:
        vectors = encoder.encode(titles)
        variance = sum(float(targets.center(column).var()) for column in vectors.T) or 1.0
        neural = _fit_ridge_component([vectors], targets, folds, _VECTOR_PENALTY * variance)
    else:
        log.info("Fine-tuning %s. An interrupted run resumes when it is started again.", config.encoder)
        training_set = titles.filter(~is_holdout).to_list(), targets.select_rows(~is_holdout)
        encoder, head, checkpoint = tune_encoder(encoder, *training_set, config, tuning_directory)
        scores = apply_coefficients([encoder.encode(titles.filter(is_holdout), store=False)], head)
        neural = _Component(head, float(scores.mean()), scores - scores.mean())
        checkpoint.remove()

    components = np.column_stack([linear.holdout_scores, neural.holdout_scores])
    weights = _fit_stacking_weights(components, targets.select_rows(is_holdout))
    holdout = holdout.with_columns(score=components @ weights)
    parameters = HeadlineParameters(
        intercept=-float(weights @ [linear.mean_score, neural.mean_score]),
        quantiles=np.percentile(holdout["score"], range(101)).tolist(),
        win_model=WinModel.fit(Pairs.build(holdout)),
    )
    coefficients = np.concatenate(
        [weights[0] * linear.coefficients, weights[1] * neural.coefficients], dtype=np.float32
    )
    method = (
        f"all tests, by {FOLD_COUNT}-fold cross-validation"
        if tuning_directory is None
        else f"{holdout['experiment'].n_unique():,} tests that were held out at random"
    )
    accuracy = {"method": method, **measure_accuracy(holdout, parameters.win_model)}
    title_hashes = hash_titles(table["title"].to_list())
    return HeadlineModel(ngrams, static_encoder, encoder, coefficients, parameters, title_hashes), accuracy


def _fit_ridge_component(
    blocks: FeatureBlocks, targets: Targets, folds: IndexArray, penalty: float
) -> _Component:
    """Predict each fold from the other rows, then fit on all rows."""
    holdout_scores = np.zeros(len(folds))
    for fold in np.unique(folds[folds != NO_FOLD]):
        scores = apply_coefficients(blocks, fit_ridge(blocks, targets, folds != fold, penalty))
        holdout_scores[folds == fold] = scores[folds == fold] - scores.mean()
    coefficients = fit_ridge(blocks, targets, np.ones(len(folds), bool), penalty)
    mean_score = float(apply_coefficients(blocks, coefficients).mean())
    return _Component(coefficients, mean_score, holdout_scores[folds != NO_FOLD])


def _fit_stacking_weights(components: Float64Array, targets: Targets) -> Float64Array:
    """Bayesian linear regression within experiments. It also scales the scores to log ratios of rates."""
    design = np.column_stack([targets.center(column) for column in components.T])
    values, weighted_design = targets.center(targets.values), design.T * targets.weights
    prior_precision = float(np.mean(targets.weights * values**2)) / _PRIOR_VARIANCE
    weights = np.linalg.solve(
        weighted_design @ design + prior_precision * np.eye(design.shape[1]),
        weighted_design @ values + prior_precision * _PRIOR_MEAN,
    )
    return np.maximum(weights, _MIN_WEIGHT)
