"""ViralityNet as a base model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch.nn.functional import binary_cross_entropy_with_logits

from viralitynet._typing import Float32Array
from viralitynet.config import Config
from viralitynet.features.inputs import ModelInputs
from viralitynet.models.ensemble.base_model import Arrays, BaseModel
from viralitynet.models.network.module import ViralityNet, export_weights, load_network
from viralitynet.models.network.training import Trainer, get_learning_rate, predict_logits

_POSTS_PER_GROUP = 32


@dataclass(frozen=True)
class NetworkModel(BaseModel):
    network: ViralityNet
    trainer: Trainer | None = None

    @classmethod
    def fit(cls, inputs: ModelInputs, targets: Float32Array, config: Config, previous: Self | None) -> Self:
        trainer = (previous and previous.trainer) or Trainer(
            inputs.network_inputs,
            inputs.metadata,
            config,
            binary_cross_entropy_with_logits,
            config.ensemble.feature_dropout_rate,
        )
        for epoch in range(config.epochs):
            learning_rate = get_learning_rate(epoch, config)
            trainer.run_epoch(np.arange(len(targets)), targets, learning_rate, group=_POSTS_PER_GROUP)
        # After the last fold, the optimizer and the training data are released.
        return cls(trainer.network.eval(), trainer if len(targets) < len(inputs.posts) else None)

    def predict(self, inputs: ModelInputs) -> Float32Array:
        return predict_logits(self.network, inputs.network_inputs)

    def export_arrays(self) -> Arrays:
        return export_weights(self.network)

    @classmethod
    def load(cls, arrays: Arrays, config: Config) -> Self:
        return cls(load_network(arrays, config))
