"""Periodic checkpoints of a fine-tuning run, in the cache directory."""

import hashlib
import time
from contextlib import suppress
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from viralitynet.console import log
from viralitynet.io.atomic import atomic_file, remove_abandoned_writes
from viralitynet.io.cache import get_cache_directory
from viralitynet.timeutils import DAY

SAVE_INTERVAL_SECONDS = 120.0
_MAX_AGE_SECONDS = 7 * DAY  # of the checkpoint of an abandoned run


class Checkpoint:
    """The parameters and state of an optimizer. `key` holds, as JSON values, all that determines the run."""

    def __init__(self, *key: Any) -> None:
        digest = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]
        self.path = get_cache_directory() / "checkpoints" / f"{digest}.safetensors"
        self._save_time = time.monotonic()

    def restore(self, optimizer: torch.optim.Optimizer) -> int:
        """Load the checkpoint into `optimizer`, if there is one, and return the number of finished steps."""
        self._remove_expired_files()
        try:
            tensors = load_file(self.path)
        except FileNotFoundError:
            return 0
        except SafetensorError:
            log.warning("The checkpoint %s is damaged, so fine-tuning starts from the beginning.", self.path)
            return 0
        step_count, state = int(tensors.pop("step_count")), optimizer.state_dict()
        parameters = _list_parameters(optimizer)
        for key, tensor in tensors.items():
            index, name = key.split(".")
            if name == "value":
                parameters[int(index)].data.copy_(tensor)
            else:
                state["state"].setdefault(int(index), {})[name] = tensor.clone()
        optimizer.load_state_dict(state)
        return step_count

    def save_if_due(self, optimizer: torch.optim.Optimizer, step_count: int) -> None:
        if time.monotonic() - self._save_time < SAVE_INTERVAL_SECONDS:
            return
        tensors = {"step_count": torch.tensor(step_count)}
        for index, parameter in enumerate(_list_parameters(optimizer)):
            if state := optimizer.state.get(parameter):
                tensors |= {f"{index}.{name}": value for name, value in {**state, "value": parameter}.items()}
        with atomic_file(self.path) as temporary_path:
            save_file(tensors, temporary_path)
        self._save_time = time.monotonic()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _remove_expired_files(self) -> None:
        for path in self.path.parent.glob("*.safetensors"):
            remove_abandoned_writes(path)
            with suppress(FileNotFoundError):  # Another process may remove it.
                if path != self.path and time.time() - path.stat().st_mtime > _MAX_AGE_SECONDS:
                    path.unlink()


def _list_parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
