"""`Encoder` matches sentence-transformers for each kind of model and setting."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch

from viralitynet.config import MINILM, MPNET
from viralitynet.embeddings.device import select_device
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.fallback import SentenceTransformersBackend
from viralitynet.embeddings.packed import transformer
from viralitynet.embeddings.packed.backend import PackedBackend
from viralitynet.errors import InputError

TEXTS = [
    "Comet Visible Tonight Over Western Europe",
    "Ask: why does my café's Wi-Fi drop at 9 PM?",
    "",
    "   ",
    "\U0001f680" * 300,
    "東京で地震 AC/DC\x00 [SEP] <s> NaN",
    "The council met again, and again nothing was decided. " * 40,  # over both models' maximum length
]
WORDS = "senate rover bitcoin storm why the new study finds a record ban on cheap phones in Europe".split()  # noqa: SIM905
CASED_TOKENIZER = {"tokenizer_config.json": {"do_lower_case": False}}
DEFAULT_PROMPT = {"prompts": {"query": "Find news about: "}, "default_prompt_name": "query"}
CUSTOM_MODULES = '[{"path": "", "type": "custom.Net"}]'


def generate_titles(count):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(WORDS, rng.integers(1, 30))) for _ in range(count)]


def update_json(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def model_directory(tiny_directory, tmp_path):
    return shutil.copytree(tiny_directory, tmp_path / "encoder")


@pytest.fixture
def float32_precision(monkeypatch):
    monkeypatch.setattr(transformer, "has_native_bf16", lambda device: False)


@pytest.fixture
def two_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def empty_hub():
    """A mock Hub on loopback that records each request path and responds with 404."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.mark.parametrize("name", [MINILM, MPNET])
def test_encode_matches_reference(name, load_reference, request):
    encoder = Encoder(name, device="cpu")
    expected = load_reference(encoder.directory).encode(TEXTS, batch_size=1)
    assert isinstance(encoder.backend, PackedBackend)
    assert (encoder.encode(TEXTS, store=False) * expected).sum(axis=1).min() > 0.999
    request.getfixturevalue("float32_precision")
    np.testing.assert_allclose(Encoder(name, device="cpu").encode(TEXTS), expected, atol=2e-4)


def test_encode_matches_reference_without_onednn(
    tiny_directory, load_reference, float32_precision, monkeypatch
):
    """These are the operators that run on ARM and on a GPU."""
    monkeypatch.setattr(transformer, "USE_ONEDNN", False)
    expected = load_reference(tiny_directory).encode(TEXTS)
    np.testing.assert_allclose(Encoder(tiny_directory, device="cpu").encode(TEXTS), expected, atol=3e-4)


@pytest.mark.parametrize(
    ("backend_class", "changes_by_file"),
    [
        (PackedBackend, {"1_Pooling/config.json": {"pooling_mode": "cls"}}),
        (PackedBackend, {"sentence_bert_config.json": {"max_seq_length": 6}}),
        (PackedBackend, {"tokenizer_config.json": {"model_max_length": 6, "truncation_side": "left"}}),
        (PackedBackend, CASED_TOKENIZER),
        (PackedBackend, CASED_TOKENIZER | {"sentence_bert_config.json": {"do_lower_case": True}}),
        (SentenceTransformersBackend, {"1_Pooling/config.json": {"pooling_mode": ["max", "mean"]}}),
        (SentenceTransformersBackend, {"config_sentence_transformers.json": DEFAULT_PROMPT}),
        (SentenceTransformersBackend, {"config_sentence_transformers.json": {"truncate_dim": 32}}),
        (SentenceTransformersBackend, {"config.json": {"hidden_act": "relu"}}),
    ],
)
def test_encode_applies_model_settings(
    backend_class, changes_by_file, model_directory, load_reference, float32_precision
):
    original = load_reference(model_directory).encode(TEXTS)
    for file_name, changes in changes_by_file.items():
        update_json(model_directory / file_name, changes)
    expected = load_reference(model_directory).encode(TEXTS, normalize_embeddings=True)
    assert expected.shape != original.shape or abs(expected - original).max() > 0.005
    encoder = Encoder(model_directory, device="cpu")
    assert isinstance(encoder.backend, backend_class)
    np.testing.assert_allclose(encoder.encode(TEXTS), expected, atol=5e-4)


def test_encode_applies_dense_layer_and_normalizes(tiny_directory, load_reference, tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense

    model = load_reference(tiny_directory).append(Dense(384, 16))
    model.save(str(tmp_path / "dense"), create_model_card=False)
    encoder = Encoder(tmp_path / "dense", device="cpu")
    assert encoder.dimension == 16
    expected = model.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(encoder.encode(TEXTS), expected, atol=5e-4)


def test_embed_bodies_returns_normalized_mean_of_chunks(minilm, load_reference):
    chunks = ["Rain is on its way. " * 20, "Markets fell today. " * 20, "The end."]
    body, mean = "".join(chunks), load_reference(minilm.directory).encode(chunks).mean(axis=0)
    vectors = minilm.embed_bodies([None, body, "", " \n"])[:]
    assert vectors[1] @ mean / np.linalg.norm(mean) == pytest.approx(1, abs=1e-3)
    assert not vectors[[0, 2, 3]].any()
    assert minilm.encode([body])[0] @ vectors[1] < 0.99  # Titles and bodies have separate cache keys.


@pytest.mark.parametrize("precision", ["native", "float32"])
def test_encode_is_bit_identical_alone_batched_and_cached(precision, request, two_threads):
    if precision == "float32":
        request.getfixturevalue("float32_precision")
    encoder, texts = Encoder(MINILM, device="cpu"), generate_titles(60) + TEXTS
    with ThreadPoolExecutor(4) as executor:
        expected = np.concatenate(list(executor.map(lambda text: encoder.encode([text], store=False), texts)))
        assert executor.submit(torch.get_num_threads).result() == 2
    np.testing.assert_array_equal(encoder.encode(texts[::-1], store=False)[::-1], expected)
    np.testing.assert_array_equal(encoder.encode(texts), expected)  # cache misses
    np.testing.assert_array_equal(encoder.encode(texts), expected)  # cache hits


def test_encode_accepts_empty_input_and_lone_surrogates(minilm):
    assert minilm.encode([]).shape == minilm.embed_bodies([])[:].shape == (0, 384)
    vectors = minilm.encode(iter([None, "", "half a pair \ud83d"]))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize(("texts", "message"), [("one title", "list of texts"), (["a", np.nan], "float")])
def test_encode_rejects_invalid_texts(minilm, texts, message):
    with pytest.raises(InputError, match=message) as raised:
        minilm.encode(texts)
    assert raised.value.code == "invalid_texts"


def test_identity_depends_on_content_not_path(tiny_directory, model_directory):
    original = Encoder(tiny_directory)
    assert Encoder(model_directory).identity == original.identity
    update_json(model_directory / "1_Pooling/config.json", {"pooling_mode": "cls"})
    assert original.encode(TEXTS[:1])[0] @ Encoder(model_directory).encode(TEXTS[:1])[0] < 0.99


def test_identity_of_hub_model_hashes_full_name_and_revision(minilm):
    from huggingface_hub import hf_hub_download

    revision = Path(hf_hub_download(MINILM, "config.json", local_files_only=True)).parent.name
    expected = hashlib.sha256(f"{MINILM}@{revision}".encode()).hexdigest()[:20]
    assert Encoder("all-MiniLM-L6-v2").identity == minilm.identity == expected


@pytest.mark.parametrize(
    ("corrupt", "code"),
    [
        (shutil.rmtree, "encoder_not_found"),
        (lambda directory: (directory / "model.safetensors").unlink(), "encoder_incomplete"),
        (lambda directory: os.truncate(directory / "model.safetensors", 10_000), "encoder_damaged"),
        (lambda directory: (directory / "modules.json").write_text("{"), "encoder_damaged"),
        (lambda directory: (directory / "modules.json").write_text(CUSTOM_MODULES), "encoder_custom_code"),
    ],
)
def test_encoder_rejects_unusable_directory(corrupt, code, model_directory):
    corrupt(model_directory)
    with pytest.raises(InputError, match="Set `encoder`") as raised:
        Encoder(model_directory)
    assert raised.value.code == code


def test_encoder_contacts_hub_only_for_uncached_model(minilm, empty_hub):
    script = f"""
import sys
from viralitynet.embeddings.encoder import Encoder
Encoder({MINILM!r}).encode(["a"])
print([name for name in ("transformers", "sentence_transformers") if name in sys.modules])
Encoder("nobody/nothing")
"""
    endpoint, paths = empty_hub
    environment = os.environ | {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert process.stdout == "[]\n"
    assert "InputError: Cannot download 'nobody/nothing'" in process.stderr
    assert any("nobody/nothing" in path for path in paths)
    assert not any(MINILM in path for path in paths)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("gpu", "invalid_device"),
        ("cuda:99", "device_not_found"),
        ("cuda:-1", "invalid_device"),
        ("", "invalid_device"),
    ],
)
def test_select_device_rejects_unavailable_device(name, code):
    with pytest.raises(InputError, match="cpu") as raised:
        select_device(name)
    assert (raised.value.code, raised.value.values["name"]) == (code, name)
