"""The private torch calls exist. Without these tests, losing one would only make encoding slower."""

import pytest
import torch
from torch.nn import functional

from viralitynet.embeddings.packed.transformer import Linear

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="the calls are used on x86 only"
)


def test_linear_uses_fused_operators_and_matches_public_api():
    generator = torch.Generator().manual_seed(0)
    weight, x, residual = torch.randn(3, 16, 16, generator=generator)
    bias = torch.randn(16, generator=generator)
    layer, expected = Linear(weight, bias), functional.linear(x, weight, bias)
    assert layer.is_fused
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(layer(x, gelu=True), functional.gelu(expected))
    torch.testing.assert_close(layer.add_to_residual(x, residual), expected + residual)


def test_bf16_capability_checks_exist():
    """`has_native_bf16` short-circuits, so on most CPUs it never makes the second call."""
    assert isinstance(torch.cpu._is_avx512_bf16_supported(), bool)
    assert isinstance(torch.ops.mkldnn._is_mkldnn_bf16_supported(), bool)
