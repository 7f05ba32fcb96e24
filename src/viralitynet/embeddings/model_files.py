"""Locate an encoder's files, in a directory or on the Hugging Face Hub, and compute its identity."""

import hashlib
import json
from pathlib import Path
from typing import Any

from viralitynet.config import MINILM
from viralitynet.console import log
from viralitynet.errors import InputError

ERROR_HINT = t"Set `encoder` to the name or directory of a sentence-transformers model, such as {MINILM}."
UNUSED_SUFFIXES = (".md", ".h5", ".ot", ".msgpack", ".onnx")
# Weights come last, so an interrupted download never looks complete.
DOWNLOAD_PATTERNS = (["*.json", "*.txt", "*.model"], ["*model*.safetensors"], ["*pytorch_model*.bin"])
WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
REQUIRED_FILES: dict[str, list[tuple[str, ...]]] = {  # by module class; a tuple holds alternative patterns
    "Transformer": [("config.json",), WEIGHTS, ("tokenizer.json", "vocab.*", "*.model")],
    "StaticEmbedding": [WEIGHTS, ("tokenizer.json",)],
    "Pooling": [("config.json",)],
    "Dense": [("config.json",), WEIGHTS],
}


def locate_model(name: str) -> tuple[Path, str]:
    """Return the model's directory and identity, downloading it if necessary."""
    directory = Path(name).expanduser()
    is_local = name and directory.is_dir()
    repository = name if "/" in name else f"sentence-transformers/{name}"
    if not is_local:
        directory = _fetch_snapshot(name, repository)
    if not _is_complete(directory):
        raise InputError("encoder_incomplete", t"{name} lacks weights or a tokenizer. {ERROR_HINT}")
    content = _hash_files(directory) if is_local else f"{repository}@{directory.name}".encode()
    return directory, hashlib.sha256(content).hexdigest()[:20]


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def is_model2vec(directory: Path) -> bool:
    return bool(read_json(directory / "config.json").get("model_type") == "model2vec")


def list_modules(directory: Path) -> list[tuple[Path, str]]:
    """Return each module's directory and class name. A bare transformers model is one module."""
    modules = []
    for module in read_json(directory / "modules.json"):
        if not (path := module["type"]).startswith("sentence_transformers."):
            raise InputError("encoder_custom_code", t"Custom code ({path}) is never run. {ERROR_HINT}")
        modules.append((directory / module["path"], path.rpartition(".")[2]))
    return modules or [(directory, "Transformer")]


def _fetch_snapshot(name: str, repository: str) -> Path:
    import huggingface_hub as hub

    for file_name in ("config.json", "modules.json"):
        try:
            file = hub.try_to_load_from_cache(repository, file_name)
        except ValueError:  # not a valid repository name either
            raise InputError("encoder_not_found", t"There is no directory {name!r}. {ERROR_HINT}") from None
        if isinstance(file, str) and _is_complete(Path(file).parent):
            return Path(file).parent
    log.info("Downloading the encoder %s, which is needed only once.", repository)
    for patterns in DOWNLOAD_PATTERNS:
        try:
            path = hub.snapshot_download(
                repository, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*"]
            )
        except Exception as error:  # The client propagates the exceptions of its HTTP library.
            reason = str(error).strip().partition("\n")[0]
            message = t"Cannot download {repository!r}: {reason}\nCheck the connection. {ERROR_HINT}"
            raise InputError("encoder_download_failed", message) from error
        if _is_complete(Path(path)):
            break
    return Path(path)


def _is_complete(directory: Path) -> bool:
    return all(
        any(any(module_directory.glob(pattern)) for pattern in patterns)
        for module_directory, class_name in list_modules(directory)
        for patterns in REQUIRED_FILES.get(class_name, [])
    )


def _hash_files(directory: Path) -> bytes:
    """Return the concatenated relative paths and digests of the model's files."""
    modules = [path for path, _ in list_modules(directory) if path != directory]
    content = b""
    for path in sorted({*directory.iterdir(), *(file for module in modules for file in module.rglob("*"))}):
        if path.is_file() and not path.name.startswith(".") and path.suffix not in UNUSED_SUFFIXES:
            with path.open("rb") as file:
                content += path.relative_to(directory).as_posix().encode()
                content += hashlib.file_digest(file, "sha256").digest()
    return content
