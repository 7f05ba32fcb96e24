"""Tokenize texts and batch them by length for the packed transformer."""

import math
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, normalizers

from viralitynet.embeddings.model_files import list_modules, read_json
from viralitynet.embeddings.packed.thread_pool import map_on_cores
from viralitynet.embeddings.packed.transformer import ATTENTION_MODULES, POSITION_OFFSETS, Transformer

CPU_BATCH_TOKENS = 512  # A larger batch overflows a core's cache.
GPU_BATCH_TOKENS = 65_536
DEFAULT_SETTINGS = {  # of sentence_bert_config.json
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


def supports_model(directory: Path) -> bool:
    config = read_json(directory / "config.json")
    settings = read_json(directory / "sentence_bert_config.json")
    pipeline = read_json(directory / "config_sentence_transformers.json")
    overrides = {name for name, value in settings.items() if value and value != DEFAULT_SETTINGS.get(name)}
    return (
        [kind for _, kind in list_modules(directory) if kind != "Normalize"] == ["Transformer", "Pooling"]
        and all((directory / name).exists() for name in ("model.safetensors", "tokenizer.json"))
        and config.get("model_type") in ATTENTION_MODULES
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and _read_pooling_modes(directory) in (["mean"], ["cls"])
        and overrides <= {"max_seq_length", "do_lower_case"}
        and not (pipeline.get("default_prompt_name") or pipeline.get("truncate_dim"))
    )


class PackedBackend:
    def __init__(self, directory: Path, device: torch.device, layer_count: int | None = None) -> None:
        config = read_json(directory / "config.json")
        config["num_hidden_layers"] = min(layer_count or math.inf, config["num_hidden_layers"])
        self.dimension = int(config["hidden_size"])
        self.tokenizer, max_length = _load_tokenizer(directory, config)
        self.transformer = Transformer(directory, config, device, max_length, *_read_pooling_modes(directory))

    def __call__(self, texts: list[str]) -> torch.Tensor:
        sequences = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(texts)), key=lambda index: -len(sequences[index]))
        sequences = [sequences[index] for index in order]
        if self.transformer.device.type == "cpu":
            core_tokens = sum(map(len, sequences)) // torch.get_num_threads() + len(sequences[0])
            batches = _pack_batches(sequences, min(core_tokens, CPU_BATCH_TOKENS))
            outputs = map_on_cores(self.transformer, batches)
        else:
            outputs = map(self.transformer, _pack_batches(sequences, GPU_BATCH_TOKENS))
        return torch.cat(list(outputs)).cpu()[torch.tensor(order).argsort()]


def _pack_batches(sequences: list[list[int]], max_tokens: int) -> list[list[list[int]]]:
    batches: list[list[list[int]]] = []
    capacity = -1
    for sequence in sequences:
        if len(sequence) > capacity:
            batches.append([])
            capacity = max_tokens
        batches[-1].append(sequence)
        capacity -= len(sequence)
    return batches


def _load_tokenizer(directory: Path, config: dict[str, Any]) -> tuple[Tokenizer, int]:
    """Return the tokenizer, with the overrides that sentence-transformers applies, and its maximum length."""
    settings = read_json(directory / "sentence_bert_config.json")
    options = read_json(directory / "tokenizer_config.json")
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.BertNormalizer):
        normalizer.lowercase = options.get("do_lower_case", normalizer.lowercase)
        normalizer.strip_accents = options.get("strip_accents", normalizer.strip_accents)
    if settings.get("do_lower_case"):
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [normalizer])])
    limit = config["max_position_embeddings"] - POSITION_OFFSETS[config["model_type"]]
    max_length = int(min(settings.get("max_seq_length") or options.get("model_max_length", limit), limit))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length, direction=options.get("truncation_side", "right"))
    return tokenizer, max_length


def _read_pooling_modes(directory: Path) -> list[str]:
    pooling_directory, _ = list_modules(directory)[1]
    config = read_json(pooling_directory / "config.json")
    if "pooling_mode" in config:
        return [config["pooling_mode"]]
    modes = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
    return [modes.get(key, key) for key in config if key.startswith("pooling_mode_") and config[key]]
