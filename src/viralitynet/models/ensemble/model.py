"""The stacking ensemble: fit it, score posts, extend its history, save it and load it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import msgspec
import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.vectors import Vectors
from viralitynet.errors import InputError
from viralitynet.features.base import Features
from viralitynet.features.history import SOFT_TARGET_POWER, History
from viralitynet.features.inputs import ModelInputs, TextEmbeddings, TrendContext
from viralitynet.features.leakage import remove_leaky_fields
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.features.neighbors import NeighborIndex
from viralitynet.features.registry import FEATURE_GROUPS
from viralitynet.features.title_features import TitleScaler
from viralitynet.features.user_columns import ColumnEncoder, ColumnSchema
from viralitynet.models.base import MIN_VIRAL_POSTS, SIMILAR_POSTS_SCHEMA, HoldoutPredictions, Model
from viralitynet.models.calibration import sigmoid
from viralitynet.models.ensemble.base_scaling import BaseScaling
from viralitynet.models.ensemble.early_votes import EarlyVoteModel
from viralitynet.models.ensemble.extractor import FeatureExtractor, merge_features
from viralitynet.models.ensemble.holdout import Holdout
from viralitynet.models.ensemble.meta_learner import MetaLearner
from viralitynet.models.ensemble.registry import BASE_MODELS
from viralitynet.models.ensemble.shift_correction import compute_logit_offsets
from viralitynet.models.ensemble.stacking import find_fold_starts, fit_forward_folds
from viralitynet.models.ensemble.tree_model import TreeModel
from viralitynet.models.scores import Scores
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, count_labeled_before
from viralitynet.posts.labels import (
    compute_trailing_outcomes,
    describe_trailing_label_rule,
    require_viral_posts,
)
from viralitynet.posts.row_filter import IS_LIVE
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends

_MIN_SAMPLE_SECONDS = 28 * DAY
_HISTORY_BATCH_SIZE = 50_000


@dataclass(frozen=True)
class EnsembleParameters:
    metadata: MetadataEncoder
    feature_groups: dict[str, Any]  # each group's fitted state
    base_models: list[str]
    feature_names: list[str]  # the trees' columns
    meta_learner: MetaLearner
    early_votes: EarlyVoteModel | None
    base_scaling: BaseScaling
    max_rate: float | None  # the viral rate that the label allows; None disables shift correction
    user_columns: list[ColumnSchema] = field(default_factory=list)


@dataclass(frozen=True)
class StackingEnsemble(Model):
    extractor: FeatureExtractor
    tree_model: TreeModel
    parameters: EnsembleParameters
    title_scaler: TitleScaler | None
    holdout: Holdout | None = None  # None in format 1

    privacy_notice = (
        "For each training post: a hash of its author's name, with the post's title, time, community and "
        "outcome; for the newer posts also the link's domain and the numeric features. Names are not stored, "
        "but whoever has this directory and knows a name can find that author's posts in it. Of your own "
        "feature columns, the most frequent values are stored as text, even if they are names. Share it as "
        "you would share the posts."
    )
    describe_labels = staticmethod(describe_trailing_label_rule)

    @staticmethod
    def compute_labels(posts: pl.DataFrame, config: Config) -> BoolArray:
        return compute_trailing_outcomes(posts, config)["viral"].to_numpy()

    @staticmethod
    def sample_posts(posts: pl.DataFrame, config: Config) -> pl.DataFrame:
        """Keep the newest `max_training_rows`, spread over four weeks if they would span less."""
        timestamps, row_count = posts["created_utc"].to_numpy(), config.ensemble.max_training_rows
        if len(posts) <= row_count:
            return posts
        log.info("A forecast is trained on %s recent posts at most.", f"{row_count:,}")
        first = min(
            len(posts) - row_count, int(np.searchsorted(timestamps, timestamps[-1] - _MIN_SAMPLE_SECONDS))
        )
        return posts[np.linspace(first, len(posts) - 1, row_count).round().astype(np.int64)]

    @classmethod
    def build_tuning_set(cls, posts: pl.DataFrame, config: Config) -> tuple[IndexArray, Float32Array]:
        timestamps = posts["created_utc"].to_numpy()
        rows = np.arange(
            count_labeled_before(timestamps, timestamps[find_fold_starts(timestamps, config)[0]])
        )
        return rows, compute_trailing_outcomes(posts, config)["rank"].to_numpy()[rows] ** SOFT_TARGET_POWER

    @classmethod
    def fit(
        cls, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, config: Config
    ) -> tuple[Self, HoldoutPredictions]:
        posts, timestamps = remove_leaky_fields(posts), posts["created_utc"].to_numpy()
        fold_starts, labels = find_fold_starts(timestamps, config), cls.compute_labels(posts, config)
        require_viral_posts(labels, posts, config, MIN_VIRAL_POSTS)
        if config.label:
            _require_both_classes(labels, fold_starts[-1], config.label)
        schemas = [ColumnSchema.infer(posts, name) for name in dict.fromkeys(config.features)]
        model_classes = _look_up_classes(BASE_MODELS, config.ensemble.base_models)
        group_classes = _look_up_classes(FEATURE_GROUPS, config.ensemble.feature_groups)
        if "target_encoding" not in group_classes:
            raise InputError("invalid_setting", "The meta-learner needs the feature group 'target_encoding'.")
        groups = {name: group_class.fit(posts, config) for name, group_class in group_classes.items()}
        texts = TextEmbeddings.encode(posts, encoder)
        context = TrendContext.build(posts, trends, encoder, "earlier")
        scaler = None if texts.hidden_states is None else TitleScaler.fit(texts.hidden_states)
        texts = scaler.transform(texts) if scaler else texts
        inputs = ModelInputs(posts, texts, context, MetadataEncoder.fit(posts))
        extractor = FeatureExtractor(
            History.build(posts, inputs.group_keys, texts.titles, config),
            groups,
            {},
            tuple(map(ColumnEncoder, schemas)),
        )
        out_of_fold, extractor = fit_forward_folds(inputs, extractor, model_classes, fold_starts, config)
        features, pretest_trees = out_of_fold.predict_holdout(config)
        tree_model = out_of_fold.fit_gbdt(len(posts), config)

        # The last fold tests a meta-learner that has not seen it. The saved one is fitted on that fold too.
        rows = np.arange(out_of_fold.holdout_starts[0], len(posts))
        viral, is_test = labels[rows], rows >= fold_starts[-1]
        pretest_count = max(count_labeled_before(timestamps[rows], timestamps[fold_starts[-1]]), 1)
        names, penalty = ["community_rate", "gbdt", *model_classes], config.ensemble.stacking_penalty
        names += ["column_model"] if schemas else []
        pretest_learner = MetaLearner.fit(features, names, viral[:pretest_count], penalty)
        test_logits = pretest_learner.predict_logits(features)
        meta_learner = MetaLearner.fit(features, names, viral, penalty)
        logits = meta_learner.predict_logits(features)

        history = extractor.history.set_probabilities(rows, sigmoid(logits))
        max_rate = None if config.label else 1 - config.percentile / 100
        if max_rate:
            starts = np.array(out_of_fold.holdout_starts)
            fold_ends = timestamps[starts[np.searchsorted(starts, rows, "right") - 1]] - LABEL_DELAY_SECONDS
            cutoff = history.get_cutoff(timestamps[rows], fold_ends)
            offsets = compute_logit_offsets(inputs.group_keys[rows], cutoff, features, max_rate)
            logits, test_logits = logits + offsets, test_logits + offsets
        parameters = EnsembleParameters(
            metadata=inputs.metadata,
            feature_groups=groups,
            base_models=list(model_classes),
            feature_names=list(out_of_fold.training),
            meta_learner=meta_learner,
            early_votes=EarlyVoteModel.fit(posts[rows], logits, features, viral),
            base_scaling=out_of_fold.scaling,
            max_rate=max_rate,
            user_columns=schemas,
        )
        method = (
            f"the newest {1 - config.ensemble.fold_starts[-1]:.0%} of the posts, "
            "knowing no outcome from 36 hours before them on"
        )
        scores = meta_learner.build_scores(logits, features)
        predictions = HoldoutPredictions(rows, scores, viral, is_test, sigmoid(test_logits[is_test]), method)
        domains = [domain for domain, _ in inputs.urls[rows[0] :]]
        holdout = Holdout.build(
            features,
            _name_groups(out_of_fold.groups, schemas),
            pretest_trees,
            pretest_learner,
            history,
            domains,
            int(is_test.sum()),
        )
        return cls(replace(extractor, history=history), tree_model, parameters, scaler, holdout), predictions

    @property
    def metadata(self) -> MetadataEncoder:
        return self.parameters.metadata

    @property
    def evergreen(self) -> Literal["earlier"]:
        return "earlier"

    @property
    def history(self) -> History:
        return self.extractor.history

    @property
    def user_columns(self) -> list[ColumnSchema]:
        return self.parameters.user_columns

    @property
    def early_vote_minutes(self) -> float | None:
        return self.parameters.early_votes.minutes[1] if self.parameters.early_votes else None

    def preprocess(self, posts: pl.DataFrame) -> pl.DataFrame:
        return super().preprocess(remove_leaky_fields(posts))

    def score(self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None) -> Scores:
        parameters, inputs = self.parameters, self._build_inputs(posts, texts, trends)
        features, logits = self._predict_logits(inputs)
        if parameters.max_rate:
            cutoff = self.history.get_cutoff(posts["created_utc"].to_numpy())
            logits += compute_logit_offsets(inputs.group_keys, cutoff, features, parameters.max_rate)
        if parameters.early_votes is not None:
            logits = parameters.early_votes.update_logits(posts, logits, features)
        return parameters.meta_learner.build_scores(logits, features)

    def transform(
        self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None
    ) -> pl.DataFrame:
        features = self._compute_features(self._build_inputs(posts, texts, trends))
        return pl.DataFrame(
            pl.Series(name, features[name].astype(np.float32), nan_to_null=True)
            for name in self.parameters.feature_names
        )

    def find_similar_posts(self, posts: pl.DataFrame, encoder: Encoder, count: int) -> pl.DataFrame:
        history = self.history
        texts = TextEmbeddings(titles := encoder.embed_texts(posts["title"].to_list(), store=False), titles)
        cutoff = history.get_cutoff(posts["created_utc"].to_numpy())
        neighbors, _ = history.get_index(NeighborIndex).search(
            ModelInputs(posts, texts, None, self.metadata), cutoff, count
        )
        post_rows, history_rows = np.nonzero(neighbors >= 0)[0], neighbors[neighbors >= 0]
        cosines = np.einsum("pf,pf->p", texts.titles[post_rows], history.titles[history_rows])
        similar = history.table[history_rows].with_columns(row=post_rows, similarity=cosines)
        if "has_score" in similar:
            similar = similar.with_columns(pl.when("has_score").then("score"))
        return similar.sort("row", "similarity", descending=[False, True]).select(*SIMILAR_POSTS_SCHEMA)

    def add_history(
        self,
        posts: pl.DataFrame,
        trends: Trends | None,
        encoder: Encoder,
        config: Config,
        *,
        store: bool = True,
    ) -> Self:
        posts = self.preprocess(posts.filter(IS_LIVE).sort("created_utc", maintain_order=True))
        if posts.is_empty():
            return self
        context = TrendContext.build(posts, trends, encoder, self.evergreen)
        inputs = self._build_inputs(posts, TextEmbeddings.encode(posts, encoder, store=store), context)
        history, indices = self.history.add_posts(posts, inputs.texts.titles, inputs.group_keys, config)
        model = self.replace_history(history)
        if not self.parameters.max_rate:
            return model
        starts = range(0, len(posts), _HISTORY_BATCH_SIZE)
        logits = [
            model._predict_logits(inputs.slice_rows(start, start + _HISTORY_BATCH_SIZE))[1]
            for start in starts
        ]
        rows = np.flatnonzero((indices >= 0) & history.table["probability"].is_nan().to_numpy())
        history = history.set_probabilities(rows, sigmoid(np.concatenate(logits))[indices[rows]])
        return self.replace_history(history)

    def prepare_evaluation(
        self, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, config: Config
    ) -> tuple[Self, BoolArray]:
        """The posts join the history. One that it holds already counts once, with its new outcome."""
        identity = ["created_utc", "subreddit", "title"]
        history = self.history.table.filter("is_score_final").select(*identity, "score", "num_comments")
        context = history.join(posts.select(identity), on=identity, how="anti", maintain_order="left")
        combined = pl.concat([context, posts.select(*history.columns, "label")], how="diagonal_relaxed")
        combined = combined.with_row_index().sort("created_utc", "index")
        labels = self.compute_labels(combined, config)[combined["index"].to_numpy() >= len(context)]
        return self.add_history(posts, trends, encoder, config), labels

    def predict_uncorrected(
        self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None
    ) -> Float64Array:
        """Return the probabilities before shift correction and early votes, as the history stores them."""
        return sigmoid(self._predict_logits(self._build_inputs(posts, texts, trends))[1])

    def replace_history(self, history: History) -> Self:
        return replace(self, extractor=replace(self.extractor, history=history))

    def _compute_features(self, inputs: ModelInputs) -> Features:
        return self.parameters.base_scaling.standardize(merge_features(self.extractor.compute_groups(inputs)))

    def _build_inputs(
        self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None
    ) -> ModelInputs:
        texts = self.title_scaler.transform(texts) if self.title_scaler else texts
        return ModelInputs(posts, texts, trends, self.metadata)

    def _predict_logits(self, inputs: ModelInputs) -> tuple[Features, Float64Array]:
        """Return the features, and the logits before shift correction and early votes."""
        features = self._compute_features(inputs)
        features |= self.tree_model.compute_meta_features(features)
        return features, self.parameters.meta_learner.predict_logits(features)

    def save(self, files: ModelFiles) -> None:
        history = self.history
        files.documents["forecast"] = self.parameters
        files.set_table("history", history.table)
        files.arrays |= {name: model.export_arrays() for name, model in self.extractor.base_models.items()}
        files.arrays["history_keys"] = {"keys": history.keys}
        files.arrays["history_titles"] = {"titles": history.titles.matrix, "centroids": history.centroids}
        self.tree_model.save(files, "trees")
        for index, column in enumerate(self.extractor.user_columns):
            files.arrays[f"user_column_{index}"] = column.export_arrays()
        if self.holdout:
            self.holdout.save(files)
        if self.title_scaler:
            files.arrays["title_scaler"] = vars(self.title_scaler)

    @classmethod
    def load(cls, files: ModelFiles, config: Config) -> Self:
        parameters, arrays = files.get_document("forecast", EnsembleParameters), files.arrays
        titles, centroids = Vectors(arrays["history_titles"]["titles"]), arrays["history_titles"]["centroids"]
        history = History(files.get_table("history"), arrays["history_keys"]["keys"], titles, centroids)
        groups = {
            name: msgspec.convert(parameters.feature_groups[name], group_class)
            for name, group_class in _look_up_classes(FEATURE_GROUPS, parameters.feature_groups).items()
        }
        models = {
            name: model_class.load(arrays[name], config)
            for name, model_class in _look_up_classes(BASE_MODELS, parameters.base_models).items()
        }
        scaler = TitleScaler(**arrays["title_scaler"]) if "title_scaler" in arrays else None
        tree_model = TreeModel.load(files, "trees", parameters.feature_names, parameters.base_scaling)
        holdout = Holdout.load(files, tree_model) if "holdout" in files.documents else None
        columns = tuple(
            ColumnEncoder(schema, **arrays[f"user_column_{index}"])
            for index, schema in enumerate(parameters.user_columns)
        )
        return cls(
            FeatureExtractor(history, groups, models, columns), tree_model, parameters, scaler, holdout
        )


def _require_both_classes(labels: BoolArray, test_start: int, column: str) -> None:
    for period, part in (("oldest", labels[:test_start]), ("newest", labels[test_start:])):
        if part.all() or not part.any():
            raise InputError(
                "one_class_in_period",
                t"The label {column!r} is {'true' if part[0] else 'false'} for all of the {period} "
                t"{len(part):,} posts. A forecast is trained on older posts and tested on newer ones, so "
                t"give posts of both classes throughout the period.",
            )


def _name_groups(groups: dict[str, list[str]], schemas: list[ColumnSchema]) -> dict[str, list[str]]:
    """Give each user column's group the name of the column, which takes precedence over a built-in name."""
    names = {schema.name: f"{schema.name} (built-in)" for schema in schemas}
    names |= {schema.prefix: schema.name for schema in schemas}
    return {names.get(name, name): features for name, features in groups.items()}


def _look_up_classes[T](registry: dict[str, T], names: Iterable[str] | None) -> dict[str, T]:
    try:
        return {name: registry[name] for name in (registry if names is None else names)}
    except KeyError as name:
        raise InputError(
            "unregistered_component",
            t"The component {name!s} is not one of {', '.join(registry)}. Register it first.",
        ) from None
