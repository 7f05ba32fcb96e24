"""Static encoders, which average one vector for each token, run by model2vec."""

from pathlib import Path

import torch


class StaticBackend:
    def __init__(self, directory: Path) -> None:
        from model2vec import StaticModel

        self.model = StaticModel.from_pretrained(directory)
        self.dimension = self.model.dim

    def __call__(self, texts: list[str]) -> torch.Tensor:
        return torch.from_numpy(self.model.encode(texts)).float()
