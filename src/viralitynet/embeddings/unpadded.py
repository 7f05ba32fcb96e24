"""A differentiable forward pass of a sentence-transformers model that skips padding tokens."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")


def embed_batch(model: Any, inputs: dict[str, Any]) -> Tensor:
    """Return `model(inputs)["sentence_embedding"]`. Other architectures than _MODEL_TYPES run padded."""
    transformer, *pooling_modules = model
    network = getattr(transformer, "auto_model", None)
    if network is None or network.config.model_type not in _MODEL_TYPES:
        return cast(Tensor, model(inputs)["sentence_embedding"])
    mask = inputs["attention_mask"].bool()  # (texts, length)
    indices = mask.flatten().nonzero().squeeze(1)

    def pad(tokens: Tensor) -> Tensor:
        padded = tokens.new_zeros(mask.numel(), tokens.shape[1]).index_copy_(0, indices, tokens)
        return padded.view(*mask.shape, -1)

    def unpad(padded: Tensor) -> Tensor:
        return padded.reshape(mask.numel(), -1).index_select(0, indices)

    x = unpad(network.embeddings(input_ids=inputs["input_ids"]))  # (tokens, width)
    for layer in network.encoder.layer:
        attention = layer.attention.self
        query, key, value = (
            pad(projection(x)).view(*mask.shape, network.config.num_attention_heads, -1).transpose(1, 2)
            for projection in (attention.query, attention.key, attention.value)
        )
        context = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        x = layer.attention.output(unpad(context.transpose(1, 2)), x)
        x = layer.output(layer.intermediate(x), x)
    features = torch.nn.Sequential(*pooling_modules)(inputs | {"token_embeddings": pad(x)})
    return cast(Tensor, features["sentence_embedding"])
