"""Fine-tune a transformer on whole experiments, so that each title is encoded once per epoch."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.config import Config
from viralitynet.embeddings.checkpoint import Checkpoint
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.finetune import TuningPlan, train_encoder
from viralitynet.headlines.targets import Targets

_FROZEN_FRACTION = 0.25  # saves a sixth of the training time
_MAX_GROUP_TITLES = 32  # A larger experiment is split, which bounds the memory of a step.


def tune_encoder(
    encoder: Encoder, titles: list[str], targets: Targets, config: Config, directory: Path
) -> tuple[Encoder, Float32Array, Checkpoint]:
    """Return the tuned encoder, a head that predicts log lift, and the checkpoint, to be removed."""
    rng = np.random.default_rng(config.seed)
    batches = [
        batch
        for _ in range(config.epochs)
        for batch in _sample_batches(targets.experiments, config.batch_size, rng)
    ]
    centered_values = targets.center(targets.values)
    scale = float(np.average(centered_values**2, weights=targets.weights)) ** 0.5 or 1.0
    values, weights = (
        torch.tensor(array, dtype=torch.float32, device=encoder.device)
        for array in (centered_values / scale, targets.weights / targets.weights.mean())
    )
    experiments = torch.tensor(targets.experiments, device=encoder.device)

    def compute_loss(outputs: Tensor, batch: list[int]) -> Tensor:
        """The weighted variance of the residuals within each experiment."""
        residuals, batch_weights = outputs - values[batch], weights[batch]
        mixing = (experiments[batch, None] == experiments[batch]) * batch_weights  # (titles, titles)
        residuals = residuals - mixing @ residuals / mixing.sum(dim=1)
        return (batch_weights * residuals**2).sum() / config.batch_size

    plan = TuningPlan(titles, batches, compute_loss, config.learning_rate, _FROZEN_FRACTION)
    checkpoint = Checkpoint(
        *(encoder.identity, titles, batches, plan.learning_rate, plan.frozen_fraction),
        *(array.tolist() for array in (targets.experiments, targets.values, targets.weights)),
    )
    tuned_encoder, head = train_encoder(encoder, plan, directory, checkpoint)
    return tuned_encoder, head * np.float32(scale), checkpoint


def _sample_batches(experiments: IndexArray, batch_size: int, rng: np.random.Generator) -> list[list[int]]:
    """Return one epoch of batches, each with at least `batch_size` titles except the last."""
    groups = [
        group
        for rows in np.split(np.arange(len(experiments)), np.flatnonzero(np.diff(experiments)) + 1)
        for group in np.array_split(rng.permutation(rows), -(-len(rows) // _MAX_GROUP_TITLES))
    ]
    batches: list[list[int]] = [[]]
    for index in rng.permutation(len(groups)):
        if len(batches[-1]) >= batch_size:
            batches.append([])
        batches[-1] += groups[index].tolist()
    return batches
