"""The `paper` preset: one network on a random split, calibrated on its validation rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import STRUCTURE_NAMES, MetadataEncoder
from viralitynet.metrics import find_best_threshold
from viralitynet.models.base import MIN_VIRAL_POSTS, HoldoutPredictions, Model
from viralitynet.models.calibration import Calibration, sigmoid
from viralitynet.models.network.module import ViralityNet, export_weights, load_network
from viralitynet.models.network.training import Epoch, predict_logits, train_network
from viralitynet.models.scores import Scores
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.labels import compute_corpus_labels, describe_corpus_label_rule, require_viral_posts
from viralitynet.posts.splits import Split, split_stratified
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import find_evergreen_terms


@dataclass(frozen=True)
class PaperModelParameters:
    metadata: MetadataEncoder
    evergreen: list[str]
    calibration: Calibration
    no_trend_calibration: Calibration  # of the same rows with their trends hidden
    epochs: list[Epoch]
    raw_threshold: float = 0.5  # the `raw_score` with the best validation F1 (section 5.4)

    def rescale_logits(self, logits: Float32Array, has_trends: BoolArray | bool) -> Float64Array:
        """Put the logits of posts without trends on the scale of the others.

        A network that always had trends in training gives shifted logits once its attention is skipped.
        """
        calibrated = self.no_trend_calibration.compute_logits(logits)
        return np.where(
            has_trends, logits, (calibrated - self.calibration.intercept) / self.calibration.slope
        )


@dataclass(frozen=True)
class PaperModel(Model):
    network: ViralityNet
    parameters: PaperModelParameters

    privacy_notice = "Nothing about authors, and no text of any post, except hashes of recurring title words."
    compute_labels = staticmethod(compute_corpus_labels)
    describe_labels = staticmethod(describe_corpus_label_rule)

    @classmethod
    def build_tuning_set(cls, posts: pl.DataFrame, config: Config) -> tuple[IndexArray, Float32Array]:
        labels, split = _label_and_split(posts, config)
        return split.train, labels[split.train].astype(np.float32)

    @classmethod
    def fit(
        cls, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, config: Config
    ) -> tuple[Self, HoldoutPredictions]:
        labels, split = _label_and_split(posts, config)
        metadata = MetadataEncoder.fit(posts[split.train])
        evergreen = [] if trends is None else find_evergreen_terms(trends)
        context = TrendContext.build(posts, trends, encoder, evergreen)
        inputs = NetworkInputs.build(posts, TextEmbeddings.encode(posts, encoder), context, metadata)
        network, epochs = train_network(inputs, labels, split, metadata, config)

        calibration, no_trend_calibration = (
            Calibration.fit(predict_logits(network, variant, split.validation), labels[split.validation])
            for variant in (inputs, replace(inputs, trends=None))
        )
        parameters = PaperModelParameters(metadata, evergreen, calibration, no_trend_calibration, epochs)
        rows = np.sort(np.concatenate([split.validation, split.test]))
        viral, is_test = labels[rows], np.isin(rows, split.test)
        has_trends = context.covered[rows] if context else False
        logits = parameters.rescale_logits(predict_logits(network, inputs, rows), has_trends)
        threshold = find_best_threshold(viral[~is_test], sigmoid(logits[~is_test]))
        scores = Scores(calibration(logits), logits)
        method = "a random 15% of the posts, so from the period of training and not a forecast"
        holdout = HoldoutPredictions(rows, scores, viral, is_test, scores.probability[is_test], method)
        return cls(network, replace(parameters, raw_threshold=threshold)), holdout

    @property
    def metadata(self) -> MetadataEncoder:
        return self.parameters.metadata

    @property
    def evergreen(self) -> list[str]:
        return self.parameters.evergreen

    def score(self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None) -> Scores:
        raw_logits = predict_logits(self.network, NetworkInputs.build(posts, texts, trends, self.metadata))
        logits = self.parameters.rescale_logits(raw_logits, trends.covered if trends else False)
        return Scores(self.parameters.calibration(logits), logits, {"raw_score": sigmoid(logits)})

    def transform(
        self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None
    ) -> pl.DataFrame:
        return pl.DataFrame(self.metadata.encode_structure(posts), STRUCTURE_NAMES, orient="row")

    def save(self, files: ModelFiles) -> None:
        files.documents["paper"] = self.parameters
        files.arrays["network"] = export_weights(self.network)

    @classmethod
    def load(cls, files: ModelFiles, config: Config) -> Self:
        return cls(
            load_network(files.arrays["network"], config), files.get_document("paper", PaperModelParameters)
        )


def _label_and_split(posts: pl.DataFrame, config: Config) -> tuple[BoolArray, Split]:
    if config.features:
        raise InputError(
            "invalid_setting",
            t"The paper preset is the published recipe, whose inputs are fixed, so it cannot use `features` "
            t"({', '.join(config.features)}). Set `preset` to forecast, or leave out `features`.",
        )
    labels = compute_corpus_labels(posts, config)
    require_viral_posts(labels, posts, config, MIN_VIRAL_POSTS)
    return labels, split_stratified(posts, labels, config.seed)
