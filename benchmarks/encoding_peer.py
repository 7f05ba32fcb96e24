"""Time sentence-transformers on a JSON list of texts, in an environment that need not have viralitynet.

python encoding_peer.py MODEL defaults|bf16|onnx|openvino DEVICE TEXTS.json VECTORS.npy
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer


def load_model(directory: Path, variant: str, device: str) -> SentenceTransformer:
    if variant in ("defaults", "bf16"):
        model = SentenceTransformer(str(directory), device=device)
        return model.to(torch.bfloat16) if variant == "bf16" else model
    export_directory = Path(sys.prefix, "exported", f"{directory.name}-{variant}")  # Exporting is slow.
    if not export_directory.exists():
        model = SentenceTransformer(str(directory), device="cpu", backend=variant)
        model.save(str(export_directory), create_model_card=False)
    return SentenceTransformer(str(export_directory), device="cpu", backend=variant)


if __name__ == "__main__":
    directory, variant, device, texts_path, vectors_path = sys.argv[1:]
    model = load_model(Path(directory), variant, device)
    texts = json.loads(Path(texts_path).read_bytes())
    batch_size = (
        512 if variant == "bf16" and device != "cpu" else 32
    )  # its fastest GPU setting, or its default
    model.encode(texts[:8])
    start_time = time.perf_counter()
    vectors = model.encode(texts, batch_size=batch_size)
    print(time.perf_counter() - start_time)
    np.save(vectors_path, vectors)
