"""Device selection and hardware capabilities."""

import re
from functools import cache

import torch

from viralitynet.console import log
from viralitynet.errors import InputError

_GPU_REMEDY = "Check that the GPU is free and that this PyTorch build supports it and its driver"


def select_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return _select_default_device()
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", name)):
        raise InputError("invalid_device", t"Unknown `device` {name!r}. Use auto, cpu, cuda or cuda:N.")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError("device_not_found", t"Cannot use {name} with {count} GPUs. Set `device` to cpu.")
    device = torch.device("cuda", index)
    if reason := _probe_gpu(device):
        raise InputError(
            "device_unusable",
            t"PyTorch {torch.__version__} cannot run on {name} ({reason}). {_GPU_REMEDY}, "
            t"or set `device` to cpu.",
        )
    return device


@cache  # The encoder and the network get the same device, and the warning is logged once.
def _select_default_device() -> torch.device:
    if torch.cuda.is_available():
        if not (reason := _probe_gpu(device := torch.device("cuda", 0))):
            return device
        message = "Using the CPU, because PyTorch %s cannot run on the GPU (%s). %s."
        log.warning(message, torch.__version__, reason, _GPU_REMEDY)
    return torch.device("cpu")


def _probe_gpu(device: torch.device) -> str | None:
    """Launch a kernel and return its error, if any. `is_available` also accepts GPUs that have no kernels."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bfloat16 does not count, because it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # The second check obeys ONEDNN_MAX_CPU_ISA, but alone it also accepts emulation.
    return torch.cpu._is_avx512_bf16_supported() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
