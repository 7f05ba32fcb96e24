"""GPU results match CPU results. These tests are skipped without a GPU."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from viralitynet import Config, Encoder, Predictor
from viralitynet.config import MINILM, MPNET
from viralitynet.embeddings.fallback import SentenceTransformersBackend
from viralitynet.embeddings.finetune import fine_tune_encoder
from viralitynet.embeddings.packed import transformer
from viralitynet.features.inputs import NetworkInputs
from viralitynet.models.network import training

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("kind", ["text", "body"])
def test_compute_matches_cpu(dataset, kind):
    texts = [text for text in dataset.posts["title" if kind == "text" else "selftext"] if text][:300]
    texts += ["", "🚀", "word " * 2000] if kind == "text" else ["word " * 2000]
    cpu_result, gpu_result = (Encoder(MINILM, device=name).compute(texts, kind) for name in ("cpu", "cuda"))
    assert (cpu_result.astype(float) * gpu_result).sum(axis=1).min() > 0.998


@pytest.mark.parametrize("name", [MINILM, MPNET])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_backends_match_float32_sentence_transformers(dataset, name, dtype, monkeypatch):
    monkeypatch.setattr(transformer, "has_native_bf16", lambda device: dtype == torch.bfloat16)
    # Attention kernels have alignment requirements, so every short length is included.
    texts = [*dataset.posts["title"].head(100), *("word " * count for count in (*range(40), 2000))]
    encoder = Encoder(name, device="cuda")
    assert encoder.backend.transformer.dtype == dtype
    expected = SentenceTransformersBackend(encoder.directory, torch.device("cpu"))(texts)
    for backend in (encoder.backend, SentenceTransformersBackend(encoder.directory, encoder.device)):
        assert cosine_similarity(backend(texts), expected).min() > 0.998


def test_fine_tune_encoder_matches_cpu(dataset, tmp_path):
    texts = dataset.posts["title"].head(640).to_list()
    targets = np.array([len(text) for text in texts], float)

    def compute_update(device):
        base = Encoder(MINILM, device=device)
        tuned = fine_tune_encoder(base, texts, targets, tmp_path / device, seed=0)
        assert tuned.device.type == device
        return (tuned.backend(texts) - base.backend(texts)).flatten()

    assert cosine_similarity(compute_update("cpu"), compute_update("cuda"), dim=0) > 0.9


@pytest.mark.parametrize("fixture", ["forecaster_directory", "paper_directory"])
def test_predict_matches_cpu_for_model_trained_on_gpu(dataset, fixture, request):
    uncached_titles = dataset.posts["title"].tail(300) + " today"
    drafts = dataset.posts.tail(300).with_columns(uncached_titles)
    models = [Predictor.load(request.getfixturevalue(fixture), device=name) for name in ("cpu", "auto")]
    assert [model.encoder.device.type for model in models] == ["cpu", "cuda"]
    cpu_result, gpu_result = (
        model.predict(drafts, store=False)["probability"].to_numpy() for model in models
    )
    assert np.abs(cpu_result - gpu_result).max() < 0.02
    assert np.abs(cpu_result - gpu_result).mean() < 0.002


def test_trainer_matches_cpu(dataset, paper_model, monkeypatch):
    # The two devices draw different random numbers, so all dropout is disabled.
    monkeypatch.setattr(training, "has_native_bf16", lambda device: False)
    metadata_encoder, rows = paper_model.model.metadata, np.arange(700)
    inputs = NetworkInputs.build(*paper_model.build_inputs(dataset.posts.tail(len(rows))), metadata_encoder)

    def train_on_device(device):
        config = Config.paper(device=device, dropout=0.0)
        trainer = training.Trainer(inputs, metadata_encoder, config, trend_dropout=0.3)
        losses = [trainer.run_epoch(rows, rows % 7 == 0, rate, lambda _: None) for rate in (1e-5, 3e-4, 1e-4)]
        return losses, training.predict_logits(trainer.network, inputs, rows)

    (losses, logits), (gpu_losses, gpu_logits) = train_on_device("cpu"), train_on_device("cuda")
    assert losses[-1] < 0.7 * losses[0]
    assert gpu_losses == pytest.approx(losses, rel=1e-3)
    assert gpu_logits == pytest.approx(logits, abs=5e-3)


def test_fit_is_deterministic_for_seed(dataset, trends, paper_model):
    repeated = Predictor(paper_model.config).fit(dataset.posts, trends)
    assert repeated.held_out.equals(paper_model.held_out)
