"""Convert a fitted state to the files of a model directory, and back."""

from pathlib import Path

import numpy as np
import polars as pl

from viralitynet._typing import Float32Array
from viralitynet.advice.wording import WordingModel
from viralitynet.config import Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.models.registry import MODEL_CLASSES
from viralitynet.models.relevance.model import RelevanceModel
from viralitynet.models.serialization import ModelFiles
from viralitynet.predictor.state import FittedState, open_encoder
from viralitynet.trends.table import Trends

_MAX_PROBE_DISTANCE = 0.02  # squared; a cosine of 0.99


def save_state(state: FittedState, files: ModelFiles) -> None:
    files.set_table("held_out", state.held_out)
    if state.trends is not None:
        files.set_table("trends", state.trends.table)
    files.arrays["probe"] = {"vector": encode_probe(state.encoder)}
    if state.config.fine_tune:
        files.directories["encoder"] = state.encoder.directory
    state.model.save(files)
    state.relevance.save(files)
    if state.wording_model:
        state.wording_model.save(files)


def load_state(files: ModelFiles, config: Config, path: Path) -> FittedState:
    trends = None
    if "trends" in files.documents:
        trends = Trends(files.get_table("trends").with_columns(pl.col("date").str.to_date()))
    encoder = open_encoder(str(files.directories.get("encoder", config.encoder)), config)
    check_encoder(encoder, files.arrays["probe"]["vector"], config.encoder, path)
    model = MODEL_CLASSES[config.preset].load(files, config)
    if "relevance" in files.documents:
        relevance = RelevanceModel.load(files)
    else:  # format 1
        relevance = (
            RelevanceModel() if model.history is None else RelevanceModel.fit_history(model.history, encoder)
        )
    card, held_out = files.documents["card"], files.get_table("held_out")
    wording_model = WordingModel.load(files, config)
    return FittedState(config, encoder, trends, model, card, held_out, relevance, wording_model)


def check_encoder(encoder: Encoder, expected: Float32Array, name: str, path: Path) -> None:
    """`expected` is the result of `encode_probe` when the model at `path` was saved."""
    actual = encode_probe(encoder)
    if expected.shape != actual.shape or np.square(expected - actual).sum() > _MAX_PROBE_DISTANCE:
        raise InputError(
            "encoder_changed",
            t"The encoder {name} has changed since {path} was trained. Restore it, or train again.",
        )


def encode_probe(encoder: Encoder) -> Float32Array:
    """One fixed sentence's embedding, by which a model recognizes its encoder."""
    encoders = filter(None, (encoder, encoder.title_encoder))
    return np.concatenate(
        [part.encode(["A comet will be visible tonight"], store=False)[0] for part in encoders]
    )
