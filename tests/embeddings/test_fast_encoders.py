"""The static encoder and the truncated transformer, against their definitions."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from viralitynet import Encoder, InputError
from viralitynet.config import MINILM, STATIC_ENCODER

TITLE = "A comet is visible tonight"


def test_static_encoder_averages_token_vectors():
    encoder = Encoder(STATIC_ENCODER)
    tokens = Tokenizer.from_file(str(encoder.directory / "tokenizer.json")).encode(
        TITLE, add_special_tokens=False
    )
    expected = load_file(encoder.directory / "model.safetensors")["embeddings"][tokens.ids].mean(axis=0)
    title, blank = encoder.encode([TITLE, ""])
    np.testing.assert_allclose(title, expected / np.linalg.norm(expected), atol=1e-3)
    assert not blank.any()


def test_truncated_encoder_averages_hidden_states_of_its_last_layer():
    from transformers import AutoModel, AutoTokenizer

    encoder = Encoder(f"{MINILM}:3")
    tokens = AutoTokenizer.from_pretrained(encoder.directory)(TITLE, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(encoder.directory)(
            **tokens, output_hidden_states=True
        ).hidden_states
    expected = torch.nn.functional.normalize(states[3].mean(dim=1)).numpy()[0]
    assert encoder.encode([TITLE], store=False)[0] @ expected > 0.999
    assert encoder.identity != Encoder(MINILM).identity


def test_static_encoder_refuses_layer_count():
    with pytest.raises(InputError, match="Remove :3"):
        Encoder(f"{STATIC_ENCODER}:3")
