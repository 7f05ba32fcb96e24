"""The real small encoder, sentence-transformers as its oracle, and an empty cache for each test."""

import pytest

from viralitynet.config import MINILM
from viralitynet.embeddings.encoder import Encoder


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRALITYNET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def minilm():
    return Encoder(MINILM, device="cpu")


@pytest.fixture(scope="session")
def load_reference():
    from sentence_transformers import SentenceTransformer

    return lambda directory: SentenceTransformer(str(directory), device="cpu", local_files_only=True)


@pytest.fixture(scope="session")
def tiny_directory(minilm, load_reference, tmp_path_factory):
    """MiniLM truncated to its first layer, saved by sentence-transformers."""
    model, directory = load_reference(minilm.directory), tmp_path_factory.mktemp("tiny")
    transformer = model[0].auto_model
    transformer.encoder.layer = transformer.encoder.layer[:1]
    transformer.config.num_hidden_layers = 1
    model.save(str(directory), create_model_card=False)
    return directory


@pytest.fixture
def computed_texts(monkeypatch):
    """Every text that is passed to `Encoder.compute`."""
    recorded_texts, compute = [], Encoder.compute

    def record_and_compute(self, texts, kind):
        recorded_texts.extend(texts)
        return compute(self, texts, kind)

    monkeypatch.setattr(Encoder, "compute", record_and_compute)
    return recorded_texts
