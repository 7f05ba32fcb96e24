"""Device selection on a simulated GPU for which the PyTorch build has no kernels."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from viralitynet.config import MINILM
from viralitynet.embeddings import device
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError

CAUSE = "CUDA error: no kernel image is available for execution on the device"


class UnsupportedGpuMode(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if str(kwargs.get("device")).startswith("cuda"):
            raise torch.AcceleratorError(f"{CAUSE}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")
        return function(*args, **kwargs)


@pytest.fixture(autouse=True)
def unsupported_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    device._select_default_device.cache_clear()
    with UnsupportedGpuMode():
        yield
    device._select_default_device.cache_clear()


@pytest.fixture
def logged_warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(device.log, "warning", lambda message, *values: messages.append(message % values))
    return messages


def test_auto_falls_back_to_cpu_and_warns_once(logged_warnings):
    encoder = Encoder(MINILM)
    assert encoder.device == device.select_device("auto") == torch.device("cpu")
    assert encoder.encode(["Comet visible tonight"]).shape == (1, 384)
    (message,) = logged_warnings
    assert "Using the CPU" in message
    assert CAUSE in message


def test_auto_is_silent_without_gpu(logged_warnings, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.select_device("auto") == torch.device("cpu")
    assert not logged_warnings


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_explicit_cuda_reports_cause_and_remedy(name):
    with pytest.raises(InputError, match="set `device` to cpu") as raised:
        Encoder(MINILM, device=name)
    error = raised.value
    assert (error.code, error.values["name"], error.values["reason"]) == ("device_unusable", name, CAUSE)
