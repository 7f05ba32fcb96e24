"""The sentence-transformers backend, for models that the packed backend does not support."""

from pathlib import Path
from threading import Lock
from typing import Any

import torch


def load_sentence_transformer(directory: Path, device: torch.device, layer_count: int | None = None) -> Any:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(directory), device=str(device), local_files_only=True)
    if layer_count:  # BERT or MPNet
        network = model[0].auto_model
        network.encoder.layer = network.encoder.layer[:layer_count]
        network.config.num_hidden_layers = len(network.encoder.layer)
    return model.float().eval()  # Most CPUs only emulate half precision.


class SentenceTransformersBackend:
    def __init__(self, directory: Path, device: torch.device) -> None:
        self.model = load_sentence_transformer(directory, device)
        self.lock = Lock()  # The tokenizer mutates its settings in each call.
        self.dimension = int(self(["a"]).shape[1])

    def __call__(self, texts: list[str]) -> torch.Tensor:
        device = self.model.device.type
        with self.lock, torch.autocast(device, enabled=device == "cuda"):
            vectors: torch.Tensor = self.model.encode(texts, convert_to_tensor=True, show_progress_bar=False)
        return vectors.float().cpu()
