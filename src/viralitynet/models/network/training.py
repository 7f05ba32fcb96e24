"""Train the network as in section 3.4, and run it."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from viralitynet._typing import BoolArray, Float32Array, IndexArray
from viralitynet.config import Config
from viralitynet.console import track_progress
from viralitynet.embeddings.device import has_native_bf16, select_device
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings
from viralitynet.features.metadata import UNKNOWN_COMMUNITY, MetadataEncoder
from viralitynet.metrics import compute_auc_pr
from viralitynet.models.network.batches import POSTS_PER_GROUP, BatchLoader
from viralitynet.models.network.module import Batch, ViralityNet
from viralitynet.models.network.optimizer import AdamW
from viralitynet.posts.splits import Split

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0
WEIGHT_DECAY, MAX_GRADIENT_NORM = 1e-5, 1.0
# This fraction of training posts hides its community, which trains the "unknown" embedding.
COMMUNITY_DROPOUT_RATE = 0.02

# AdamW moves a weight by up to the learning rate in each step, which would soon erase smaller initial
# weights. At the paper's learning rate, PyTorch's default is large enough.
MIN_TITLE_STD_IN_STEPS = 140
_SEED_LOCK = threading.RLock()

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Epoch:
    train_loss: float
    validation_loss: float
    validation_auc_pr: float


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")  # -log p_t
    alpha = FOCAL_ALPHA * labels + (1 - FOCAL_ALPHA) * (1 - labels)
    return (alpha * (1 - torch.exp(-cross_entropy)) ** FOCAL_GAMMA * cross_entropy).mean()


def get_learning_rate(epoch: int, config: Config) -> float:
    """Linear from 10% to 100% over the warm-up epochs, then a cosine to zero. Epochs count from 0."""
    if epoch < config.warmup_epochs:
        return config.learning_rate * (0.1 + 0.9 * epoch / config.warmup_epochs)
    progress = (epoch - config.warmup_epochs) / (config.epochs - config.warmup_epochs)
    return config.learning_rate * (1 + math.cos(math.pi * progress)) / 2


def build_network(
    texts: TextEmbeddings, metadata: MetadataEncoder, config: Config, use_trends: bool
) -> ViralityNet:
    sizes = (texts.titles.dimension, len(metadata.communities), len(metadata.years))
    network = ViralityNet(
        *sizes,
        use_year=config.use_year,
        use_trends=use_trends,
        dropout=config.dropout,
        title_width=texts.title_features.dimension,
    )
    # A forecast has features for the similarity to trends, and may embed titles and terms differently.
    if config.preset == "paper" and texts.hidden_states is None:
        network.align_attention_with_titles(MIN_TITLE_STD_IN_STEPS * config.learning_rate)
    return network


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Fix torch's random numbers inside the block, and leave the caller's as they were."""
    with _SEED_LOCK, torch.random.fork_rng(devices=None if torch.cuda.is_available() else []):
        torch.manual_seed(seed)
        yield


class Trainer:
    """A new network and its optimizer. Its random streams are its own, so threads can train in parallel."""

    def __init__(
        self,
        inputs: NetworkInputs,
        metadata: MetadataEncoder,
        config: Config,
        loss: Loss = focal_loss,
        trend_dropout: float = 0,
    ) -> None:
        """`trend_dropout` is the fraction of batches without trends."""
        self.config, self.loss, self.trend_dropout = config, loss, trend_dropout
        device = select_device(config.device)
        use_trends = config.use_trends and inputs.trends is not None
        with seed_torch(config.seed):
            self.network = build_network(inputs.texts, metadata, config, use_trends).to(device)
        precision = torch.bfloat16 if has_native_bf16(device) else torch.float32
        self.batches = BatchLoader(inputs, device, use_trends=use_trends, precision=precision)
        self.rng = np.random.default_rng(config.seed)
        self.optimizer = AdamW(self.network.parameters(), WEIGHT_DECAY, MAX_GRADIENT_NORM)

    def run_epoch(
        self,
        rows: IndexArray,
        targets: NDArray[Any],
        learning_rate: float,
        advance: Callable[[float], None] = lambda _: None,
        group: int = POSTS_PER_GROUP,
    ) -> float:
        """One pass over `rows`; returns the mean loss."""
        self.network.train()
        device = self.batches.device
        total = torch.zeros((), device=device)
        for batch_rows, batch in self.batches.iter_batches(
            self.batches.shuffle_rows(rows, self.rng, group), self.config.batch_size
        ):
            hides_community = torch.from_numpy(self.rng.random(len(batch_rows)) < COMMUNITY_DROPOUT_RATE).to(
                device
            )
            batch = batch._replace(community=batch.community.masked_fill(hides_community, UNKNOWN_COMMUNITY))
            if self.trend_dropout and self.rng.random() < self.trend_dropout:
                batch = batch._replace(trends=None)
            loss = self.loss(
                self.network(batch), torch.from_numpy(targets[batch_rows]).to(device, torch.float32)
            )
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step(learning_rate)
            total += loss.detach() * len(batch_rows)
            advance(len(batch_rows))
        return float(total) / len(rows)


def train_network(
    inputs: NetworkInputs,
    labels: BoolArray,
    split: Split,
    metadata: MetadataEncoder,
    config: Config,
    *,
    advance: Callable[[float], None] | None = None,
    group: int = POSTS_PER_GROUP,
) -> tuple[ViralityNet, list[Epoch]]:
    """Train with early stopping. Returns the network at its best validation AUC-PR, and the curves.

    `group` is how many posts of one day enter a batch together; 1 draws every post on its own. `advance`
    receives the number of posts of each step, and replaces the progress bar.
    """
    epochs: list[Epoch] = []
    validation_labels = labels[split.validation]
    with ExitStack() as stack:
        advance = advance or stack.enter_context(track_progress("Training", config.epochs * len(split.train)))
        trainer = Trainer(inputs, metadata, config)
        for epoch in range(config.epochs):
            loss = trainer.run_epoch(split.train, labels, get_learning_rate(epoch, config), advance, group)
            scores = _run_inference(trainer.network, trainer.network, trainer.batches, split.validation)
            validation_loss = float(
                focal_loss(torch.from_numpy(scores), torch.from_numpy(validation_labels).float())
            )
            epochs.append(Epoch(loss, validation_loss, compute_auc_pr(validation_labels, scores)))
            best_epoch = int(np.argmax([past.validation_auc_pr for past in epochs]))
            if best_epoch == epoch:
                weights = copy.deepcopy(trainer.network.state_dict())
            elif epoch - best_epoch >= config.patience:
                break
    trainer.network.load_state_dict(weights)
    return trainer.network.eval(), epochs


def predict_logits(
    network: ViralityNet, inputs: NetworkInputs, rows: IndexArray | None = None
) -> Float32Array:
    """The viral logit of each of `rows`, or of every post."""
    batches = BatchLoader(inputs, network.no_body.device, use_trends=network.attention is not None)
    return _run_inference(network, network, batches, np.arange(len(inputs)) if rows is None else rows)


def encode_posts(network: ViralityNet, inputs: NetworkInputs, rows: IndexArray) -> Float32Array:
    """The 256-dimensional p of each of `rows`."""
    return _run_inference(
        network, network.encode, BatchLoader(inputs, network.no_body.device, use_trends=False), rows
    )


@torch.inference_mode()
def _run_inference(
    network: ViralityNet, forward: Callable[[Batch], Tensor], batches: BatchLoader, rows: IndexArray
) -> Float32Array:
    if network.training:
        network.eval()
    ordered = batches.sort_by_day(np.sort(rows))
    outputs = torch.cat([forward(batch) for _, batch in batches.iter_batches(ordered, 256)]).cpu().numpy()
    sorter = np.argsort(ordered)
    return np.asarray(outputs[sorter[np.searchsorted(ordered, rows, sorter=sorter)]])
