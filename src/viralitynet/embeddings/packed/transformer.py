"""The forward pass of BERT and MPNet over concatenated sequences, without padding."""

import math
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional

from viralitynet.embeddings.device import has_native_bf16
from viralitynet.embeddings.packed.thread_pool import map_on_cores

mkldnn = torch.ops.mkldnn

ROW_MULTIPLE = 4  # oneDNN compiles a kernel for each shape, so row counts are rounded up.
USE_ONEDNN = get_cpu_capability() in ("AVX2", "AVX512") and hasattr(mkldnn, "_linear_pointwise")
ATTENTION_MODULES = {  # query, key, value, output projection, layer norm
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}
POSITION_OFFSETS = {"bert": 0, "mpnet": 2}  # MPNet's positions start after its padding index.


class Linear:
    """A linear layer with prepacked weights, fused with its activation or residual by oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.is_fused = weight.is_cpu and USE_ONEDNN
        self.weight = mkldnn._reorder_linear_weight(weight, 512) if self.is_fused else weight
        self.bias = bias

    def __call__(self, x: Tensor, *, gelu: bool = False) -> Tensor:
        if not self.is_fused:
            y = functional.linear(x, self.weight, self.bias)
            return functional.gelu(y) if gelu else y
        activation, approximation = ("gelu", "none") if gelu else ("none", "")
        return cast(
            Tensor, mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], approximation)
        )

    def add_to_residual(self, x: Tensor, residual: Tensor) -> Tensor:
        if not self.is_fused:
            return self(x).add_(residual)
        return cast(Tensor, mkldnn._linear_pointwise.binary(x, residual, self.weight, self.bias, "add"))


class TransformerLayer:
    def __init__(self, weights: dict[str, Tensor], index: int, model_type: str, dtype: torch.dtype) -> None:
        prefix = f"encoder.layer.{index}"
        *projections, output, norm = (f"{prefix}.attention.{name}" for name in ATTENTION_MODULES[model_type])
        self.query_key_value = Linear(*_get_parameters(weights, dtype, *projections))
        self.attention_output = Linear(*_get_parameters(weights, dtype, output))
        self.attention_norm = _get_parameters(weights, dtype, norm)
        self.intermediate = Linear(*_get_parameters(weights, dtype, f"{prefix}.intermediate.dense"))
        self.output = Linear(*_get_parameters(weights, dtype, f"{prefix}.output.dense"))
        self.output_norm = _get_parameters(weights, dtype, f"{prefix}.output.LayerNorm")


class Transformer:
    def __init__(
        self, directory: Path, config: dict[str, Any], device: torch.device, max_length: int, pooling: str
    ) -> None:
        model_type = config["model_type"]
        checkpoint = load_file(directory / "model.safetensors", device=str(device))
        weights = {name.removeprefix(f"{model_type}."): tensor for name, tensor in checkpoint.items()}
        self.device, self.pooling = device, pooling
        fallback_dtype = torch.float16 if device.type == "cuda" else torch.float32
        self.dtype = torch.bfloat16 if has_native_bf16(device) else fallback_dtype
        self.head_count, self.epsilon = config["num_attention_heads"], config.get("layer_norm_eps", 1e-12)
        indices = range(config["num_hidden_layers"])
        self.layers = list(
            map_on_cores(lambda index: TransformerLayer(weights, index, model_type, self.dtype), indices)
        )
        self.embedding_norm = _get_parameters(weights, self.dtype, "embeddings.LayerNorm")
        self.words = weights["embeddings.word_embeddings.weight"]
        offset = POSITION_OFFSETS[model_type]
        self.positions = weights["embeddings.position_embeddings.weight"][offset:].float()
        self.position_bias = None
        if model_type == "bert":
            self.positions = self.positions + weights["embeddings.token_type_embeddings.weight"][0]
        else:
            table = weights["encoder.relative_attention_bias.weight"]
            self.position_bias = _build_position_bias(table, max_length)

    @torch.inference_mode()
    def __call__(self, sequences: list[list[int]]) -> Tensor:
        """Return one pooled float32 vector per sequence. Sequences sorted by length are fastest."""
        # Adjacent sequences of equal length form one dense attention block: (rows, sequence length).
        blocks, row_count = [], 0
        for length, group in groupby(map(len, sequences)):
            blocks.append((slice(row_count, row_count := row_count + sum(group)), length))
        padding = [0] * (-row_count % ROW_MULTIPLE)
        tokens = [token for sequence in sequences for token in sequence] + padding
        positions = [position for sequence in sequences for position in range(len(sequence))] + padding
        token_ids, position_ids = torch.tensor([tokens, positions], device=self.device)
        x = (self.words[token_ids] + self.positions[position_ids]).to(self.dtype)
        x = self._apply_norm(x, self.embedding_norm)
        context = torch.zeros_like(x)
        for layer in self.layers:
            self._apply_attention(layer.query_key_value(x), blocks, context)
            x = self._apply_norm(layer.attention_output.add_to_residual(context, x), layer.attention_norm)
            hidden = layer.intermediate(x, gelu=True)
            x = self._apply_norm(layer.output.add_to_residual(hidden, x), layer.output_norm)
        states = (x[rows].view(-1, length, x.shape[1]).float() for rows, length in blocks)
        return torch.cat([block[:, 0] if self.pooling == "cls" else block.mean(dim=1) for block in states])

    def _apply_norm(self, x: Tensor, parameters: tuple[Tensor, Tensor]) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], *parameters, self.epsilon)

    def _apply_attention(self, projected: Tensor, blocks: list[tuple[slice, int]], output: Tensor) -> None:
        if projected.is_cpu:
            projected = projected.float()  # float32 is faster on matrices this small.
        head_shape = self.head_count, output.shape[1] // self.head_count
        for rows, length in blocks:
            # Each is (sequences, heads, length, head size).
            query, key, value = projected[rows].view(-1, length, 3, *head_shape).permute(2, 0, 3, 1, 4)
            if (bias := self.position_bias) is not None:
                bias = bias[..., :length, :length].to(query.dtype)
            context = functional.scaled_dot_product_attention(query, key, value, bias)
            output[rows].view(-1, length, *head_shape).copy_(context.transpose(1, 2))


def _get_parameters(weights: dict[str, Tensor], dtype: torch.dtype, *modules: str) -> tuple[Tensor, Tensor]:
    """Return the concatenated weight and bias of `modules`."""
    groups = ([weights[f"{module}.{name}"].to(dtype) for module in modules] for name in ("weight", "bias"))
    weight, bias = (torch.cat(tensors) if len(modules) > 1 else tensors[0] for tensors in groups)
    return weight, bias


def _build_position_bias(table: Tensor, max_length: int) -> Tensor:
    """Return MPNet's relative position bias, (1, heads, query, key).

    Each direction has 16 buckets: one for each distance from 0 to 7, then logarithmic ones up to 128.
    """
    positions = torch.arange(max_length, device=table.device)
    offset = torch.arange(1 - max_length, max_length, device=table.device)
    distance = offset.abs()
    log_bucket = 8 + (torch.log(distance.clamp(min=8) / 8) / math.log(128 / 8) * 8).long()
    bucket = torch.where(distance < 8, distance, log_bucket.clamp(max=15)) + 16 * (offset > 0)
    offset_indices = positions[None] - positions[:, None] + max_length - 1
    return table[bucket].T.float()[None, :, offset_indices].contiguous()
