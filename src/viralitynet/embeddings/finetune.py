"""Fine-tune a copy of an encoder, with a linear head on its unit vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from viralitynet._typing import Float32Array
from viralitynet.config import split_layer_count
from viralitynet.console import log, track_progress
from viralitynet.embeddings.checkpoint import Checkpoint
from viralitynet.embeddings.device import has_native_bf16
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.fallback import load_sentence_transformer
from viralitynet.embeddings.unpadded import embed_batch
from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_directory

BATCH_SIZE = 32
BUCKET_SIZE = 50 * BATCH_SIZE
ENCODER_LEARNING_RATE = 5e-5
HEAD_LEARNING_RATE = 1e-3
WARMUP_FRACTION = 0.1


@dataclass(frozen=True)
class TuningPlan:
    texts: Sequence[str]
    batches: list[list[int]]  # indices into `texts`, for each step of all epochs
    compute_loss: Callable[[Tensor, list[int]], Tensor]  # from the head's outputs and their batch
    learning_rate: float = ENCODER_LEARNING_RATE
    frozen_fraction: float = 0.0  # of the layers, from the lowest


def fine_tune_encoder(
    encoder: Encoder, texts: Sequence[str], targets: NDArray[Any], directory: Path, *, seed: int
) -> Encoder:
    """Regress `targets` for one epoch, and save the encoder alone to an empty `directory`."""
    if len(texts) != len(targets) or len(texts) < 2 or not np.isfinite(targets).all() or not targets.std():
        raise InputError("invalid_targets", "Fine-tuning needs one finite target per text, not all equal.")
    z_scores = torch.tensor((targets - targets.mean()) / targets.std(), dtype=torch.float32)

    def compute_loss(outputs: Tensor, batch: list[int]) -> Tensor:
        return functional.mse_loss(outputs, z_scores[batch].to(outputs.device))

    plan = TuningPlan(texts, _sample_batches(texts, np.random.default_rng(seed)), compute_loss)
    return train_encoder(encoder, plan, directory)[0]


def train_encoder(
    encoder: Encoder, plan: TuningPlan, directory: Path, checkpoint: Checkpoint | None = None
) -> tuple[Encoder, Float32Array]:
    """Save the tuned encoder to an empty `directory`. Return it, and the head's weights for its vectors."""
    if directory.exists() and any(directory.iterdir()):
        raise InputError("output_exists", t"{directory} is not empty. Choose a new directory.")
    device, step_count = encoder.device, len(plan.batches)
    # The model stays in eval mode: so few epochs need no dropout.
    model = load_sentence_transformer(encoder.directory, device, split_layer_count(encoder.name)[1])
    _freeze_parameters(model, plan.frozen_fraction)
    head = torch.zeros(encoder.dimension + 1, device=device, requires_grad=True)  # weights, then bias
    head_scale = encoder.dimension**0.5  # scales each coordinate of a unit vector to about 1
    optimizer = torch.optim.AdamW([{"params": model.parameters()}, {"params": [head]}], fused=True)
    if first_step := checkpoint.restore(optimizer) if checkpoint else 0:
        log.info("Resuming fine-tuning from its checkpoint at %.0f%%.", 100 * first_step / step_count)
    prompt = model.prompts.get(model.default_prompt_name) or ""

    with track_progress("Fine-tuning", sum(map(len, plan.batches[first_step:]))) as advance:
        for step, batch in enumerate(plan.batches[first_step:], start=first_step):
            # Linear warmup, then linear decay.
            factor = min((step + 1) / (WARMUP_FRACTION * step_count), (step_count - step) / step_count)
            encoder_group, head_group = optimizer.param_groups
            encoder_group["lr"], head_group["lr"] = factor * plan.learning_rate, factor * HEAD_LEARNING_RATE
            inputs = model.preprocess([prompt + plan.texts[index] for index in batch])
            inputs = {
                key: value.to(device) if torch.is_tensor(value) else value for key, value in inputs.items()
            }
            with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bf16(device)):
                vectors = embed_batch(model, inputs)[:, : encoder.dimension]
            outputs = functional.normalize(vectors.float()) @ head[:-1] * head_scale + head[-1]
            optimizer.zero_grad()
            torch.autograd.backward(plan.compute_loss(outputs, batch))
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            if checkpoint:
                checkpoint.save_if_due(optimizer, step + 1)
            advance(len(batch))

    with atomic_directory(directory) as temporary_directory:
        model.save(str(temporary_directory), create_model_card=False)
    return Encoder(directory.resolve(), device=str(device)), (head[:-1] * head_scale).numpy(force=True)


def _freeze_parameters(model: Any, layer_fraction: float) -> None:
    """Freeze the word embeddings, and the lowest layers with all that precedes them."""
    names = [name for name, _ in model.named_parameters()]
    first_trained_index = 0
    if layer_fraction:
        marker = f".layer.{int(layer_fraction * model[0].auto_model.config.num_hidden_layers)}."
        first_trained_index = next((index for index, name in enumerate(names) if marker in name), 0)
    for index, (name, parameter) in enumerate(model.named_parameters()):
        # Most words are too rare to learn, and their table would dominate the cost of an update.
        parameter.requires_grad_(index >= first_trained_index and "word_embeddings" not in name)


def _sample_batches(texts: Sequence[str], rng: np.random.Generator) -> list[list[int]]:
    """Return shuffled batches of indices, bucketed by text length to minimize padding."""
    buckets = batched(rng.permutation(len(texts)).tolist(), BUCKET_SIZE, strict=False)
    order = [index for bucket in buckets for index in sorted(bucket, key=lambda index: len(texts[index]))]
    return [order[start : start + BATCH_SIZE] for start in rng.permutation(range(0, len(order), BATCH_SIZE))]
