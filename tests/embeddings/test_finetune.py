"""Fine-tuning learns the target, and saves an ordinary sentence-transformers directory."""

import numpy as np
import pytest

from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.finetune import fine_tune_encoder
from viralitynet.embeddings.packed.backend import PackedBackend
from viralitynet.embeddings.unpadded import embed_batch
from viralitynet.errors import InputError

WORDS = np.array(["storm", "senate", "rover", "phone", "market", "study", "river", "court", "music", "bread"])


def generate_examples(count, seed):
    words = np.random.default_rng(seed).choice(WORDS, (count, 4))
    return [" ".join(row) for row in words], (words == "rover").any(axis=1).astype(float)


def compute_class_distance(encoder):
    texts, targets = generate_examples(200, seed=1)
    vectors = encoder.encode(texts)
    return np.linalg.norm(vectors[targets == 1].mean(axis=0) - vectors[targets == 0].mean(axis=0))


def test_fine_tune_encoder_separates_classes(tiny_directory, tmp_path):
    base = Encoder(tiny_directory, device="cpu")
    tuned = fine_tune_encoder(base, *generate_examples(1500, seed=0), tmp_path / "tuned", seed=0)
    assert compute_class_distance(tuned) > 1.1 * compute_class_distance(base)
    assert isinstance(tuned.backend, PackedBackend)
    assert {path.suffix for path in tuned.directory.rglob("*") if path.is_file()} == {".json", ".safetensors"}
    assert Encoder(tuned.directory.rename(tmp_path / "moved")).identity == tuned.identity != base.identity


def test_fine_tune_encoder_is_deterministic_for_seed(tiny_directory, tmp_path):
    base, examples = Encoder(tiny_directory, device="cpu"), generate_examples(100, seed=0)
    first, repeated, other = (
        fine_tune_encoder(base, *examples, tmp_path / str(index), seed=seed)
        for index, seed in enumerate((1, 1, 2))
    )
    assert first.identity == repeated.identity != other.identity


def test_fine_tune_encoder_rejects_constant_targets(minilm, tmp_path):
    with pytest.raises(InputError) as raised:
        fine_tune_encoder(minilm, ["a", "b"], np.ones(2), tmp_path / "new", seed=0)
    assert raised.value.code == "invalid_targets"


def test_fine_tune_encoder_rejects_nonempty_directory(minilm, tiny_directory):
    with pytest.raises(InputError) as raised:
        fine_tune_encoder(minilm, ["a", "b"], np.arange(2), tiny_directory, seed=0)
    assert (raised.value.code, raised.value.values["directory"]) == ("output_exists", tiny_directory)


def test_unpadded_pass_matches_sentence_transformers(tiny_directory, load_reference):
    model = load_reference(tiny_directory)
    inputs = model.preprocess(["Storm", "The senate votes on a rover, at last!", "A new phone"])
    expected = model(dict(inputs))["sentence_embedding"].numpy(force=True)
    assert embed_batch(model, inputs).numpy(force=True) == pytest.approx(expected, abs=1e-5)
